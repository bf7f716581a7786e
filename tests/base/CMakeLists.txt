supple_test(base SOURCES thread_pool_test.cpp USES supple_base)

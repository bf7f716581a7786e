supple_test(math SOURCES half_test.cpp USES supple_base)

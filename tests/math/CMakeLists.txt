supple_test(math SOURCES half_test.cpp random_test.cpp USES supple_base)

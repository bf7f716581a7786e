supple_test(api SOURCES allocation_test.cpp model_test.cpp services_test.cpp USES supple::supple protozero::protozero)

supple_test(api
  SOURCES allocation_test.cpp exhaustion_test.cpp heap.cpp model_test.cpp objects_test.cpp services_test.cpp
  USES supple::supple protozero::protozero)

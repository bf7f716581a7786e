# The tests of products once more, with the AMX tile compiled against a model of its instructions. The linker takes
# these definitions before the library's. On a processor with AMX, matrix_test runs the real instructions.
supple_test(amx_model
  SOURCES model.cpp model_test.cpp ${PROJECT_SOURCE_DIR}/src/cpu/amx/tile.cpp
          ../matrix/halves_test.cpp ../matrix/integer_product_test.cpp ../matrix/word_tiles_test.cpp
  USES supple_cpu)
target_include_directories(amx_model_test BEFORE PRIVATE model)
set_source_files_properties(model.cpp PROPERTIES COMPILE_OPTIONS -O2)

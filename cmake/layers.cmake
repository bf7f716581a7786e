add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-math-errno)

# A folder of src/ as the library supple_<name>: supple_layer(ir SOURCES graph.cpp USES supple_math).
function(supple_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;USES")
  add_library(supple_${name} STATIC ${layer_SOURCES})
  target_include_directories(supple_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(supple_${name} PUBLIC ${layer_USES})
endfunction()

# A GoogleTest program, <name>_test, with the same arguments.
function(supple_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;USES")
  add_executable(${name}_test ${test_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O1)
  target_link_libraries(${name}_test PRIVATE ${test_USES} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

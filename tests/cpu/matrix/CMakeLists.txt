supple_test(matrix SOURCES attention_test.cpp conv_test.cpp matmul_test.cpp pool_test.cpp USES supple_cpu)
add_subdirectory(${PROJECT_SOURCE_DIR}/benchmarks/kernels ${PROJECT_BINARY_DIR}/benchmarks/kernels)

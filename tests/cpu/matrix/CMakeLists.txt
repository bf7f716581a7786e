supple_test(matrix
  SOURCES attention_test.cpp conv_test.cpp halves_test.cpp matmul_test.cpp pool_test.cpp
  USES supple_cpu)

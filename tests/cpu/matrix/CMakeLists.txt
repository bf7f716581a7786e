supple_test(matrix
  SOURCES attention_test.cpp conv_test.cpp halves_test.cpp integer_product_test.cpp matmul_test.cpp pool_test.cpp
          word_tiles_test.cpp
  USES supple_cpu)

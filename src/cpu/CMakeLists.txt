supple_layer(cpu
  SOURCES device.cpp
  USES supple_runtime hwy::hwy)
add_subdirectory(matrix)

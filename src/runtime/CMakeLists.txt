supple_layer(runtime
  SOURCES kernel.cpp
  USES supple_base)

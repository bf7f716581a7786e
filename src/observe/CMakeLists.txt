supple_layer(observe
  SOURCES profiler.cpp tracer.cpp
  USES supple_runtime)

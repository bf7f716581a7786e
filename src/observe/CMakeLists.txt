supple_layer(observe
  SOURCES chrome_trace.cpp dumper.cpp failure_dump.cpp profiler.cpp tracer.cpp
  USES supple_runtime nlohmann_json::nlohmann_json)

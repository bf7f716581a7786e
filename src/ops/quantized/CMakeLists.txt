target_sources(supple_ops PRIVATE quantization.cpp)

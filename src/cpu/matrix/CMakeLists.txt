target_sources(supple_cpu PRIVATE kernels.cpp)

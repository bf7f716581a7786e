target_sources(supple_cuda_objects PRIVATE kernels.cpp)

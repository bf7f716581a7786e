target_sources(supple_cuda_objects PRIVATE attention.cpp conv.cpp kernels.cpp matmul.cpp packing.cpp product.cpp
                                           tilings.cpp windows.cpp)

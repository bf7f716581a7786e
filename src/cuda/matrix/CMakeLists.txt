target_sources(supple_cuda_objects PRIVATE attention.cpp challenges.cpp conv.cpp kernels.cpp matmul.cpp packing.cpp
                                           product.cpp product_sources.cpp tensor_maps.cpp tilings.cpp windows.cpp)

# A library's folder comes first, since if it is a whole toolkit's, its headers do not mix with another release's.
if(TARGET nvidia::crt AND TARGET nvidia::cublasLt)
  supple_cuda_module(supple_cublas SOURCES libraries/cublas.cpp
                     USES nvidia::cublasLt supple_runtime nvidia::driver nvidia::crt)
endif()
if(TARGET nvidia::crt AND TARGET nvidia::cudnn)
  supple_cuda_module(supple_cudnn SOURCES libraries/cudnn.cpp
                     USES nvidia::cudnn supple_runtime nvidia::driver nvidia::crt)
endif()

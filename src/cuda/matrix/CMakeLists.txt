target_sources(supple_cuda_objects PRIVATE attention.cpp challenges.cpp conv.cpp kernels.cpp matmul.cpp packing.cpp
                                           product.cpp product_sources.cpp tensor_maps.cpp tilings.cpp windows.cpp)

if(TARGET nvidia::crt AND TARGET nvidia::cublasLt)
  supple_cuda_module(supple_cublas SOURCES libraries/cublas.cpp
                     USES supple_runtime nvidia::driver nvidia::crt nvidia::cublasLt)
endif()
if(TARGET nvidia::crt AND TARGET nvidia::cudnn)
  supple_cuda_module(supple_cudnn SOURCES libraries/cudnn.cpp
                     USES supple_runtime nvidia::driver nvidia::crt nvidia::cudnn)
endif()

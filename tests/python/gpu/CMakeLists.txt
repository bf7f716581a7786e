add_library(gpu_test_plugin MODULE plugin.c)
target_include_directories(gpu_test_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gpu_test_plugin PRIVATE nvidia::driver Threads::Threads)
set_target_properties(gpu_test_plugin PROPERTIES SKIP_BUILD_RPATH ON)

if(TARGET supple_cublas)
  add_library(cublas_stand_in SHARED cublas_stand_in.cpp)
  target_include_directories(cublas_stand_in SYSTEM PRIVATE ${nvidia_cublasLt_INCLUDE_DIR})
  target_link_libraries(cublas_stand_in PRIVATE nvidia::driver nvidia::crt)
  target_link_options(cublas_stand_in PRIVATE LINKER:--default-symver)
  set_target_properties(cublas_stand_in PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13 SKIP_BUILD_RPATH ON
                                                   CXX_VISIBILITY_PRESET default)
endif()

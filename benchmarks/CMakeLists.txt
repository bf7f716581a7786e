add_executable(supple_limits limits.cpp)
target_link_libraries(supple_limits PRIVATE supple::supple)

add_library(supple_benchmark_plugin MODULE plugin.c)
target_include_directories(supple_benchmark_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(supple_hide_avx512 MODULE hide_avx512.c)
endif()

add_subdirectory(kernels)

add_executable(supple_limits limits.cpp)
target_compile_features(supple_limits PRIVATE cxx_std_20)
# Highway includes the source again for each SIMD target, by its name.
target_include_directories(supple_limits PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(supple_limits PRIVATE hwy::hwy Threads::Threads)

add_library(supple_benchmark_plugin MODULE plugin.c)
target_include_directories(supple_benchmark_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_subdirectory(kernels)

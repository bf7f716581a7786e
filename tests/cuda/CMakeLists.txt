add_subdirectory(emulator)
supple_test(emulator SOURCES emulator_driver_test.cpp emulator_kernels_test.cpp USES emulator CUDA::nvrtc)
target_compile_definitions(emulator_test PRIVATE CUDA_HEADERS="${CUDAToolkit_TARGET_DIR}/include")

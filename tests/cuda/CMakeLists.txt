add_subdirectory(emulator)
supple_test(emulator SOURCES emulator_driver_test.cpp emulator_kernels_test.cpp USES emulator nvidia::nvrtc)
target_compile_definitions(emulator_test PRIVATE CUDA_HEADERS="${nvidia_headers_INCLUDE_DIR}")
supple_test(lanes SOURCES lanes_test.cpp USES supple_cuda_objects)

supple_layer(cpu
  SOURCES blend.cpp block_copy.cpp caches.cpp cast_loops.cpp conversion.cpp copy.cpp device.cpp element_loops.cpp float32_loops.cpp
          float_status.cpp gather.cpp limits.cpp line_loops.cpp map.cpp positions.cpp prefetch.cpp random.cpp reduce.cpp
          rows.cpp scatter.cpp simd.cpp status_kernels.cpp tape.cpp walk.cpp
  USES supple_runtime hwy::hwy)
# On x86, AVX-512 and AVX2 over a baseline of SSSE3; on Arm, NEON. Each further target lengthens the build.
target_compile_definitions(supple_cpu PUBLIC
  HWY_WANT_SSSE3=1 "HWY_DISABLED_TARGETS=(HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
# Lets the compiler vectorise a choice between floats. It changes no value.
set_source_files_properties(cast_loops.cpp element_loops.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
# On x86, GCC interleaves independent chains of instructions only when asked.
set_source_files_properties(float32_loops.cpp rows.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
add_subdirectory(amx)
add_subdirectory(matrix)
add_subdirectory(quantized)

add_library(emulator OBJECT
  fault.cpp
  driver/api_device.cpp driver/api_graph.cpp driver/api_kernel.cpp driver/api_memory.cpp driver/api_stream.cpp
  driver/driver.cpp driver/stream.cpp driver/work.cpp
  instructions/access.cpp instructions/collective.cpp instructions/conversion.cpp instructions/float.cpp
  instructions/integer.cpp instructions/matrix.cpp instructions/pipeline.cpp instructions/warpgroup.cpp
  machine/access.cpp machine/launch.cpp machine/memory.cpp machine/pipelines.cpp machine/warp.cpp
  ptx/decoder.cpp ptx/module.cpp ptx/registers.cpp ptx/syntax.cpp)
target_include_directories(emulator PUBLIC .)
target_link_libraries(emulator PUBLIC nvidia::headers Threads::Threads)
# It runs only where it is built, and its speed is that of its loops over a warp's lanes.
target_compile_options(emulator PRIVATE -march=native -ftree-vectorize -fno-trapping-math -ffp-contract=off)

# Stands in for NVIDIA's driver when its folder is on LD_LIBRARY_PATH. See README.md.
add_library(cuda_emulator SHARED)
target_link_libraries(cuda_emulator PRIVATE emulator)
set_target_properties(cuda_emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

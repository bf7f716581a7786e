# Device code is compiled when a model loads, so the library carries the headers that it may include.
set(sources ${PROJECT_SOURCE_DIR}/src)
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${sources} ${sources}/math/*.hpp kernels/*.* matrix/kernels/*.*)
list(TRANSFORM names PREPEND ${sources}/ OUTPUT_VARIABLE paths)
list(APPEND names cstdint supple/data_type.hpp supple/half.hpp)
list(APPEND paths ${CMAKE_CURRENT_SOURCE_DIR}/kernels/cstdint
     ${PROJECT_SOURCE_DIR}/include/supple/data_type.hpp ${PROJECT_SOURCE_DIR}/include/supple/half.hpp)
add_custom_command(OUTPUT embedded_headers.cpp
  COMMAND ${CMAKE_COMMAND} "-DNAMES=${names}" "-DPATHS=${paths}" -DOUTPUT=embedded_headers.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${paths} VERBATIM)

supple_layer(cuda_objects
  SOURCES bundles.cpp compiler.cpp contests.cpp device.cpp digest.cpp driver.cpp embedded_headers.cpp gpu.cpp graph.cpp indexing.cpp lanes.cpp
          launch.cpp lines.cpp map.cpp moves.cpp pool.cpp positions.cpp rows.cpp script.cpp services.cpp status.cpp
          stream.cpp stream_launches.cpp tape.cpp uploads.cpp walk.cpp work.cpp
  USES supple_runtime xxhash::xxhash nvidia::headers nvidia::nvtx nvidia::nvrtc ${CMAKE_DL_LIBS})

# A library that lies beside Supple's own and is loaded on demand. It looks for NVIDIA's in their wheels, and then
# where the build found them, unless that was an environment made only to build a wheel.
function(supple_cuda_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;USES")
  set(folders_found /usr/local/cuda/lib64)
  foreach(library ${nvidia_cudnn_LIBRARY} ${nvidia_cublasLt_LIBRARY} ${nvidia_nvrtc_LIBRARY})
    if(NOT SKBUILD AND EXISTS ${library})
      cmake_path(GET library PARENT_PATH folder)
      list(PREPEND folders_found ${folder})
    endif()
  endforeach()
  add_library(${name} MODULE ${module_SOURCES})
  target_link_libraries(${name} PRIVATE ${module_USES})
  target_link_options(${name} PRIVATE LINKER:-z,lazy)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:supple>
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN;$ORIGIN/../../nvidia/cu13/lib;$ORIGIN/../../nvidia/cudnn/lib;${folders_found}")
  install(TARGETS ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} OPTIONAL)
endfunction()

supple_cuda_module(supple_cuda SOURCES $<TARGET_OBJECTS:supple_cuda_objects>
                   USES supple_cuda_objects nvidia::driver)
add_subdirectory(matrix)

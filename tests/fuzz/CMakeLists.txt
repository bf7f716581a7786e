add_library(fuzz_mutator OBJECT mutator.cpp)
target_link_libraries(fuzz_mutator PUBLIC protozero::protozero)

# Every build compiles the targets, so that they keep up with the library. Only Clang can link them.
foreach(reader model tensor)
  add_library(${reader}_fuzz_target OBJECT ${reader}_fuzzer.cpp)
  if(SUPPLE_FUZZERS)
    add_executable(${reader}_fuzzer)
    target_link_libraries(${reader}_fuzzer PRIVATE ${reader}_fuzz_target fuzz_mutator)
    target_link_options(${reader}_fuzzer PRIVATE -fsanitize=fuzzer -static-libsan)
  endif()
endforeach()
target_link_libraries(model_fuzz_target PUBLIC supple_api)
target_link_libraries(tensor_fuzz_target PUBLIC supple_onnx)

# Coverage guides the search up to the kernels, where counting would only slow it.
if(SUPPLE_FUZZERS)
  foreach(layer base ir ops onnx passes lower runtime api)
    target_compile_options(supple_${layer} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()

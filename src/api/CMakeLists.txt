supple_layer(api
  SOURCES c_api.cpp c_values.cpp compiler.cpp context.cpp devices.cpp engine.cpp model.cpp operator_list.cpp operators.cpp plugins.cpp repairs.cpp session.cpp state.cpp status.cpp subscribers.cpp tensor_files.cpp
  USES supple_cpu supple_lower supple_observe supple_onnx supple_passes xxhash::xxhash ${CMAKE_DL_LIBS})
target_compile_definitions(supple_api PRIVATE SUPPLE_VERSION="${PROJECT_VERSION}")

# What users link against. It exports only what the public headers declare.
add_library(supple SHARED $<TARGET_OBJECTS:supple_api>)
add_library(supple::supple ALIAS supple)
target_link_libraries(supple PRIVATE supple_api)
target_link_options(supple PRIVATE LINKER:-Bsymbolic-functions)
target_compile_features(supple PUBLIC cxx_std_23)
target_include_directories(supple PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

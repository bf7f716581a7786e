add_executable(supple_cli inputs.cpp inspect.cpp main.cpp operators.cpp run.cpp timing.cpp)
target_link_libraries(supple_cli PRIVATE supple::supple CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# Nothing here is on a hot path, and the option parser takes long to optimise.
target_compile_options(supple_cli PRIVATE -O1)
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(supple_cli PROPERTIES OUTPUT_NAME supple INSTALL_RPATH $ORIGIN/${library_folder})

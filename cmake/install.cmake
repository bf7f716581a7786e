include(CMakePackageConfigHelpers)

install(TARGETS supple EXPORT supple)
install(TARGETS supple_cli)
install(DIRECTORY include/ TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/supple)
install(EXPORT supple NAMESPACE supple:: FILE supple-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(supple-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/supple-config-version.cmake DESTINATION ${package_folder})

include(CMakePackageConfigHelpers)

install(TARGETS supple EXPORT supple RUNTIME_DEPENDENCY_SET libraries)
install(TARGETS supple_cli)
install(DIRECTORY include/ TYPE INCLUDE)

# A Python package brings the libraries that not every Linux has, with their licences.
if(SKBUILD)
  set(bundled hwy fmt re2 utf8proc)
  set_target_properties(supple PROPERTIES INSTALL_RPATH $ORIGIN)
  list(TRANSFORM bundled PREPEND ^lib OUTPUT_VARIABLE patterns)
  install(RUNTIME_DEPENDENCY_SET libraries PRE_INCLUDE_REGEXES ${patterns} PRE_EXCLUDE_REGEXES .)
  foreach(name IN LISTS bundled)
    install(FILES /usr/share/doc/lib${name}-dev/copyright DESTINATION licenses RENAME ${name}.txt OPTIONAL)
  endforeach()
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/supple)
install(EXPORT supple NAMESPACE supple:: FILE supple-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(supple-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/supple-config-version.cmake DESTINATION ${package_folder})

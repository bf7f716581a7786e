# Cross compilers lag behind, so one of those may try.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16 AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "Supple needs GCC 16 or newer, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

# Clang would take the standard library of the distribution's GCC, which may be older than the one on the PATH.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  execute_process(COMMAND g++ -print-file-name= OUTPUT_VARIABLE gcc_folder OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  add_compile_options(--gcc-install-dir=${gcc_folder})
  add_link_options(--gcc-install-dir=${gcc_folder})
endif()

# So that LD_LIBRARY_PATH comes before a run path, which not every linker has by default.
add_link_options(LINKER:--enable-new-dtags)

# A Python process has often loaded the system's standard library already, which is older than this compiler's.
if(SKBUILD)
  add_link_options(-static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
endif()

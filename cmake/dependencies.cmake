# Each library comes from the system if it is installed there, and otherwise from a pinned release.
include(FetchContent)
find_package(Threads REQUIRED)

set(CMAKE_POLICY_VERSION_MINIMUM 3.5)  # Some of those releases ask for a CMake that is no longer imitated.
set(HWY_ENABLE_CONTRIB OFF CACHE BOOL "")
set(HWY_ENABLE_EXAMPLES OFF CACHE BOOL "")
set(HWY_ENABLE_INSTALL OFF CACHE BOOL "")
set(HWY_ENABLE_TESTS OFF CACHE BOOL "")
set(INSTALL_GTEST OFF CACHE BOOL "")
set(RE2_BUILD_TESTING OFF CACHE BOOL "")
set(UTF8PROC_INSTALL OFF CACHE BOOL "")

macro(supple_dependency name repository tag)
  FetchContent_Declare(${name} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
                       SYSTEM FIND_PACKAGE_ARGS CONFIG)
  FetchContent_MakeAvailable(${name})
endmacro()

# For libraries that are only headers, and install no CMake package.
function(supple_header_dependency name repository tag header folder)
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_INCLUDE_DIR)
    FetchContent_Declare(${name} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
                         SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(${name}_INCLUDE_DIR ${${name}_SOURCE_DIR}/${folder})
  endif()
  add_library(${name}::${name} INTERFACE IMPORTED)
  target_include_directories(${name}::${name} INTERFACE ${${name}_INCLUDE_DIR})
endfunction()

# For compiled libraries that install no CMake package.
function(supple_library_dependency name repository tag header)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  add_library(${name}::${name} INTERFACE IMPORTED)
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    target_include_directories(${name}::${name} INTERFACE ${${name}_INCLUDE_DIR})
    target_link_libraries(${name}::${name} INTERFACE ${${name}_LIBRARY})
  else()
    FetchContent_Declare(${name} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
                         SYSTEM)
    FetchContent_MakeAvailable(${name})
    target_link_libraries(${name}::${name} INTERFACE ${name})
  endif()
endfunction()

supple_dependency(hwy google/highway 1.0.3)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
supple_dependency(fmt fmtlib/fmt 9.1.0)
supple_dependency(CLI11 CLIUtils/CLI11 v2.1.2)
supple_dependency(nlohmann_json nlohmann/json v3.11.2)
supple_header_dependency(protozero mapbox/protozero v1.7.1 protozero/pbf_reader.hpp include)
supple_header_dependency(xxhash Cyan4973/xxHash v0.8.1 xxhash.h .)
supple_library_dependency(re2 google/re2 2022-06-01 re2/re2.h)
supple_library_dependency(utf8proc JuliaStrings/utf8proc v2.8.0 utf8proc.h)

if(SUPPLE_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/cuda.cmake)
endif()

if(SUPPLE_TESTS)
  supple_dependency(GTest google/googletest release-1.12.1)
endif()

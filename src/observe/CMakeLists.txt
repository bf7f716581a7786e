supple_layer(observe
  SOURCES chrome_trace.cpp dumper.cpp failure_dump.cpp profiler.cpp report.cpp tracer.cpp
  USES supple_runtime nlohmann_json::nlohmann_json)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.html)
file(READ report.html page)
file(CONFIGURE OUTPUT include/observe/report_page.hpp @ONLY
     CONTENT "constexpr const char* report_page = R\"page(@page@)page\";\n")
target_include_directories(supple_observe PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)

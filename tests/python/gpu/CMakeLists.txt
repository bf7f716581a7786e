add_library(gpu_test_plugin MODULE plugin.c)
target_include_directories(gpu_test_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(gpu_test_plugin PRIVATE nvidia::driver Threads::Threads)
set_target_properties(gpu_test_plugin PROPERTIES SKIP_BUILD_RPATH ON)

supple_layer(runtime
  SOURCES blocking_call.cpp custom_kernels.cpp invocation.cpp
          executor.cpp executor_calls.cpp executor_control.cpp executor_courses.cpp frame.cpp kernel.cpp observer.cpp plan.cpp program.cpp slot.cpp
  USES supple_base)

supple_layer(runtime
  SOURCES executor.cpp executor_calls.cpp executor_control.cpp frame.cpp kernel.cpp plan.cpp program.cpp slot.cpp
  USES supple_base)

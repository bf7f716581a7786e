supple_layer(ops
  SOURCES attributes.cpp control_flow.cpp registry.cpp
  USES supple_ir)

supple_layer(onnx
  SOURCES expand.cpp functions.cpp import.cpp order.cpp proto.cpp schedule.cpp tensors.cpp
  USES supple_ops protozero::protozero)

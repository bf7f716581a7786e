supple_layer(onnx
  SOURCES declarations.cpp expand.cpp functions.cpp import.cpp old_opsets.cpp order.cpp
          proto.cpp schedule.cpp tensors.cpp
  USES supple_ops protozero::protozero)

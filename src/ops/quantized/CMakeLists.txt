target_sources(supple_ops PRIVATE
  blocks.cpp gguf.cpp linear_forms.cpp products.cpp quantization.cpp steps.cpp)

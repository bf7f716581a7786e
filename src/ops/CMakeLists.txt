supple_layer(ops
  SOURCES
    activations.cpp attributes.cpp common.cpp control_flow.cpp convolution.cpp elementwise.cpp
    generators.cpp indexing.cpp linear_algebra.cpp normalization.cpp pooling.cpp recurrent.cpp
    reductions.cpp registry.cpp shapes.cpp slicing.cpp windows.cpp
  USES supple_ir)

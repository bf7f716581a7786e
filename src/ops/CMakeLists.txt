supple_layer(ops
  SOURCES
    activations.cpp attention.cpp attributes.cpp common.cpp control_flow.cpp convolution.cpp einsum.cpp
    elementwise.cpp generators.cpp grids.cpp indexing.cpp linear_algebra.cpp losses.cpp normalization.cpp
    pooling.cpp recurrent.cpp reductions.cpp registry.cpp resize.cpp shapes.cpp
    custom.cpp random.cpp scattering.cpp selection.cpp services.cpp slicing.cpp windows.cpp
    conversions.cpp detection.cpp gradient.cpp host.cpp interpolation.cpp optimizers.cpp packing.cpp signals.cpp
  USES supple_ir)
foreach(folder containers microsoft ml quantized text)
  add_subdirectory(${folder})
endforeach()

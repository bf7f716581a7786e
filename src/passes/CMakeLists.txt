supple_layer(passes
  SOURCES activations.cpp algebra.cpp arithmetic.cpp attention.cpp casts.cpp constant_folding.cpp cuts.cpp dead_code.cpp
          exemptions.cpp expression.cpp float_status.cpp fusion.cpp hoisting.cpp lookups.cpp merged_products.cpp norms.cpp padding.cpp
          picked_rows.cpp pipeline.cpp
          precision.cpp quantized_operands.cpp quantized_products.cpp queries.cpp repeated_code.cpp rewriter.cpp rotation.cpp shape_chains.cpp tokens.cpp views.cpp visibility.cpp widening.cpp
  USES supple_ir supple_ops)

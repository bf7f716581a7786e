#pragma once

// The steps of the pipeline, by the file that holds them. Most are rules: see passes/rewriter.hpp.
// All keep results up to the rounding of floats, with NaN, infinities and empty tensors.

#include "passes/pipeline.hpp"
#include "passes/rewriter.hpp"

namespace supple::passes {

// shape_chains.cpp
/// Integer arithmetic on sizes becomes a literal, which the host works out.
ir::Value resolve_shape_chain(ir::Value value, const Uses& uses);

// constant_folding.cpp
/// Computes what depends on nothing, unless it would fail, grow large, or copy a weight.
void fold_constants(ir::Module& module);
/// For each value, by its id: whether that would make it a constant, or a view of one.
std::vector<bool> find_foldable(ir::Module& module);

// quantized_products.cpp
/// Products with weights of a few bits keep them so, if the device has kernels for that. It comes first,
/// before folding could turn those weights into floats.
void form_quantized_products(ir::Module& module, const HasKernel& has_kernel);

// repeated_code.cpp
/// A rule, good for one `rewrite`, that replaces a node by an earlier one that does the same.
Rule merge_repeats();

// views.cpp
/// Merges chains of views, and drops those that change nothing.
ir::Value simplify_view(ir::Value value, const Uses& uses);
/// Elementwise work on a broadcast is done before it, at the smaller size.
ir::Value sink_broadcasts(ir::Value value, const Uses& uses);

// algebra.cpp
/// Identities of single formulas, casts and reductions.
ir::Value simplify_algebra(ir::Value value, const Uses& uses);
/// `Pow(x, 0.5)` through Sqrt. It comes after the norms, which know that spelling.
ir::Value expand_half_power(ir::Value value, const Uses& uses);

// lookups.cpp
/// Indices that only count along an axis are no indices, and a Gather with none is a view.
ir::Value simplify_gather(ir::Value value, const Uses& uses);
/// A one-hot matrix times a constant picks rows of a table.
ir::Value look_up_one_hot(ir::Value value, const Uses& uses);
/// Elementwise work on rows from a small constant table is done on the table.
ir::Value fold_into_table(ir::Value value, const Uses& uses);

// activations.cpp
/// Gelu in both forms, Silu and Sigmoid.
ir::Value match_activation(ir::Value value, const Uses& uses);

// rotation.cpp
/// The `Concat(-second_half, first_half)` of a rotary embedding is a view times signs, which then fuses.
ir::Value match_rotation(ir::Value value, const Uses& uses);

// norms.cpp
/// Layer and RMS norms.
ir::Value match_norm(ir::Value value, const Uses& uses);
/// A scale or a bias after a norm goes into it.
ir::Value absorb_norm_factor(ir::Value value, const Uses& uses);
/// An instance norm between convolutions becomes sums and elementwise work, which need no change of layout.
ir::Value normalize_across_channels(ir::Value value, const Uses& uses);
/// Softmax and its logarithm.
ir::Value match_softmax(ir::Value value, const Uses& uses);

// attention.cpp
/// A product, elementwise work, a softmax and another product.
ir::Value match_attention(ir::Value value, const Uses& uses);
/// Attention takes over the scales of its query and key, and the repetition of key and value heads.
ir::Value simplify_attention(ir::Value value, const Uses& uses);

// hoisting.cpp
/// Moves work that is the same in each trip to before its loop.
void hoist_invariants(ir::Module& module);

// fusion.cpp
/// A Map takes in its scalar constants, and the Maps that only it uses.
ir::Value fuse_maps(ir::Value value, const Uses& uses);
/// A Map after a product or a convolution becomes its epilogue.
ir::Value fuse_epilogue(ir::Value value, const Uses& uses);
/// An epilogue's first step becomes a bias, if it adds one number for each column or channel.
ir::Value extract_bias(ir::Value value, const Uses& uses);
/// Both at once, before a bias can be fused into a Map that goes to another product.
ir::Value absorb_bias(ir::Value value, const Uses& uses);
/// A Map moves above the views that part it from something that it can be fused with.
ir::Value sink_views(ir::Value value, const Uses& uses);

// casts.cpp
/// A kernel reads and writes 16-bit floats itself, in place of the Casts around it.
ir::Value absorb_casts(ir::Value value, const Uses& uses);

// cuts.cpp
/// Work along rows of which only one slice is used is done on that slice.
void push_slices_up(ir::Module& module);

// picked_rows.cpp
/// Likewise where a Gather picks whole rows.
void push_gathers_up(ir::Module& module);

// padding.cpp
/// Work along rows is done only for the tokens that something can see. It comes before Maps are fused.
void skip_padding(ir::Module& module, Padding padding, const HasKernel& has_kernel);

// merged_products.cpp
/// Products of one matrix with several constants, as for Q, K and V, become slices of one product.
void merge_products(ir::Module& module);

}  // namespace supple::passes

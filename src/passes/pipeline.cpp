#include "passes/pipeline.hpp"

#include "ir/verify.hpp"
#include "passes/passes.hpp"

namespace supple::passes {

void optimize(ir::Module& module, const HasKernel& has_kernel, Padding padding) {
  if (has_kernel) form_quantized_products(module, has_kernel);

  // Bring the exporters' spellings closer together.
  rewrite(module, {resolve_shape_chain});
  fold_constants(module);
  rewrite(module, {simplify_view, sink_broadcasts, simplify_algebra, simplify_gather, merge_repeats()});
  fold_constants(module);

  // Find what has a kernel or a formula of its own, while each Map is still one formula.
  rewrite(module, {match_activation, match_norm, match_softmax});
  rewrite(module, {simplify_view, absorb_norm_factor, expand_half_power, match_attention, simplify_attention,
                   look_up_one_hot, fold_into_table});
  rewrite(module, {normalize_across_channels});
  fold_constants(module);
  hoist_invariants(module);

  skip_padding(module, padding, has_kernel);

  // Casts go before Maps could join one to the next, and leave float32 between two kernels.
  rewrite(module, {absorb_casts, match_rotation});

  // Fuse the rest. Maps come first, since only then has a product under a branching formula a single user.
  rewrite(module, {absorb_bias, fuse_maps});
  rewrite(module, {simplify_view, fuse_maps, fuse_epilogue, extract_bias, sink_views, merge_repeats()});
  push_slices_up(module);
  push_gathers_up(module);
  merge_products(module);
  fold_constants(module);

  remove_dead_code(module);
  ir::verify(module);
}

}  // namespace supple::passes

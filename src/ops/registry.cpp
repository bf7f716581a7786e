#include "ops/registry.hpp"

#include "ops/families.hpp"

namespace supple::ops {

const Registry& standard_operators() {
  static const Registry registry = [] {
    Registry ops;
    add_activations(ops);
    add_attention(ops);
    add_control_flow(ops);
    add_convolution(ops);
    add_detection(ops);
    add_einsum(ops);
    add_elementwise(ops);
    add_generators(ops);
    add_gradient(ops);
    add_grids(ops);
    add_indexing(ops);
    add_linear_algebra(ops);
    add_losses(ops);
    add_normalization(ops);
    add_optimizers(ops);
    add_packing(ops);
    add_pooling(ops);
    add_quantization(ops);
    add_random(ops);
    add_recurrent(ops);
    add_reductions(ops);
    add_resize(ops);
    add_scattering(ops);
    add_selection(ops);
    add_services(ops);
    add_shapes(ops);
    add_signals(ops);
    add_slicing(ops);
    add_machine_learning(ops);
    add_text(ops);
    add_containers(ops);
    add_microsoft_operators(ops);
    return ops;
  }();
  return registry;
}

}  // namespace supple::ops

#pragma once

#include "ops/registry.hpp"

namespace supple::ops {

void add_activations(Registry& ops);
void add_attention(Registry& ops);
void add_control_flow(Registry& ops);
void add_convolution(Registry& ops);
void add_detection(Registry& ops);
void add_einsum(Registry& ops);
void add_elementwise(Registry& ops);
void add_generators(Registry& ops);
void add_gradient(Registry& ops);
void add_grids(Registry& ops);
void add_indexing(Registry& ops);
void add_linear_algebra(Registry& ops);
void add_losses(Registry& ops);
void add_normalization(Registry& ops);
void add_optimizers(Registry& ops);
void add_packing(Registry& ops);
void add_pooling(Registry& ops);
void add_quantization(Registry& ops);
void add_random(Registry& ops);
void add_recurrent(Registry& ops);
void add_reductions(Registry& ops);
void add_resize(Registry& ops);
void add_scattering(Registry& ops);
void add_selection(Registry& ops);
void add_services(Registry& ops);
void add_shapes(Registry& ops);
void add_signals(Registry& ops);
void add_slicing(Registry& ops);
void add_machine_learning(Registry& ops);
void add_text(Registry& ops);
void add_containers(Registry& ops);
void add_microsoft_operators(Registry& ops);

}  // namespace supple::ops

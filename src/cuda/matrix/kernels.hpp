#pragma once

#include "cuda/device.hpp"

namespace supple::cuda {

void add_matmul_kernel(runtime::KernelRegistry& registry, Device& device);
void add_conv_kernel(runtime::KernelRegistry& registry, Device& device);
void add_pool_kernel(runtime::KernelRegistry& registry, Device& device);
void add_attention_kernels(runtime::KernelRegistry& registry, Device& device);

}  // namespace supple::cuda

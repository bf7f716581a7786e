#pragma once

#include "cpu/device.hpp"

namespace supple::cpu {

void add_map_kernel(runtime::KernelRegistry& registry, Device& device);
void add_gather_kernel(runtime::KernelRegistry& registry, Device& device);
void add_blend_kernel(runtime::KernelRegistry& registry, Device& device);
void add_prefetch_kernel(runtime::KernelRegistry& registry, Device& device);
void add_scatter_kernel(runtime::KernelRegistry& registry, Device& device);
void add_random_kernel(runtime::KernelRegistry& registry, Device& device);

/// Registers Locate, Top and Search.
void add_position_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Copy, Write and Iota.
void add_copy_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Reduce and Accumulate.
void add_reduce_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Softmax and Normalize.
void add_row_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Settle, GetStatus and ClearStatus.
void add_status_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers the matrix product, convolution, pooling and attention.
void add_matrix_kernels(runtime::KernelRegistry& registry, Device& device);

void add_integer_product(runtime::KernelRegistry& registry, Device& device);
void add_block_product(runtime::KernelRegistry& registry, Device& device);

}  // namespace supple::cpu

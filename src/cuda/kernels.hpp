#pragma once

#include "cuda/device.hpp"

namespace supple::cuda {

void add_map_kernel(runtime::KernelRegistry& registry, Device& device);

/// Registers Copy, Write and Iota.
void add_move_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Gather and Scatter.
void add_index_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Reduce, Accumulate and Blend.
void add_line_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Softmax and Normalize.
void add_row_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Locate, Top and Search.
void add_position_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Prefetch and Random.
void add_service_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers Settle, GetStatus and ClearStatus.
void add_status_kernels(runtime::KernelRegistry& registry, Device& device);

/// Registers the matrix product, convolution, pooling and attention.
void add_matrix_kernels(runtime::KernelRegistry& registry, Device& device);

}  // namespace supple::cuda

#pragma once

#include "cpu/device.hpp"

namespace supple::cpu {

/// Registers the matrix product, convolution, pooling and attention.
void add_matrix_kernels(runtime::KernelRegistry& registry, Device& device);

}  // namespace supple::cpu

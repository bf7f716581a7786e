#include "cuda/kernels.hpp"

#include "cuda/matrix/kernels.hpp"

namespace supple::cuda {

void add_matrix_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_matmul_kernel(registry, device);
  add_conv_kernel(registry, device);
  add_pool_kernel(registry, device);
  add_attention_kernels(registry, device);
}

}  // namespace supple::cuda

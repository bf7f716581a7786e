#include "cuda/kernels.hpp"

namespace supple::cuda {

void add_matrix_kernels(runtime::KernelRegistry& /*registry*/, Device& /*device*/) {}

}  // namespace supple::cuda

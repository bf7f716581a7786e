#include "cpu/kernels.hpp"

namespace supple::cpu {

void add_matrix_kernels(runtime::KernelRegistry& /*registry*/, Device& /*device*/) {}

}  // namespace supple::cpu

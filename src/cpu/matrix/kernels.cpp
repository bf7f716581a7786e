#include "cpu/kernels.hpp"

#include "cpu/matrix/attention.hpp"
#include "cpu/matrix/conv.hpp"
#include "cpu/matrix/matmul.hpp"
#include "cpu/matrix/pool.hpp"

namespace supple::cpu {

void add_matrix_kernels(runtime::KernelRegistry& registry, Device& device) {
  registry.add<MatMul>(device);
  registry.add<Conv>(device);
  registry.add<Pool>(device);
  registry.add<Attention>(device);
  registry.add<RaggedAttention>(device);
}

}  // namespace supple::cpu

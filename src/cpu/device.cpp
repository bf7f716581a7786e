#include "cpu/device.hpp"

#include <algorithm>

#include "cpu/kernels.hpp"
#include "cpu/simd.hpp"
#include "runtime/custom_kernels.hpp"

namespace supple::cpu {

void Stream::copy(std::byte* target, const std::byte* source, int64_t bytes) {
  std::copy_n(source, bytes, target);
}

void Stream::write(std::byte* target, const void* host, int64_t bytes) {
  copy(target, static_cast<const std::byte*>(host), bytes);
}

void Stream::read(void* host, const std::byte* source, int64_t bytes) {
  copy(static_cast<std::byte*>(host), source, bytes);
}

Device::Device(int threads, const Allocator& allocator, bool prefetches, bool rearranges)
    : allocator_(allocator), pool_(threads), prefetches_(prefetches), rearranges_(rearranges) {
  choose_simd_target();
  add_map_kernel(kernels_, *this);
  add_gather_kernel(kernels_, *this);
  add_blend_kernel(kernels_, *this);
  add_scatter_kernel(kernels_, *this);
  add_position_kernels(kernels_, *this);
  add_random_kernel(kernels_, *this);
  add_copy_kernels(kernels_, *this);
  add_reduce_kernels(kernels_, *this);
  add_row_kernels(kernels_, *this);
  add_matrix_kernels(kernels_, *this);
  add_integer_product(kernels_, *this);
  add_block_product(kernels_, *this);
  add_status_kernels(kernels_, *this);
  add_prefetch_kernel(kernels_, *this);
  runtime::add_custom_kernels(kernels_, *this);
}

}  // namespace supple::cpu

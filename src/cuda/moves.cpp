#include <algorithm>

#include "base/error.hpp"
#include "cuda/kernels.hpp"
#include "cuda/kernels/elements.hpp"
#include "cuda/tape.hpp"
#include "cuda/walk.hpp"
#include "math/kernels.hpp"

namespace supple::cuda {
namespace {

constexpr const char* header = "cuda/kernels/moves.cuh";

class Copy {
 public:
  using Parameters = math::Copy;

  Copy(const Parameters& copy, Device& device) : count_(pack_size(copy.width)) {
    const std::string word = word_name(copy.width);
    const int64_t rank = copy.sizes.size;
    copy_ = device.function({header, fmt::format("copy<{}, {}, {}>", word, rank, count_)});
    row_axis_ = std::ranges::find(copy.source.strides, 1) - copy.source.strides.begin();
    if (row_axis_ < rank - 1 && copy.source.strides.back() != 0 && copy.target.strides.back() == 1)
      transpose_ = device.function({header, fmt::format("transpose<{}, {}>", word, rank)});
  }

  void bind(const Parameters& copy, Steps& steps) const {
    // With fewer, most of a tile's threads would have nothing to do.
    constexpr int64_t thinnest = 8;
    if (transpose_ && std::min(copy.sizes[row_axis_], copy.sizes.back()) >= thinnest) {
      bind_transpose(copy, steps);
    } else {
      steps.launch(copy_, steps.blocks_for_threads(count_pieces(copy.sizes, count_)));
      append_walk(steps, copy.sizes, count_);
    }
    append_operand(steps, copy.source);
    append_operand(steps, copy.target);
  }

  SharedFunction body() const { return copy_; }

 private:
  void bind_transpose(const Parameters& copy, Steps& steps) const {
    const int64_t rows = copy.sizes[row_axis_];
    const int64_t columns = copy.sizes.back();
    const TransposeArguments arguments{rows,
                                       columns,
                                       copy.source.strides.back(),
                                       copy.target.strides[row_axis_],
                                       Divisor(divide_up(rows, transpose_tile)),
                                       Divisor(divide_up(columns, transpose_tile))};
    std::vector<int64_t> others(copy.sizes.begin(), copy.sizes.end());
    others[row_axis_] = others.back() = 1;
    const math::Array<int64_t> matrices{others.data(), copy.sizes.size};
    steps.launch(
        transpose_,
        steps.blocks(count_pieces(matrices, 1) * arguments.row_tiles.size * arguments.column_tiles.size),
        arguments);
    append_walk(steps, matrices, 1);
  }

  int count_;
  int64_t row_axis_;
  SharedFunction copy_;
  SharedFunction transpose_;
};

struct Write {
  using Parameters = math::Write;

  Write(const Parameters& /*write*/, Device& device) : function(device.function({header, "write<true>"})) {}

  void bind(const Parameters& write, Steps& steps) const {
    steps.launch(function, {}, WriteArguments{write.output, write.values.size});
    for (const int64_t value : write.values) steps.append(value);
  }

  SharedFunction body() const { return function; }

  SharedFunction function;
};

struct Iota {
  using Parameters = math::Iota;

  Iota(const Parameters& /*iota*/, Device& device) : function(device.function({header, "write<false>"})) {}

  void bind(const Parameters& iota, Steps& steps) const {
    steps.launch(function, steps.blocks_for_threads(iota.count), WriteArguments{iota.output, iota.count});
  }

  SharedFunction body() const { return function; }

  SharedFunction function;
};

}  // namespace

void add_move_kernels(runtime::KernelRegistry& registry, Device& device) {
  add_kernel<Copy>(registry, device);
  add_kernel<Write>(registry, device);
  add_kernel<Iota>(registry, device);
}

}  // namespace supple::cuda

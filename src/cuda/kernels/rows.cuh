#pragma once

#include "cuda/kernels/formulas.cuh"
#include "cuda/kernels/lines.hpp"
#include "cuda/kernels/teams.cuh"

namespace supple::cuda {

using Floats = Pack<float, row_pack_size>;

/// One thread's share of a row. Its first pack stays in registers, and any others come from the first-level
/// cache on later passes.
template <class Input>
class RowShare {
 public:
  /// With no `columns`, it is a thread that only keeps its team company.
  RowShare(const Input* row, int64_t columns, int team)
      : row_(row),
        columns_(columns),
        step_(team * row_pack_size),
        start_(threadIdx.x % team * row_pack_size) {
    if (start_ < columns_) first_ = read(start_);
  }

  /// Calls `work(pack, column, valid)`.
  void for_each_pack(const auto& work) const {
    Floats pack = first_;
#pragma unroll 1
    for (int64_t column = start_; column < columns_;) {
      work(pack, column, valid_at(column));
      column += step_;
      if (column < columns_) pack = read(column);
    }
  }

  void for_each_value(const auto& work) const {
    for_each_pack([&](const Floats& pack, int64_t /*column*/, int valid) {
#pragma unroll
      for (int i = 0; i < row_pack_size; ++i) {
        if (i < valid) work(pack[i]);
      }
    });
  }

 private:
  int valid_at(int64_t column) const { return least<int64_t>(columns_ - column, row_pack_size); }
  Floats read(int64_t column) const {
    return convert<float>(load<row_pack_size>(row_ + column, 1, valid_at(column)));
  }

  const Input* row_;
  int64_t columns_;
  int step_;
  int start_;
  Floats first_;
};

template <class Input, class Output>
void for_each_row(const RowArguments& rows, const Run& run, const auto& work) {
  const Input* const input = run.resolve<const Input>(rows.input);
  Output* const output = run.resolve<Output>(rows.output);
  const int teams = blockDim.x / rows.team;
  enter();
  for (int64_t first = int64_t{blockIdx.x} * teams; first < rows.rows; first += int64_t{gridDim.x} * teams) {
    const int64_t row = first + threadIdx.x / rows.team;
    work(RowShare(input + row * rows.columns, row < rows.rows ? rows.columns : 0, rows.team),
         output + row * rows.columns);
  }
}

template <class Input, class Output, bool logarithm>
void softmax(const RowArguments& arguments, const Run& run) {
  const RowArguments rows = arguments;
  for_each_row<Input, Output>(rows, run, [&](const RowShare<Input>& share, Output* output) {
    float greatest = math::lowest<float>;
    share.for_each_value([&](float x) { greatest = fmaxf(greatest, x); });
    greatest =
        combine_team(greatest, rows.team, math::lowest<float>, [](float a, float b) { return fmaxf(a, b); });

    // The greatest terms are counted apart, so that the logarithm keeps the digits of the small ones.
    float rest = 0;
    float ones = 0;
    share.for_each_value(
        [&](float x) { x - greatest == 0 && logarithm ? ++ones : rest += exp(x - greatest); });
    rest = sum_team(rest, rows.team);
    const float factor = logarithm ? log1p(rest + (sum_team(ones, rows.team) - 1)) : 1 / rest;

    share.for_each_pack([&](Floats pack, int64_t column, int valid) {
#pragma unroll
      for (float& x : pack.values) x = logarithm ? x - greatest - factor : exp(x - greatest) * factor;
      store(convert<Output>(pack), output + column, 1, valid);
    });
  });
}

template <class Input, class Output, bool center>
void normalize(const RowArguments& arguments, const Run& run) {
  const RowArguments rows = arguments;
  const float* const scale = rows.scale ? run.resolve<const float>(rows.scale) : nullptr;
  const float* const bias = rows.bias ? run.resolve<const float>(rows.bias) : nullptr;
  for_each_row<Input, Output>(rows, run, [&](const RowShare<Input>& share, Output* output) {
    float mean = 0;
    if constexpr (center) {
      share.for_each_value([&](float x) { mean += x; });
      mean = sum_team(mean, rows.team) / rows.columns;
    }
    float squares = 0;
    share.for_each_value([&](float x) { squares += (x - mean) * (x - mean); });
    const float factor = 1 / sqrt(sum_team(squares, rows.team) / rows.columns + rows.epsilon);

    share.for_each_pack([&](Floats pack, int64_t column, int valid) {
      const Floats scales =
          scale != nullptr ? load<row_pack_size>(scale + column, 1, valid) : Floats{1, 1, 1, 1};
      const Floats biases = bias != nullptr ? load<row_pack_size>(bias + column, 1, valid) : Floats{};
#pragma unroll
      for (int i = 0; i < row_pack_size; ++i) pack[i] = (pack[i] - mean) * factor * scales[i] + biases[i];
      store(convert<Output>(pack), output + column, 1, valid);
    });
  });
}

}  // namespace supple::cuda

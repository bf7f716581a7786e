#pragma once

#include "cuda/kernels/lines.hpp"
#include "cuda/kernels/tape.cuh"
#include "cuda/kernels/teams.cuh"

namespace supple::cuda {

using Floats = Pack<float, row_pack_size>;

/// Which packs of a row one thread of a team has. The first `held` stay in registers. Unless they are all
/// that there can be, the others come from the first-level cache on each pass.
template <int held, bool holds_all>
class RowShare {
 public:
  struct Place {
    int pack;
    int64_t column;
    int valid;
  };

  /// The thread's share of one tensor.
  template <class T>
  class Values {
   public:
    void fetch(const RowShare& share, const T* row) {
      row_ = row;
      const bool is_plain =
          share.columns_ % row_pack_size == 0 && moves_at_once<row_pack_size>(row, 1, row_pack_size);
      if (is_plain && share.columns_ > 0) {
#pragma unroll
        for (int i = 0; i < held; ++i)
          held_[i] = fetch_aligned<row_pack_size>(
              row + least(share.place(i).column, share.columns_ - row_pack_size));
        return;
      }
      share.for_each_held([&](const Place& place) { held_[place.pack] = read(place); });
    }

    Floats operator[](const Place& place) const {
      return convert<float>((place.pack < held ? held_[least(place.pack, held - 1)] : read(place)).pack());
    }

   private:
    Fetched<T, row_pack_size> read(const Place& place) const {
      return cuda::fetch<row_pack_size>(row_ + place.column, 1, place.valid);
    }

    const T* row_;
    Fetched<T, row_pack_size> held_[held];
  };

  /// With no `columns`, it is a thread that only keeps its team company.
  RowShare(int64_t columns, int team)
      : team(team), columns_(columns), start_((threadIdx.x & (team - 1)) * row_pack_size) {}

  void for_each_place(const auto& work) const {
    for_each_held(work);
#pragma unroll 1
    for (int64_t i = held; !holds_all && place(i).valid > 0; ++i) work(place(i, held));
  }

  void for_each_value(const auto& values, const auto& work) const {
    for_each_place([&](const Place& place) {
      const Floats pack = values[place];
#pragma unroll
      for (int i = 0; i < row_pack_size; ++i) {
        if (i < place.valid) work(pack[i]);
      }
    });
  }

  const int team;

 private:
  Place place(int64_t index, int pack = 0) const {
    const int64_t column = start_ + index * team * row_pack_size;
    return {pack, column,
            static_cast<int>(least<int64_t>(at_least(columns_ - column, int64_t{0}), row_pack_size))};
  }

  void for_each_held(const auto& work) const {
#pragma unroll
    for (int i = 0; i < held; ++i) {
      if (place(i).valid > 0) work(place(i, i));
    }
  }

  int64_t columns_;
  int start_;
};

/// All that a norm needs besides its rows.
template <class Share>
class Norm {
 public:
  /// Starts loading the scale and the bias, for which it calls `enter` unless they are weights.
  Norm(const RowArguments& rows, const Share& share, const Run& run)
      : has_scale_(rows.scale), has_bias_(rows.bias), epsilon_(rows.epsilon), columns_(rows.columns) {
    const bool are_weights = rows.scale.base <= weights_base && rows.bias.base <= weights_base;
    if (!are_weights) enter();
    if (has_scale_) scales_.fetch(share, run.resolve<const float>(rows.scale));
    if (has_bias_) biases_.fetch(share, run.resolve<const float>(rows.bias));
  }

  /// Calls `put(results, place)` for the thread's share of a row.
  template <class Output>
  void apply(const Share& share, const auto& values, bool center, const Run& run, const auto& put) const {
    float mean = 0;
    if (center) {
      share.for_each_value(values, [&](float x) { mean += x; });
      mean = sum_team(mean, share.team) / columns_;
    }
    float squares = 0;
    share.for_each_value(values, [&](float x) { squares += (x - mean) * (x - mean); });
    const float factor = 1 / sqrt(sum_team(squares, share.team) / columns_ + epsilon_);
    Screen screen;
    share.for_each_place([&](const auto& place) {
      Floats pack = values[place];
      const Floats scales = has_scale_ ? scales_[place] : Floats{1, 1, 1, 1};
      const Floats biases = has_bias_ ? biases_[place] : Floats{};
#pragma unroll
      for (int i = 0; i < row_pack_size; ++i) pack[i] = (pack[i] - mean) * factor * scales[i] + biases[i];
      put(screen.narrow<Output>(pack), place);
    });
    screen.report(run);
  }

 private:
  bool has_scale_;
  bool has_bias_;
  float epsilon_;
  float columns_;
  typename Share::template Values<float> scales_;
  typename Share::template Values<float> biases_;
};

/// Calls `work(share, values, put)` for each of the team's rows.
template <class Input, class Output, class Share>
void for_each_row(const RowArguments& rows, const Run& run, const auto& work) {
  const Input* const input = run.resolve<const Input>(rows.input);
  Output* const output = run.resolve<Output>(rows.output);
  const int teams = blockDim.x / rows.team;
  const int own_team = threadIdx.x / rows.team;
  enter();
#pragma unroll 1
  for (int64_t first = int64_t{blockIdx.x} * teams; first < rows.rows; first += int64_t{gridDim.x} * teams) {
    const int64_t row = first + own_team;
    const Share share(row < rows.rows ? rows.columns : 0, rows.team);
    typename Share::template Values<Input> values;
    values.fetch(share, input + row * rows.columns);
    work(share, values, [&](const Pack<Output, row_pack_size>& results, const auto& place) {
      store(results, output + row * rows.columns + place.column, 1, place.valid);
    });
  }
}

template <class Input, class Output, class Share, bool logarithm>
void softmax(const RowArguments& arguments, const Run& run) {
  const RowArguments rows = arguments;
  for_each_row<Input, Output, Share>(rows, run, [&](const Share& share, const auto& values, const auto& put) {
    float greatest = math::lowest<float>;
    share.for_each_value(values, [&](float x) { greatest = fmaxf(greatest, x); });
    greatest =
        combine_team(greatest, rows.team, math::lowest<float>, [](float a, float b) { return fmaxf(a, b); });

    // The greatest terms are counted apart, so that the logarithm keeps the digits of the small ones.
    float rest = 0;
    float ones = 0;
    share.for_each_value(
        values, [&](float x) { x - greatest == 0 && logarithm ? ++ones : rest += exp(x - greatest); });
    rest = sum_team(rest, rows.team);
    const float factor = logarithm ? log1p(rest + (sum_team(ones, rows.team) - 1)) : 1 / rest;

    Screen screen;
    share.for_each_place([&](const auto& place) {
      Floats pack = values[place];
#pragma unroll
      for (float& x : pack.values) x = logarithm ? x - greatest - factor : exp(x - greatest) * factor;
      put(screen.narrow<Output>(pack), place);
    });
    screen.report(run);
  });
}

template <class Input, class Output, class Share, bool center>
void normalize(const RowArguments& arguments, const Run& run) {
  const RowArguments rows = arguments;
  const Norm<Share> norm(rows, Share(rows.columns, rows.team), run);
  for_each_row<Input, Output, Share>(rows, run, [&](const Share& share, const auto& values, const auto& put) {
    norm.template apply<Output>(share, values, center, run, put);
  });
}

}  // namespace supple::cuda

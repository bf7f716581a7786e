// The kernels that scale each row by a statistic of it.

#include <string>

#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "math/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/rows.cpp"
#include <hwy/foreach_target.h>

#include "cpu/fold-inl.hpp"
#include "cpu/formulas-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

/// A row as whole vectors and a last one of 1 to `lanes` elements. That one stays in a register from pass to
/// pass, since a load must wait for a masked store.
struct Row {
  HWY_INLINE explicit Row(int64_t columns) : body((columns - 1) & -lanes), rest(columns - body) {}

  template <class Term>
  HWY_INLINE Floats sum(Floats last, const Term& term) const {
    return fold_lanes(formula::Add(), fold<lanes>(formula::Add(), last, body, term));
  }

  HWY_INLINE Floats load_last(const float* row) const { return load_first(row + body, rest); }

  HWY_INLINE void store_last(Floats x, float* row) const {
    rest == lanes ? store(x, row + body) : store_first(x, row + body, rest);
  }

  /// The passes over a row that is already in the cache would otherwise leave the memory idle.
  HWY_INLINE void prefetch_next(const float* place) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): past the last row, this is no valid pointer.
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) +
                                                     (body + rest) * sizeof(float)));
  }

  int64_t body;
  int64_t rest;
};

/// May pass over a NaN, which then reaches the result through the sum.
struct Larger {
  HWY_INLINE Floats operator()(Floats x, Floats y) const { return hn::Max(x, y); }
};

template <bool logarithm>
HWY_INLINE void softmax_row(const Row row, const float* input, float* output) {
  Floats last = load_first(input + row.body, row.rest, broadcast(-INFINITY));
  const Floats peak = fold_lanes(
      Larger(), fold<lanes>(Larger(), last, row.body, [=](int64_t i) HWY_ATTR { return load(input + i); }));
  last = last - peak;
  const Floats last_weight = exp_nonpositive(last);
  const Floats sum = row.sum(last_weight, [=](int64_t i) HWY_ATTR {
    row.prefetch_next(input + i);
    const Floats weight = exp_nonpositive(load(input + i) - peak);
    if constexpr (!logarithm) store(weight, output + i);
    return weight;
  });
  if constexpr (logarithm) {
    // A sum just above 1 has lost the small weights, which are all of the peak's own log-probability.
    Floats shift = log(sum);
    if (hn::GetLane(sum) < 1.001F) {
      const auto lesser = [](Floats x)
                              HWY_ATTR { return hn::IfThenElseZero(x < broadcast(0), exp_nonpositive(x)); };
      const Floats rest =
          row.sum(lesser(last), [=](int64_t i) HWY_ATTR { return lesser(load(input + i) - peak); });
      shift = rest * polynomial(rest, 1.0F, -0.5F, 1.0F / 3);
    }
    for (int64_t i = 0; i < row.body; i += lanes) store(load(input + i) - peak - shift, output + i);
    row.store_last(last - shift, output);
  } else {
    if (row.body == 0) return row.store_last(last_weight / sum, output);
    const Floats factor = broadcast(1) / sum;
    for (int64_t i = 0; i < row.body; i += lanes) store(load(output + i) * factor, output + i);
    row.store_last(last_weight * factor, output);
  }
}

}  // namespace

HWY_FLATTEN void softmax_rows(const math::Softmax& softmax, const Stream& stream, int64_t begin,
                              int64_t end) {
  const int64_t columns = softmax.columns;
  const auto* input = stream.resolve<const float>(softmax.input);
  auto* output = stream.resolve<float>(softmax.output);
  for (int64_t start = begin * columns; start < end * columns; start += columns) {
    if (softmax.logarithm) {
      softmax_row<true>(Row(columns), input + start, output + start);
    } else {
      softmax_row<false>(Row(columns), input + start, output + start);
    }
  }
}

HWY_FLATTEN void normalize_rows(const math::Normalize& normalize, const Stream& stream, int64_t begin,
                                int64_t end) {
  const int64_t columns = normalize.columns;
  const Row row(columns);
  const Floats count = broadcast(static_cast<float>(columns));
  const auto* scale = stream.resolve<const float>(normalize.scale);
  const auto* bias = stream.resolve<const float>(normalize.bias);
  for (int64_t start = begin * columns; start < end * columns; start += columns) {
    const float* input = stream.resolve<const float>(normalize.input) + start;
    float* output = stream.resolve<float>(normalize.output) + start;
    Floats last = row.load_last(input);
    const Floats mean = normalize.center
                            ? row.sum(last, [=](int64_t i) HWY_ATTR { return load(input + i); }) / count
                            : broadcast(0);
    last = hn::IfThenElseZero(first_lanes(row.rest), last - mean);
    const Floats squares = row.sum(last * last, [=](int64_t i) HWY_ATTR {
      row.prefetch_next(input + i);
      const Floats deviation = load(input + i) - mean;
      return deviation * deviation;
    });
    const Floats factor = broadcast(1) / sqrt(squares / count + broadcast(normalize.epsilon));
    const auto finish = [=](Floats deviation, const auto& read) HWY_ATTR {
      return hn::MulAdd(deviation * factor, scale != nullptr ? read(scale) : broadcast(1),
                        bias != nullptr ? read(bias) : broadcast(-0.0F));
    };
    for (int64_t i = 0; i < row.body; i += lanes) {
      store(finish(load(input + i) - mean, [=](const float* values) HWY_ATTR { return load(values + i); }),
            output + i);
    }
    row.store_last(finish(last, [=](const float* values) HWY_ATTR { return row.load_last(values); }), output);
  }
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {
namespace {

HWY_EXPORT(softmax_rows);
HWY_EXPORT(normalize_rows);

template <class Work>
struct RowKernel {
  using Parameters = Work;

  struct Args {
    Work work;
    void (*compute)(const Work& work, const Stream& stream, int64_t begin, int64_t end);
    double nanoseconds;
  };

  static void launch(const Args& args, Stream& stream) {
    parallel_for(stream.pool(), args.work.rows, args.nanoseconds,
                 [&](int64_t begin, int64_t end) { args.compute(args.work, stream, begin, end); });
  }

 protected:
  static double estimate(const Work& work, double per_element) {
    return static_cast<double>(work.rows) * (10 + per_element * static_cast<double>(work.columns));
  }
};

struct Softmax : RowKernel<math::Softmax> {
  static Args bind(const Parameters& softmax, runtime::Binder& /*binder*/) {
    return {softmax, SUPPLE_DISPATCH(softmax_rows), estimate(softmax, 0.2)};
  }

  static std::string describe(const Args& args) {
    return fmt::format("rows={} columns={} logarithm={}", args.work.rows, args.work.columns,
                       args.work.logarithm);
  }
};

struct Normalize : RowKernel<math::Normalize> {
  static Args bind(const Parameters& normalize, runtime::Binder& /*binder*/) {
    return {normalize, SUPPLE_DISPATCH(normalize_rows), estimate(normalize, 0.1)};
  }

  static std::string describe(const Args& args) {
    return fmt::format("rows={} columns={} center={}", args.work.rows, args.work.columns, args.work.center);
  }
};

}  // namespace

void add_row_kernels(runtime::KernelRegistry& registry, Device& device) {
  registry.add<Softmax>(device);
  registry.add<Normalize>(device);
}

}  // namespace supple::cpu
#endif

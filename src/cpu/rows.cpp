// The kernels that scale each row by a statistic of it.

#include <string>

#include "cpu/conversion.hpp"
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

HWY_FLATTEN void softmax_rows(const math::Softmax& softmax, const Stream& /*stream*/, const float* input,
                              float* output, int64_t rows) {
  const int64_t columns = softmax.columns;
  for (int64_t start = 0; start < rows * columns; start += columns) {
    if (softmax.logarithm) {
      softmax_row<true>(Row(columns), input + start, output + start);
    } else {
      softmax_row<false>(Row(columns), input + start, output + start);
    }
  }
}

HWY_FLATTEN void normalize_rows(const math::Normalize& normalize, const Stream& stream, const float* input,
                                float* output, int64_t rows) {
  const int64_t columns = normalize.columns;
  const Row row(columns);
  const Floats count = broadcast(static_cast<float>(columns));
  const auto* scale = stream.resolve<const float>(normalize.scale);
  const auto* bias = stream.resolve<const float>(normalize.bias);
  for (; rows > 0; --rows, input += columns, output += columns) {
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
class RowKernel {
 public:
  using Parameters = Work;
  /// `output` may be `input`.
  using Compute = void (*)(const Work& work, const Stream& stream, const float* input, float* output,
                           int64_t rows);

  struct Args {
    Work work;
    Compute compute;
    double nanoseconds;
    // Rows of 16-bit floats go through each thread's own scratch, a few at a time.
    Conversion widen;
    Conversion narrow;
    int64_t rows_at_once = 0;
    int64_t scratch_bytes = 0;
    math::Address scratch;
  };

  RowKernel(const Work& /*work*/, Device& device) : threads_(device.pool().size()) {}

  static void launch(const Args& args, Stream& stream) {
    const Work& work = args.work;
    parallel_for(stream.pool(), work.rows, args.nanoseconds, [&](int64_t begin, int64_t end, int thread) {
      auto* scratch = stream.resolve<float>(args.scratch + thread * args.scratch_bytes);
      for (int64_t row = begin; row < end; row += args.rows_at_once) {
        const int64_t rows = std::min(args.rows_at_once, end - row);
        const auto* input = stream.resolve<const float>(work.input.element(row * work.columns));
        auto* output = stream.resolve<float>(work.output.element(row * work.columns));
        if (args.widen) args.widen(input, scratch, rows * work.columns);
        args.compute(work, stream, args.widen ? scratch : input, args.narrow ? scratch : output, rows);
        if (args.narrow) args.narrow(scratch, output, rows * work.columns);
      }
    });
  }

 protected:
  Args plan(const Work& work, Compute compute, double nanoseconds_per_element,
            runtime::Binder& binder) const {
    Args args{
        work,
        compute,
        static_cast<double>(work.rows) * (10 + nanoseconds_per_element * static_cast<double>(work.columns)),
        {work.input.type, DataType::float32},
        {DataType::float32, work.output.type},
        work.rows};
    if (!args.widen && !args.narrow) return args;
    constexpr int64_t floats_at_once = 2048;
    args.rows_at_once = divide_up(floats_at_once, work.columns);
    args.scratch_bytes =
        divide_up(args.rows_at_once * work.columns * int64_t{sizeof(float)}, memory_alignment) *
        memory_alignment;
    args.scratch = binder.scratch(threads_ * args.scratch_bytes);
    return args;
  }

 private:
  int threads_;
};

struct Softmax : RowKernel<math::Softmax> {
  using RowKernel::RowKernel;

  Args bind(const Parameters& softmax, runtime::Binder& binder) const {
    return plan(softmax, SUPPLE_DISPATCH(softmax_rows), 0.2, binder);
  }

  static std::string describe(const Args& args) {
    return fmt::format("rows={} columns={} logarithm={}", args.work.rows, args.work.columns,
                       args.work.logarithm);
  }
};

struct Normalize : RowKernel<math::Normalize> {
  using RowKernel::RowKernel;

  Args bind(const Parameters& normalize, runtime::Binder& binder) const {
    return plan(normalize, SUPPLE_DISPATCH(normalize_rows), 0.1, binder);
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

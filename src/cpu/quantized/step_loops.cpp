#include "cpu/quantized/step_loops.hpp"

#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/quantized/step_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/matrix/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace supple::cpu::HWY_NAMESPACE {
namespace {

using Ints = hn::Vec<IntTag>;
using ByteTag = hn::Rebind<std::uint8_t, IntTag>;

/// Rounds quotients to steps, between two limits.
class Rounder {
 public:
  HWY_INLINE explicit Rounder(const Requantization::Rounding& how)
      : low_(broadcast(how.low - how.zero_point)),
        high_(broadcast(how.high - how.zero_point)),
        offset_(hn::Set(IntTag(), static_cast<int>(how.zero_point) - std::bit_cast<int>(rounding_shift))) {}

  /// Without the zero point.
  HWY_INLINE Floats round(Floats x) const { return shifted(x) - broadcast(rounding_shift); }

  HWY_INLINE void store(Floats x, std::uint8_t* target, int64_t count) const {
    const auto steps =
        hn::BitCast(hn::RebindToUnsigned<IntTag>(), hn::BitCast(IntTag(), shifted(x)) + offset_);
    store_some(ByteTag(), hn::TruncateTo(ByteTag(), steps), target, count);
  }

 private:
  /// With its operands in this order, Max gives the limit for a NaN.
  HWY_INLINE Floats shifted(Floats x) const {
    return hn::Min(hn::Max(x, low_), high_) + broadcast(rounding_shift);
  }

  Floats low_;
  Floats high_;
  Ints offset_;
};

/// Calls `visit(start, count)` for the vectors of a row, of which all but the last have a constant count.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t size, const Visit& visit) {
  int64_t start = 0;
  for (; start + lanes <= size; start += lanes) visit(start, lanes);
  if (start < size) visit(start, bounded(size - start));
}

HWY_FLATTEN void find_extremes(const float* x, int64_t count, Extremes& so_far) {
  // As bits, the negative floats are ordered as unsigned integers are, and the positive ones as signed
  // integers. A NaN lies beyond the infinity of its sign.
  const hn::RebindToUnsigned<IntTag> unsigned_tag;
  auto low = hn::Set(unsigned_tag, std::bit_cast<std::uint32_t>(so_far.low) | 1U << 31);
  Ints high = hn::Set(IntTag(), std::bit_cast<std::int32_t>(so_far.high));
  for_each_vector(count, [&](int64_t start, int64_t size) HWY_ATTR {
    const Floats values = load_first(x + start, size);
    low = hn::Max(low, hn::BitCast(unsigned_tag, values));
    high = hn::Max(high, hn::BitCast(IntTag(), values));
  });
  so_far = {std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(unsigned_tag, low))),
            std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(IntTag(), high)))};
}

HWY_FLATTEN void quantize(const float* x, int64_t count, Requantization::Rounding how, std::uint8_t* steps) {
  const Rounder rounder(how);
  for_each_vector(count, [&](int64_t start, int64_t size) HWY_ATTR {
    rounder.store(load_first(x + start, size) / broadcast(how.scale), steps + start, size);
  });
}

HWY_FLATTEN std::uint32_t add_up(const std::uint8_t* steps, int64_t count) {
  const hn::ScalableTag<std::uint8_t> bytes;
  const hn::ScalableTag<std::uint64_t> totals;
  auto total = hn::Zero(totals);
  int64_t start = 0;
  for (; start + 4 * lanes <= count; start += 4 * lanes)
    total += hn::SumsOf8(hn::LoadU(bytes, steps + start));
  auto sum = static_cast<std::uint32_t>(hn::GetLane(hn::SumOfLanes(totals, total)));
  for (; start < count; ++start) sum += steps[start];
  return sum;
}

HWY_FLATTEN void correct(const SumBlock& shared_block, const std::int32_t* row_totals,
                         const std::int32_t* zero_points) {
  const SumBlock block = shared_block;
  for_each_vector(block.columns, [&](int64_t column, int64_t count) HWY_ATTR {
    const Ints zeros = load_some(IntTag(), zero_points + column, count);
    for (int64_t row = 0; row < block.rows; ++row) {
      std::int32_t* sums = block.sums + row * max_panel_columns + column;
      hn::Store(hn::Load(IntTag(), sums) - zeros * hn::Set(IntTag(), row_totals[row]), IntTag(), sums);
    }
  });
}

/// Calls `visit(results / divisor, row, column, count)` for each vector of the block.
template <class Visit>
HWY_INLINE void for_each_result(const SumBlock& shared_block, float divisor, const Visit& visit) {
  const SumBlock block = shared_block;
  const auto sweep = [&]<int vectors>(int64_t first, int64_t count) HWY_ATTR {
    Floats scales[vectors];
    Floats bias[vectors];
    SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
      scales[v] = load_first(block.scales + first + v * lanes, count) * broadcast(block.factor);
      bias[v] = block.bias != nullptr ? load_first(block.bias + first + v * lanes, count) : broadcast(-0.0F);
      if (divisor == 1) continue;
      scales[v] /= broadcast(divisor);
      bias[v] /= broadcast(divisor);
    }
    for (int64_t row = 0; row < block.rows; ++row) {
      SUPPLE_UNROLLED for (int v = 0; v < vectors; ++v) {
        const Ints sums = hn::Load(IntTag(), block.sums + row * max_panel_columns + first + v * lanes);
        visit(hn::MulAdd(hn::ConvertTo(FloatTag(), sums), scales[v], bias[v]), row, first + v * lanes, count);
      }
    }
  };
  if (block.columns == panel_vectors * lanes) return sweep.template operator()<panel_vectors>(0, lanes);
  for_each_vector(block.columns,
                  [&](int64_t first, int64_t count) HWY_ATTR { sweep.template operator()<1>(first, count); });
}

HWY_FLATTEN void to_floats(const SumBlock& block, Rows<float> target) {
  for_each_result(block, 1, [=](Floats x, int64_t row, int64_t column, int64_t count) HWY_ATTR {
    store_first(x, target.data + row * target.stride + column, count);
  });
}

/// Calls `store(quotients, index, count)` with what the last rounding is to take.
template <class Store>
HWY_INLINE void for_each_quotient(const SumBlock& block, const Requantization& how,
                                  Rows<const std::uint8_t> addend, int64_t stride, const Store& store) {
  if (!how.sum) {
    return for_each_result(block, how.rounding.scale,
                           [&](Floats x, int64_t row, int64_t column, int64_t count)
                               HWY_ATTR { store(x, row * stride + column, count); });
  }
  const Rounder first(how.rounding);
  const float own_scale = how.sum->own.scale / how.sum->rounding.scale;
  const float addend_scale = how.sum->addend.scale / how.sum->rounding.scale;
  const float offset = (how.rounding.zero_point - how.sum->own.zero_point) * own_scale -
                       how.sum->addend.zero_point * addend_scale;
  for_each_result(
      block, how.rounding.scale, [&](Floats x, int64_t row, int64_t column, int64_t count) HWY_ATTR {
        const Ints steps =
            hn::PromoteTo(IntTag(), load_some(ByteTag(), addend.data + row * addend.stride + column, count));
        const Floats other =
            hn::MulAdd(hn::ConvertTo(FloatTag(), steps), broadcast(addend_scale), broadcast(offset));
        store(hn::MulAdd(first.round(x), broadcast(own_scale), other), row * stride + column, count);
      });
}

HWY_FLATTEN void requantize(const SumBlock& block, const Requantization& how, Rows<const std::uint8_t> addend,
                            void* target, int64_t stride) {
  const Requantization::Rounding& rounding = how.sum ? how.sum->rounding : how.rounding;
  const Rounder last(rounding);
  if (!how.floats) {
    return for_each_quotient(block, how, addend, stride,
                             [&](Floats x, int64_t index, int64_t count) HWY_ATTR {
                               last.store(x, static_cast<std::uint8_t*>(target) + index, count);
                             });
  }
  const Floats offset = broadcast(rounding.zero_point - how.floats->zero_point);
  const Floats scale = broadcast(how.floats->scale);
  for_each_quotient(block, how, addend, stride, [&](Floats x, int64_t index, int64_t count) HWY_ATTR {
    store_first((last.round(x) + offset) * scale, static_cast<float*>(target) + index, count);
  });
}

}  // namespace

const StepLoops& step_loops() {
  static constexpr StepLoops loops{find_extremes, quantize, add_up, correct, to_floats, requantize};
  return loops;
}

}  // namespace supple::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace supple::cpu {

HWY_EXPORT(step_loops);

const StepLoops& StepLoops::chosen() { return SUPPLE_DISPATCH(step_loops)(); }

}  // namespace supple::cpu
#endif

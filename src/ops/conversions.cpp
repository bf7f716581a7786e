#include "ops/conversions.hpp"

#include <cmath>

#include <supple/half.hpp>

#include "ops/text/text.hpp"

namespace supple::ops {
namespace {

using namespace ir;

/// The cast itself rounds down, so the other modes first move `x` on to the next power of two.
Value to_exponent(Value x, Rounding rounding) {
  constexpr DataType type = DataType::float8_e8m0fnu;
  x = apply(Formula::Abs, x);
  const Value inside = clip(x, least_of(type), largest_of(type));
  Value rounded = cast(cast(inside, type), x.type());
  if (rounding.mode == Rounding::Mode::up) rounded = where(is_less(rounded, inside), rounded * 2, rounded);
  if (rounding.mode == Rounding::Mode::nearest)
    rounded = where(is_at_most(rounded * 1.5, inside), rounded * 2, rounded);
  return cast(rounding.saturate ? rounded : where(is_equal(x, inside), rounded, std::nan("")), type);
}

}  // namespace

Value convert(Value x, DataType type, Rounding rounding) {
  if ((x.type() == DataType::string) != (type == DataType::string)) x = convert_text(x, type);
  if (is_narrow_integer(type) && (is_float(x.type()) || is_narrow_float(x.type()))) {
    // ONNX leaves open what a float out of range becomes. Its reference gives 0.
    const Value whole = cast(x, DataType::int32);
    x = where(is_equal(clip(whole, least_of(type), largest_of(type)), whole), whole, 0);
  }
  if (x.type() == type || !is_narrow_float(type)) return cast(x, type);
  x = cast(x, size_of(x.type()) < 4 || x.type() == DataType::float32 ? DataType::float32 : DataType::float64);
  if (type == DataType::float8_e8m0fnu) return to_exponent(x, rounding);
  const bool may_overflow = info_of(type).bits == 8;
  return cast(may_overflow && rounding.saturate ? clip(x, least_of(type), largest_of(type)) : x, type);
}

}  // namespace supple::ops

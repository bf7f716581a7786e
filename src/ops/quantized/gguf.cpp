// DequantizePacked: the block formats of GGUF files.

#include <algorithm>
#include <array>
#include <cmath>

#include <supple/half.hpp>

#include "ops/quantized/steps.hpp"

namespace supple::ops {
namespace {

using namespace ir;

// Each value here is a matrix with a row for each block.

Value real(Value x) { return cast(x, DataType::float32); }
Value low_bits(Value x, int count) { return ir::apply(Formula::And, x, (1 << count) - 1); }
Value shifted_down(Value x, int count) { return ir::apply(Formula::ShiftRight, x, count); }

template <class T>
Value look_up(std::span<const T> table, Value codes) {
  return take(constant(codes.module(), {data_type_of<T>, {std::ssize(table)}, const_cast<T*>(table.data())}),
              codes, 0);
}

Value look_up(int count, float (*entry)(int code), Value codes) {
  std::vector<float> table(count);
  for (int code = 0; code < count; ++code) table[code] = entry(code);
  return look_up<float>(table, codes);
}

/// Repeats each of the `factors` for its equal share of the `columns`.
Value over(Value factors, Dim columns) { return repeat_each(factors, 1, columns / factors.size(1)); }
Value times(Value factors, Value steps) { return over(factors, steps.size(1)) * real(steps); }

class Blocks {
 public:
  explicit Blocks(Value rows) : rows_(rows) {}

  Value bytes(int first, int count) const { return widen(slice(rows_, 1, first, count)); }
  Value signed_bytes(int first, int count) const {
    return cast(slice(rows_, 1, first, count), DataType::int8);
  }

  /// Each `group` of bytes gives the lowest `bits` of all its bytes, then their next `bits`, and so on.
  Value fields(int first, int count, int bits, int group) const {
    const Value groups = reshape(slice(rows_, 1, first, count), {rows_.size(0), count / group, group, 1});
    return widen(flatten_from(transpose_matrices(unpack_fields(groups, bits)), 1));
  }

  Value half(int first) const {
    const auto entry = [](int bits) { return supple::widen(Float16{static_cast<std::uint16_t>(bits)}); };
    return look_up(1 << 16, entry, word(first));
  }

  Value single(int first) const {
    const Value top = shifted_down(word(first + 2), 7);  // The sign and the exponent.
    const Value fraction = word(first) + low_bits(word(first + 2), 7) * 65536;
    const auto unit = [](int code) {
      const int exponent = code & 255;
      return std::copysign(exponent == 255 ? INFINITY : std::ldexp(1.0F, std::max(exponent, 1) - 150),
                           code > 255 ? -1.0F : 1.0F);
    };
    const Value exponent = low_bits(top, 8);
    const Value value =
        real(where(is_equal(exponent, 0), fraction, fraction + (1 << 23))) * look_up(512, unit, top);
    return where(is_equal(exponent, 255) & is_less(0, fraction), NAN, value);
  }

  /// The base-3 digits of bytes that hold them as a fraction, the most significant of all bytes first.
  Value digits(int first, int count, int each) const {
    Values places;
    for (int place = 0, power = 1; place < each; ++place, power *= 3) {
      places.push_back(shifted_down(low_bits(bytes(first, count) * power, 8) * 3, 8));
    }
    return concat(std::move(places), 1);
  }

 private:
  Value word(int first) const { return bytes(first, 1) + bytes(first + 1, 1) * 256; }

  Value rows_;
};

Value nonlinear_steps(Value codes) {
  constexpr std::array<float, 16> steps{-127, -104, -83, -65, -49, -35, -22, -10,
                                        1,    13,   25,  38,  53,  69,  89,  113};
  return look_up<float>(steps, codes);
}

/// Twice the 4-bit floats, so their scales are halved.
Value float4_steps(Value codes) {
  constexpr std::array<float, 16> steps{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return look_up<float>(steps, codes);
}

Value five_bits(const Blocks& b, int first) {
  return b.fields(first + 4, 16, 4, 16) + b.fields(first, 4, 1, 1) * 16;
}

/// Eight parts, each with a scale and a minimum of 6 bits.
Value with_six_bit_factors(const Blocks& b, Value steps) {
  const auto factors = [&](int first, Value low) {
    return concat({low_bits(b.bytes(first, 4), 6), low + shifted_down(b.bytes(first, 4), 6) * 16}, 1);
  };
  return times(times(b.half(0), factors(4, low_bits(b.bytes(12, 4), 4))), steps) -
         over(times(b.half(2), factors(8, shifted_down(b.bytes(12, 4), 4))), steps.size(1));
}

Value decode_q2_k(const Blocks& b) {
  return times(times(b.half(80), low_bits(b.bytes(0, 16), 4)), b.fields(16, 64, 2, 32)) -
         over(times(b.half(82), shifted_down(b.bytes(0, 16), 4)), 256);
}

Value decode_q3_k(const Blocks& b) {
  return times(times(b.half(108), b.fields(96, 8, 4, 8) + b.fields(104, 4, 2, 4) * 16 - 32),
               b.fields(32, 64, 2, 32) + b.fields(0, 32, 1, 32) * 4 - 4);
}

Value decode_q6_k(const Blocks& b) {
  return times(times(b.half(208), b.signed_bytes(192, 16)),
               b.fields(0, 128, 4, 64) + b.fields(128, 64, 2, 32) * 16 - 32);
}

Value decode_iq4_xs(const Blocks& b) {
  return times(times(b.half(0), b.fields(4, 4, 4, 1) + b.fields(2, 2, 2, 1) * 16 - 32),
               nonlinear_steps(b.fields(8, 128, 4, 16)));
}

Value decode_tq1_0(const Blocks& b) {
  return times(b.half(52), concat({b.digits(0, 32, 5), b.digits(32, 16, 5), b.digits(48, 4, 4)}, 1) - 1);
}

Value decode_mxfp4(const Blocks& b) {
  const auto scale = [](int code) { return std::ldexp(1.0F, code - 128); };
  return times(look_up(256, scale, b.bytes(0, 1)), float4_steps(b.fields(1, 16, 4, 16)));
}

Value decode_nvfp4(const Blocks& b) {
  const auto scale = [](int code) {
    const int exponent = code >> 3 & 15;
    const auto significand = static_cast<float>((code & 7) + (exponent == 0 ? 0 : 8));
    return code == 127 ? 0 : std::ldexp(significand, std::max(exponent, 1) - 11);
  };
  return times(look_up(256, scale, b.bytes(0, 4)), float4_steps(b.fields(4, 32, 4, 8)));
}

struct Format {
  std::string_view name;
  int elements;  ///< Of a block.
  int bytes;
  Value (*decode)(const Blocks& b);
};

using B = const Blocks&;

constexpr Format formats[] = {
    {"gguf:q1_0", 128, 18, [](B b) { return times(b.half(0), b.fields(2, 16, 1, 1) * 2 - 1); }},
    {"gguf:q2_0", 64, 18, [](B b) { return times(b.half(0), b.fields(2, 16, 2, 1) - 1); }},
    {"gguf:q4_0", 32, 18, [](B b) { return times(b.half(0), b.fields(2, 16, 4, 16) - 8); }},
    {"gguf:q4_1", 32, 20, [](B b) { return times(b.half(0), b.fields(4, 16, 4, 16)) + b.half(2); }},
    {"gguf:q5_0", 32, 22, [](B b) { return times(b.half(0), five_bits(b, 2) - 16); }},
    {"gguf:q5_1", 32, 24, [](B b) { return times(b.half(0), five_bits(b, 4)) + b.half(2); }},
    {"gguf:q8_0", 32, 34, [](B b) { return times(b.half(0), b.signed_bytes(2, 32)); }},
    {"gguf:q8_1", 32, 36, [](B b) { return times(b.half(0), b.signed_bytes(4, 32)); }},
    {"gguf:q2_k", 256, 84, decode_q2_k},
    {"gguf:q3_k", 256, 110, decode_q3_k},
    {"gguf:q4_k", 256, 144, [](B b) { return with_six_bit_factors(b, b.fields(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176,
     [](B b) { return with_six_bit_factors(b, b.fields(48, 128, 4, 32) + b.fields(16, 32, 1, 32) * 16); }},
    {"gguf:q6_k", 256, 210, decode_q6_k},
    {"gguf:q8_k", 256, 292, [](B b) { return times(b.single(0), b.signed_bytes(4, 256)); }},
    {"gguf:iq4_nl", 32, 18, [](B b) { return times(b.half(0), nonlinear_steps(b.fields(2, 16, 4, 16))); }},
    {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
    {"gguf:tq1_0", 256, 54, decode_tq1_0},
    {"gguf:tq2_0", 256, 66, [](B b) { return times(b.half(64), b.fields(0, 64, 2, 32) - 1); }},
    {"gguf:mxfp4", 32, 17, decode_mxfp4},
    {"gguf:nvfp4", 64, 36, decode_nvfp4},
};

Expansion dequantize_packed_operator(Attributes& attributes) {
  const auto name = attributes.get<std::string>("format");
  const Format* format = std::ranges::find(formats, name, &Format::name);
  require<UnsupportedError>(format != std::end(formats), "the format {} is not supported", quote(name));
  const auto sizes = attributes.get<std::vector<int64_t>>("shape");
  require<ModelError>(!sizes.empty() && std::ranges::min(sizes) >= 0 && sizes.back() % format->elements == 0,
                      "the shape {} does not end in whole blocks of {}", to_string(sizes), format->elements);
  const DataType type = attributes.type("output_dtype").value_or(DataType::float32);
  require<ModelError>(is_float(type), "cannot dequantize to {}", type);
  return [=](const Call& call) -> Values {
    require_type(call[0], DataType::uint8, "x");
    const Shape shape(sizes.begin(), sizes.end());
    const Dim count = product(shape) / format->elements;
    const Value rows = reshape(with_shape(call[0], {count * format->bytes}, "x"), {count, format->bytes});
    return {cast(reshape(format->decode(Blocks(rows)), shape), type)};
  };
}

}  // namespace

void add_gguf_operators(Registry& ops) {
  ops.add("DequantizePacked", {.since = 29}, dequantize_packed_operator);
}

}  // namespace supple::ops

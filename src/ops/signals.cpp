// Fourier transforms, as matrix products. A short one is a single product, and a long one splits into short
// ones. The tables of a fixed length are constants, which the passes fold.

#include <numbers>

#include "ops/slicing.hpp"

namespace supple::ops {
namespace {

using namespace ir;

// Up to here a product beats the transposes of a split, and speech's usual frames need none.
constexpr int64_t longest_product = 512;
// A length that is not fixed has its table computed in each run, at a cosine for each entry.
constexpr int64_t longest_varying_product = 32;

/// Transforms of `[rows, parts, length]`, where the parts are the real one and perhaps the imaginary one.
/// Each gives `[rows, 2, bins]`, and none divides by the length.
class Fourier {
 public:
  Fourier(Module& module, DataType type, bool inverse) : module_(module), type_(type), inverse_(inverse) {}

  /// The first `bins` frequencies.
  Value operator()(Value x, Dim bins) const {
    const Dim length = x.size(2);
    const auto fixed = length.constant();
    // Lengths that are not fixed share one variant up to each power of two.
    const int64_t bound = int64_t{1} << module_.specialize(ceil_log2(max(length, longest_varying_product)));
    if (bound <= (fixed ? longest_product : longest_varying_product)) return by_product(x, bins);
    const int64_t factor = fixed ? middle_factor(*fixed) : 1;
    return slice(factor > 1 ? by_factors(x, factor) : by_convolution(x, 2 * bound), 2, 0, bins);
  }

 private:
  /// The greatest divisor that is not above the root.
  static int64_t middle_factor(int64_t length) {
    int64_t best = 1;
    for (int64_t factor = 2; factor * factor <= length; ++factor) best = length % factor == 0 ? factor : best;
    return best;
  }

  /// The cosine of `steps / period` of a turn in the transform's direction, plus `quarters` of a turn.
  /// Whole turns are dropped in integers, so that long transforms lose no digits to them.
  Value cosine(Value steps, Dim period, Value quarters) const {
    const Value phase =
        ir::apply(Formula::Mod, steps * (inverse_ ? 4 : -4) + quarters * number(module_, period),
                  number(module_, 4 * period));
    const Value angle = cast(phase, DataType::float64) / number(module_, period, DataType::float64);
    return cast(apply(Formula::Cos, angle * (std::numbers::pi / 2)), type_);
  }

  /// The roots of unity that `steps` counts out, with their two parts along its last axis but one.
  Value roots(Value steps, Dim period) const {
    return cosine(steps, period, -positions(module_, 2, steps.rank() - 2, steps.rank()));
  }

  /// The product of complex numbers whose parts lie along the last axis but one. `x` may be real.
  Value multiply(Value x, Value y) const {
    const auto part = [](Value z, int index) { return slice(z, z.rank() - 2, index, 1); };
    if (x.size(-2) == 1) return x * y;
    const Value turned = concat({-part(y, 1), part(y, 0)}, y.rank() - 2);
    return part(x, 0) * y + part(x, 1) * turned;
  }

  Value by_product(Value x, Dim bins) const {
    const Value steps = positions(module_, x.size(2), 1, 4) * positions(module_, bins, 3, 4);
    const Value quarters = positions(module_, x.size(1), 0, 4) - positions(module_, 2, 2, 4);
    const Value table = reshape(cosine(steps, x.size(2), quarters), {x.size(1) * x.size(2), 2 * bins});
    return reshape(matmul(flatten_from(x, 1), table), {x.size(0), 2, bins});
  }

  /// Cooley and Tukey's split: as a matrix of `height` rows, the signal is transformed down and then across.
  Value by_factors(Value x, Dim height) const {
    const Dim length = x.size(2);
    const Dim width = length / height;
    const auto transform_each = [&](Value lines) {
      return split_axis((*this)(merge_axes(lines, 0), lines.size(3)), 0, lines.size(0), lines.size(1));
    };
    const Value columns = transform_each(move_axis(split_axis(x, 2, height, width), 3, 1));
    const Value steps = positions(module_, width, 0, 3) * positions(module_, height, 2, 3);
    const Value rows = transform_each(transpose(multiply(columns, roots(steps, length)), {0, 3, 2, 1}));
    return merge_axes(move_axis(rows, 1, 3), 2);
  }

  /// Bluestein's way for any length: a convolution with a chirp, over a power of two `span`.
  Value by_convolution(Value x, int64_t span) const {
    const Dim length = x.size(2);
    const Value place = positions(module_, span, 2, 3);
    const Value distance = ir::apply(Formula::Min, place, number(module_, span) - place);
    const Value squares = ir::apply(Formula::Mod, distance * distance, number(module_, 2 * length));
    const Value chirp = roots(slice(squares, 2, 0, length), 2 * length);
    const Value signal = (*this)(pad(multiply(x, chirp), 2, 0, span - length), span);
    const Value filter = (*this)(roots(-squares, 2 * length) / static_cast<double>(span), span);
    return multiply(Fourier(module_, type_, !inverse_)(multiply(signal, filter), length), chirp);
  }

  Module& module_;
  DataType type_;
  bool inverse_;
};

/// `x`, whose last axis must hold one part or two, with that size fixed.
Value with_fixed_parts(Value x, const char* name) {
  const int64_t parts = x.module().specialize(x.size(-1));
  if (parts != 1 && parts != 2) {
    fail<ModelError>("the last size of {} is {}, but must be 1 (real) or 2 (complex)", name, parts);
  }
  return with_shape(x, with_size(x, x.rank() - 1, parts), name);
}

/// Transforms `[..., parts, length]` to `[..., bins, 2]`.
Value spectrum(Value x, bool inverse, Dim bins) {
  const Shape rows = sizes(x, 0, x.rank() - 2);
  const Fourier transform(x.module(), x.type(), inverse);
  const Value y = transform(reshape(x, {product(rows), x.size(-2), x.size(-1)}), bins);
  return transpose_matrices(reshape(y, join({rows, {2, bins}})));
}

/// The whole spectrum of a real signal, from its first half `[..., 2, length / 2 + 1]`.
Value mirrored(Value half, Dim length) {
  Module& module = half.module();
  const Value bin = iota(module, length);
  const Value source = ir::apply(Formula::Min, bin, number(module, length) - bin);
  const Value whole = take(half, source, half.rank() - 1);
  return where(is_less(source, bin) & is_equal(positions(module, 2, 0, 2), 1), -whole, whole);
}

Dim read_positive(Value x, const char* name) {
  const Dim value = read_list(as_scalar(x, name))[0];
  x.module().require(less(0, value), fmt::format("{} must be positive, not {{}}", name), {value});
  return value;
}

Expansion dft_operator(Attributes& attributes) {
  const bool inverse = attributes.flag("inverse");
  const bool onesided = attributes.flag("onesided");
  const bool is_old = attributes.opset() < 20;
  const int64_t usual_axis = is_old ? attributes.integer("axis", 1) : -2;
  require<ModelError>(!is_old || attributes.input_count() < 3, "axis is an attribute before opset 20");
  return [=](const Call& call) -> Values {
    Module& module = call.module;
    require_rank_at_least(call[0], 2, "input");
    const int last = call[0].rank() - 1;
    const int axis =
        call[2] ? read_axes(as_scalar(call[2], "axis"), last + 1)[0] : resolve_axis(usual_axis, last + 1);
    require<ModelError>(axis != last, "axis cannot be the last, which holds the parts of complex numbers");
    Value x = move_axis(with_fixed_parts(widen_floats(call[0]), "input"), axis, last);
    require<ModelError>(!onesided || x.size(-2) == (inverse ? 2 : 1), "with onesided=1, input must be {}",
                        inverse ? "complex" : "real");

    const bool gives_real = onesided && inverse;
    const Dim own_length = gives_real ? 2 * (x.size(last) - 1) : x.size(last);
    const Dim length = call[1] ? read_positive(call[1], "dft_length") : own_length;
    module.require(less(0, length), "input {} is too short to transform", {call[0].shape()});
    const Dim half = length / 2 + 1;
    if (call[1]) x = crop(x, last, 0, gives_real ? half : length);
    if (gives_real) x = mirrored(x, length);
    Value y = spectrum(x, inverse, onesided && !inverse ? half : length);
    if (gives_real) y = slice(y, last, 0, 1);
    if (inverse) y = y / number(module, length, y.type());
    return {cast(move_axis(y, last - 1, axis), call[0].type())};
  };
}

Expansion stft_operator(Attributes& attributes) {
  return [onesided = attributes.flag("onesided", true)](const Call& call) -> Values {
    Module& module = call.module;
    // PyTorch leaves out the last axis of a real signal.
    Value signal = widen_floats(call[0].rank() == 2 ? unsqueeze(call[0], 2) : call[0]);
    require_rank(signal, 3, "signal");
    signal = transpose_matrices(with_fixed_parts(signal, "signal"));
    const Value window = call[2];
    require_type(window, call[0].type(), "window");
    if (window) require_rank(window, 1, "window");
    const Dim step = read_positive(call[1], "frame_step");
    const Dim samples = signal.size(2);
    const Dim length = call[3] ? read_positive(call[3], "frame_length") : window ? window.size(0) : samples;
    module.require(both(less(0, length), less_equal(length, samples)),
                   "a frame of {} samples does not fit a signal of {}", {length, samples});

    const Value starts = positions(module, (samples - length) / step + 1, 0, 2) * number(module, step);
    Value frames = move_axis(take(signal, starts + iota(module, length), 2), 1, 2);
    if (window) frames = frames * with_shape(widen(window), {length}, "window");
    return {cast(spectrum(frames, false, onesided ? length / 2 + 1 : length), call[0].type())};
  };
}

Expansion mel_weight_matrix_operator(Attributes& attributes) {
  return [type = attributes.type("output_datatype").value_or(DataType::float32)](const Call& call) -> Values {
    Module& module = call.module;
    const auto real = [&](Dim value) { return number(module, value, DataType::float64); };
    const auto count_to = [&](Dim count) { return cast(iota(module, count), DataType::float64); };
    const Dim bands = read_sizes(as_scalar(call[0], "num_mel_bins"))[0];
    const Dim length = read_positive(call[1], "dft_length");
    const Dim rate = read_positive(call[2], "sample_rate");
    const Value lowest = cast(widen_floats(as_scalar(call[3], "lower_edge_hertz")), DataType::float64);
    const Value highest = cast(widen_floats(as_scalar(call[4], "upper_edge_hertz")), DataType::float64);
    const Value is_ordered = is_at_most(0, lowest) & is_at_most(lowest, highest) & is_less(highest, infinity);
    module.require(module.read_scalar(is_ordered), "the edges must be finite, with 0 <= lower <= upper");

    // Equal steps in mels are equal factors of 700 + hertz.
    const Value growth =
        ir::apply(Formula::Pow, (highest + 700) / (lowest + 700), count_to(bands + 2) / real(bands + 2));
    const Value hertz = lowest + (lowest + 700) * (growth - 1);
    const Value corners = apply(Formula::Floor, hertz * real(length + 1) / real(rate));
    const Value start = slice(corners, 0, 0, bands);
    const Value peak = slice(corners, 0, 1, bands);
    const Value end = slice(corners, 0, 2, bands);
    const Value bin = unsqueeze(count_to(length / 2 + 1), 1);
    const auto slope = [](Value rise, Value run) { return rise / ir::apply(Formula::Max, run, 1); };
    const Value side =
        where(is_less(bin, peak), slope(bin - start, peak - start), slope(end - bin, end - peak));
    return {cast(where(is_equal(bin, peak), 1, apply(Formula::Relu, side)), type)};
  };
}

}  // namespace

void add_signals(Registry& ops) {
  ops.add("DFT", {.since = 17, .optional = 2}, dft_operator);
  ops.add("STFT", {.since = 17, .inputs = 2, .optional = 2}, stft_operator);
  ops.add("MelWeightMatrix", {.since = 17, .inputs = 5}, mel_weight_matrix_operator);
}

}  // namespace supple::ops

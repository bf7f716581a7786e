// Operators that work on the bits in which elements are stored.

#include "ops/packing.hpp"

#include <bit>
#include <cstring>

#include "ops/host.hpp"
#include "ops/slicing.hpp"

namespace supple::ops {

using namespace ir;

namespace {

int64_t bits_of_word(DataType type) {
  require<ModelError>(type == DataType::uint8 || type == DataType::uint32,
                      "words must be uint8 or uint32, not {}", type);
  return 8 * size_of(type);
}

/// Along the last axis, cuts a stream of uint64 fields of `from` bits into `count` fields of `to` bits.
Value recut(Value fields, int64_t from, int64_t to, Dim count) {
  if (from == to) return fields;
  Module& module = fields.module();
  const int last = fields.rank() - 1;
  const auto bits = [](Value x) { return cast(x, DataType::uint64); };
  const auto width = static_cast<double>(from);
  const int64_t pieces = from % to == 0 ? 1 : (from + to - 2) / from + 1;  // The most that a new field spans.
  const Value start = positions(module, count, 1, 2) * static_cast<double>(to);
  const Value source = start / width + positions(module, pieces, 0, 2);
  const Value offset = source * width - start;
  const Value piece = take(pieces > 1 ? pad(fields, last, 0, pieces) : fields, source, last);
  const Value trimmed = ir::apply(Formula::ShiftRight, piece, bits(apply(Formula::Relu, -offset)));
  const Value placed = ir::apply(Formula::ShiftLeft, trimmed, bits(apply(Formula::Relu, offset)));
  const Value mask = bits(number(module, static_cast<int64_t>((std::uint64_t{1} << to) - 1)));
  return squeeze(pieces > 1 ? reduce(placed & mask, Reducer::sum, {last}) : placed & mask, last);
}

Expansion pack_operator(Attributes& attributes) {
  const int64_t axis = attributes.integer("axis", -1);
  const DataType word = attributes.type("output_type").value_or(DataType::uint8);
  return [=, packing = Packing(attributes)](const Call& call) -> Values {
    return {packing.pack(call[0], resolve_axis(axis, call[0].rank()), word)};
  };
}

Expansion unpack_operator(Attributes& attributes) {
  return [axis = attributes.integer("axis", -1), packing = Packing(attributes)](const Call& call) -> Values {
    const Dim count = read_sizes(as_scalar(call[1], "count"))[0];
    return {packing.unpack(call[0], resolve_axis(axis, call[0].rank()), count)};
  };
}

Expansion bit_cast_operator(Attributes& attributes) {
  return [type = data_type_from_onnx(attributes.get<int64_t>("to"))](const Call& call) -> Values {
    const Value x = call[0];
    require<ModelError>(!holds_handles(x.type()) && !holds_handles(type), "strings have no bits to cast");
    require<ModelError>(info_of(x.type()).bits == info_of(type).bits, "{} and {} differ in width", x.type(),
                        type);
    // A cast between integers of one width keeps the bits.
    if (x.type() == type || (is_integral(x.type()) && is_integral(type))) return {cast(x, type)};
    const DataType stored = type == DataType::boolean ? DataType::uint8 : type;
    const auto copy = [](supple::Call host) {
      const Tensor input = host.input(0);
      if (input.size() > 0) std::memcpy(host.output(0).data(), input.data(), input.size_in_bytes());
    };
    return {cast(run_on_host(call.module, "BitCast", {x}, {exact(stored, x.shape())}, copy)[0], type)};
  };
}

}  // namespace

Packing::Packing(Attributes& attributes) {
  const auto bits = attributes.find<int64_t>("bits");
  const auto radix = attributes.find<int64_t>("radix");
  const auto group_size = attributes.find<int64_t>("group_size");
  require<ModelError>(bits ? !radix && !group_size : radix && group_size,
                      "it needs either bits, or radix and group_size");
  if (bits) require<ModelError>(1 <= *bits && *bits <= 8, "bits is {}, but must be from 1 to 8", *bits);
  radix_ = bits ? int64_t{1} << *bits : *radix;
  group_size_ = group_size.value_or(1);
  require<ModelError>(2 <= radix_ && radix_ <= 256, "radix is {}, but must be from 2 to 256", radix_);
  require<ModelError>(group_size_ > 0, "group_size must be positive, not {}", group_size_);
  int64_t groups = 1;
  for (int64_t digit = 0; digit < group_size_; ++digit) {
    require<ModelError>(groups <= INT64_MAX / radix_, "{} digits of radix {} do not fit in int64",
                        group_size_, radix_);
    groups *= radix_;
  }
  group_bits_ = std::bit_width(static_cast<std::uint64_t>(groups - 1));
}

Value Packing::place_values(Module& module) const {
  Shape powers{1};
  while (std::ssize(powers) < group_size_) powers.push_back(powers.back() * radix_);
  return cast(literal(module, powers), DataType::uint64);
}

Value Packing::pack(Value codes, int axis, DataType word) const {
  require_type(codes, DataType::uint8, "X");
  if (radix_ < 256) require_within(codes, 0, radix_ - 1, "X");
  const int last = codes.rank() - 1;
  const Dim count = ceil_divide(codes.size(axis), group_size_);
  Value groups = cast(move_axis(codes, axis, last), DataType::uint64);
  if (group_size_ > 1) {
    const Value digits = split_axis(crop(groups, last, 0, count * group_size_), last, count, group_size_);
    groups = squeeze(reduce(digits * place_values(codes.module()), Reducer::sum, {last + 1}), last + 1);
  }
  const int64_t word_bits = bits_of_word(word);
  const Value words = recut(groups, group_bits_, word_bits, ceil_divide(count * group_bits_, word_bits));
  return move_axis(cast(words, word), last, axis);
}

Value Packing::unpack(Value words, int axis, Dim count) const {
  Module& module = words.module();
  const int last = words.rank() - 1;
  const int64_t word_bits = bits_of_word(words.type());
  const Dim group_count = ceil_divide(count, group_size_);
  const Dim word_count = ceil_divide(group_count * group_bits_, word_bits);
  module.require(equal(words.size(axis), word_count), "{} codes take {} words, but axis {} of {} holds them",
                 {count, word_count, axis, words.shape()});
  Value codes =
      recut(cast(move_axis(words, axis, last), DataType::uint64), word_bits, group_bits_, group_count);
  if (group_size_ > 1) {
    const Value shifted = unsqueeze(codes, last + 1) / place_values(module);
    codes = merge_axes(ir::apply(Formula::Mod, shifted, static_cast<double>(radix_)), last);
  }
  return move_axis(cast(slice(codes, last, 0, count), DataType::uint8), last, axis);
}

void add_packing(Registry& ops) {
  ops.add("BitCast", {.since = 26, .on_host = true}, bit_cast_operator);
  ops.add("Pack", {.since = 29}, pack_operator);
  ops.add("Unpack", {.since = 29, .inputs = 2}, unpack_operator);
}

}  // namespace supple::ops

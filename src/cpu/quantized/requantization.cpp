#include "cpu/quantized/requantization.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace supple::cpu {
namespace {

using math::Formula;

/// Reads a tape from its end. Each method that finds what it looks for moves `value` on to the operand of
/// that.
class Reader {
 public:
  explicit Reader(const math::Tape& tape) : tape_(tape) {}

  std::optional<Requantization::Rounding> rounding(int& value) const {
    Requantization::Rounding found;
    if (!is_byte(value) || !take(value, Formula::Cast) ||
        !take(value, Formula::Clip, {&found.low, &found.high}))
      return std::nullopt;
    take(value, Formula::Add, {&found.zero_point});
    if (!take(value, Formula::Round)) return std::nullopt;
    if (!take(value, Formula::Div, {&found.scale}) && take(value, Formula::Mul, {&found.scale})) {
      // Only a power of two has an exact reciprocal.
      if (int exponent = 0; std::frexp(found.scale, &exponent) != 0.5F) return std::nullopt;
      found.scale = 1 / found.scale;
    }
    const auto is_step = [](float x) { return 0 <= x && x <= UINT8_MAX && x == std::floor(x); };
    if (!is_step(found.zero_point) || !is_step(found.low) || !is_step(found.high) || found.low > found.high ||
        !std::isnormal(found.scale) || found.scale < 0) {
      return std::nullopt;
    }
    // Rounding keeps the order of numbers, so limits before it are limits after it.
    float low = -INFINITY;
    float high = INFINITY;
    if (take(value, Formula::Relu))
      low = 0;
    else
      take(value, Formula::Clip, {&low, &high});
    if (!(low <= high)) return std::nullopt;
    const auto step_of = [found](float x) {
      return std::clamp(std::nearbyint(x / found.scale) + found.zero_point, found.low, found.high);
    };
    return Requantization::Rounding{found.scale, found.zero_point, step_of(low), step_of(high)};
  }

  std::optional<Requantization::Meaning> meaning(int& value) const {
    Requantization::Meaning found;
    take(value, Formula::Mul, {&found.scale});
    take(value, Formula::Sub, {&found.zero_point});
    const bool fits = type_of(value) == DataType::float32 && take(value, Formula::Cast) && is_byte(value);
    return fits && std::isfinite(found.scale * found.zero_point) ? std::optional(found) : std::nullopt;
  }

  const math::Instruction* step(int value, Formula formula) const {
    const math::Instruction* found =
        value >= tape_.inputs.size ? &tape_.instructions[value - tape_.inputs.size] : nullptr;
    return found != nullptr && found->formula == formula ? found : nullptr;
  }

 private:
  DataType type_of(int value) const {
    return value < tape_.inputs.size ? tape_.inputs[value]
                                     : tape_.instructions[value - tape_.inputs.size].type;
  }

  bool is_byte(int value) const { return type_of(value) == DataType::uint8; }

  /// The formula's other operands must be float32 constants, which go to `numbers`.
  bool take(int& value, Formula formula, std::initializer_list<float*> numbers = {}) const {
    const math::Instruction* found = step(value, formula);
    if (found == nullptr) return false;
    const auto is_number = [&](int operand) {
      return step(operand, Formula::Constant) != nullptr && type_of(operand) == DataType::float32;
    };
    if (!std::all_of(found->operands + 1, found->operands + 1 + numbers.size(), is_number)) return false;
    for (int i = 1; float* number : numbers) {
      *number = std::bit_cast<float>(
          static_cast<std::uint32_t>(step(found->operands[i++], Formula::Constant)->bits));
    }
    value = found->operands[0];
    return true;
  }

  const math::Tape& tape_;
};

}  // namespace

std::optional<Requantization> Requantization::of(const math::Tape& tape) {
  if (tape.instructions.empty() || tape.instructions[0].formula == Formula::Watch) return std::nullopt;
  const Reader reader(tape);
  auto value = static_cast<int>(tape.inputs.size + tape.instructions.size - 1);
  const auto floats =
      tape.instructions.back().type == DataType::float32 ? reader.meaning(value) : std::nullopt;
  if (!floats && tape.instructions.back().type != DataType::uint8) return std::nullopt;
  const auto last = reader.rounding(value);
  if (!last) return std::nullopt;
  if (value == 0) return Requantization{*last, std::nullopt, floats};

  const math::Instruction* add = reader.step(value, Formula::Add);
  for (int side = 0; add != nullptr && side < 2; ++side) {
    int own = add->operands[side];
    int addend = add->operands[1 - side];
    const auto own_meaning = reader.meaning(own);
    const auto addend_meaning = reader.meaning(addend);
    const auto first = reader.rounding(own);
    if (own_meaning && addend_meaning && first && own == 0 && addend == 1 && tape.inputs.size == 2) {
      return Requantization{*first, Sum{*own_meaning, *addend_meaning, *last}, floats};
    }
  }
  return std::nullopt;
}

}  // namespace supple::cpu

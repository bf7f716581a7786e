#include "cuda/tape.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "math/findings.hpp"

namespace supple::cuda {
namespace {

using math::Formula;
using math::Instruction;

/// Through the compute types, except that a double is rounded to a narrow float only once.
std::string converted(const std::string& value, DataType from, DataType to) {
  if (from == to) return value;
  if (is_narrow(from) || is_narrow(to)) return fmt::format("convert<{}>({})", type_name(to), value);
  DataType next = to;
  if (math::compute_type(from) != from) {
    next = math::compute_type(from);
  } else if (math::compute_type(to) != from && !(from == DataType::float64 && is_float(to))) {
    next = math::compute_type(to);
  }
  return converted(fmt::format("convert<{}>({})", type_name(next), value), next, to);
}

std::string operand_list(const Instruction& instruction) {
  std::string list;
  for (int i = 0; i < info_of(instruction.formula).arity; ++i)
    list += fmt::format("{}v{}", i > 0 ? ", " : "", instruction.operands[i]);
  return list;
}

std::string expression(const Instruction& instruction, const std::vector<DataType>& types) {
  std::string operands = operand_list(instruction);
  switch (instruction.formula) {
    case Formula::Constant:
      return fmt::format("__builtin_bit_cast({}, static_cast<{}>({:#x}))", type_name(instruction.type),
                         word_name(size_of(instruction.type)), instruction.bits);
    case Formula::Cast: return converted(operands, types[instruction.operands[0]], instruction.type);
    case Formula::Watch: return operands;
    default: return fmt::format("formula::{}()({})", info_of(instruction.formula).name, operands);
  }
}

bool divides_integers(const Instruction& instruction) {
  const Formula formula = instruction.formula;
  return is_integer(instruction.type) &&
         (formula == Formula::Div || formula == Formula::Mod || formula == Formula::Remainder);
}

std::string statements(const math::Tape& tape) {
  std::vector<DataType> types(tape.inputs.begin(), tape.inputs.end());
  std::string text;
  for (int step = 0; const Instruction& instruction : tape.instructions) {
    if (divides_integers(instruction))
      text +=
          fmt::format("    if (v{} == 0) fail(run, Failure::division_by_zero);\n", instruction.operands[1]);
    text += fmt::format("    const {} v{} = {};\n", type_name(instruction.type), types.size(),
                        expression(instruction, types));
    if (const int kinds = instruction.watch & math::non_finite; kinds != 0) {
      const std::string operands = operand_list(instruction);
      text += fmt::format("    watcher.template see<{}, {}, {}>(v{}{}{});\n", kinds, step,
                          instruction.formula == Formula::Watch, types.size(), operands.empty() ? "" : ", ",
                          operands);
    }
    types.push_back(instruction.type);
    ++step;
  }
  return text + fmt::format("    return v{};\n", tape.instructions.empty() ? 0 : types.size() - 1);
}

}  // namespace

std::string word_name(int width) { return fmt::format("std::uint{}_t", 8 * width); }

std::string type_name(DataType type) {
  if (is_narrow(type)) return fmt::format("Narrow<DataType::{}>", type);
  if (holds_handles(type)) return word_name(size_of(type));
  switch (type) {
    case DataType::float32: return "float";
    case DataType::float64: return "double";
    case DataType::float16: return "Float16";
    case DataType::bfloat16: return "BFloat16";
    case DataType::boolean: return "bool";
    default: return fmt::format("std::{}_t", type);
  }
}

TapeCode::TapeCode(const math::Tape& tape, Device& device) {
  const bool blames = std::ranges::any_of(tape.instructions, [](const Instruction& instruction) {
    return instruction.watch != 0 && (instruction.watch & math::only_alarms) == 0;
  });
  if (!tape.instructions.empty()) {
    inputs = static_cast<int>(tape.inputs.size) - (blames ? 1 : 0);
    result = tape.instructions.back().type;
  }
  if (blames) {
    std::vector<math::Origin> origins;
    for (const Instruction& instruction : tape.instructions) origins.push_back(instruction.origin);
    origins_ = device.store(static_cast<const void*>(origins.data()),
                            std::ssize(origins) * int64_t{sizeof(math::Origin)});
  }

  std::string parameters;
  std::string loads;
  std::string members;
  std::string fetches;
  std::string others;
  for (int input = 0; input < inputs; ++input) {
    const std::string type = type_name(tape.instructions.empty() ? result : tape.inputs[input]);
    parameters += fmt::format(", {} v{}", type, input);
    loads += fmt::format(", source.template load<{}, count, {}>()", type, input);
    if (input == 0) continue;
    members += fmt::format("    Fetched<{}, count> v{};\n", type, input);
    fetches += fmt::format(" v{1} = source.template load<{0}, count, {1}>();", type, input);
    others += fmt::format(", v{}", input);
  }
  definition = fmt::format(R"(struct Tape {{
  using Result = {};
  static constexpr int inputs = {};
  static constexpr bool blames = {};
  static Result compute(const Run& run, auto& watcher{}) {{
{}  }}
  template <int count>
  static Pack<Result, count> evaluate(const Run& run, const math::Origin* origins, const auto& source) {{
    return compute_packs<Tape, count>(run, origins{});
  }}
  template <int count>
  struct Others {{
{}    void fetch(const auto& source) {{{} }}
    Pack<Result, count> evaluate(const Run& run, const math::Origin* origins, const auto& first) const {{
      return compute_packs<Tape, count>(run, origins, first{});
    }}
  }};
}};
)",
                           type_name(result), inputs, blames, parameters, statements(tape), loads, members,
                           fetches, others);
}

}  // namespace supple::cuda

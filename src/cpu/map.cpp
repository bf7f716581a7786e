#include <string>

#include "base/error.hpp"
#include "cpu/kernels.hpp"
#include "cpu/quantized/step_loops.hpp"
#include "cpu/tape.hpp"
#include "cpu/walk.hpp"
#include "math/kernels.hpp"

namespace supple::cpu {
namespace {

/// A rough time for one element, with the data in a cache.
double nanoseconds_per_element(const math::Tape& tape) {
  double total = 0.02 * static_cast<double>(tape.inputs.size + 1);
  for (const math::Instruction& instruction : tape.instructions) {
    if (instruction.formula == math::Formula::Constant) continue;
    const bool is_function =
        info_of(instruction.formula).domain == math::floats || instruction.formula == math::Formula::Pow;
    const bool in_vectors = instruction.type == DataType::float32;
    total += is_function ? (in_vectors ? 0.15 : 4) : (in_vectors ? 0.02 : 0.1);
  }
  return total;
}

/// What a tape does if it only quantizes float32 to uint8, which has a loop of its own.
std::optional<Requantization::Rounding> rounding_of(const math::Tape& tape) {
  if (tape.inputs.size != 1 || tape.inputs[0] != DataType::float32) return std::nullopt;
  const auto found = Requantization::of(tape);
  // The tape turns NaN into 0.
  return found && !found->floats && found->rounding.low == 0 ? std::optional(found->rounding) : std::nullopt;
}

class Map {
 public:
  using Parameters = math::Map;

  struct Args {
    const Map* kernel;
    const math::Operand* inputs;
    math::Address output;
    Walk walk;  ///< Of the inputs, then the output.
  };

  Map(const Parameters& map, Device& /*device*/)
      : tape_(map.tape),
        compiled_(map.tape),
        rounding_(rounding_of(map.tape)),
        output_width_(size_of(map.tape.instructions.back().type)),
        nanoseconds_(nanoseconds_per_element(map.tape)) {
    std::ranges::transform(map.tape.inputs, widths_, size_of);
  }

  Args bind(const Parameters& map, runtime::Binder& binder) const {
    const int64_t* strides[math::max_tape_inputs + 1] = {};
    for (int64_t i = 0; i < map.inputs.size; ++i) strides[i] = map.inputs[i].strides.data;
    return {this, map.inputs.data, map.output,
            Walk(map.sizes, std::span(strides, map.inputs.size + 1), binder, {.in_any_order = true})};
  }

  static void launch(const Args& args, Stream& stream) {
    const Map& map = *args.kernel;
    const auto count = static_cast<int>(map.tape_.inputs.size);
    const auto compute = [&](const int64_t* offsets, int64_t rows, int64_t columns) {
      BlockInput inputs[math::max_tape_inputs];
      for (int i = 0; i < count; ++i) {
        const auto [row, column] = args.walk.strides(i);
        inputs[i] = {stream.resolve<void>(args.inputs[i].address + offsets[i] * map.widths_[i]), row, column};
      }
      auto* output = stream.resolve<std::uint8_t>(args.output + offsets[count] * map.output_width_);
      const int64_t stride = args.walk.strides(count).row;
      if (!map.rounding_ || inputs[0].column_stride != 1)
        return map.compiled_.run(inputs, rows, columns, output, stride);
      for (int64_t row = 0; row < rows; ++row) {
        map.step_loops_.quantize(static_cast<const float*>(inputs[0].data) + row * inputs[0].row_stride,
                                 columns, *map.rounding_, output + row * stride);
      }
    };
    args.walk.run(stream.pool(), map.nanoseconds_ * static_cast<double>(args.walk.elements()), compute);
  }

  static std::string describe(const Args& args) {
    std::string formulas;
    for (const math::Instruction& instruction : args.kernel->tape_.instructions) {
      formulas += fmt::format("{}{}", formulas.empty() ? "" : ",", info_of(instruction.formula).name);
    }
    return fmt::format("tape={} {}", formulas, args.walk.describe());
  }

 private:
  math::Tape tape_;
  CompiledTape compiled_;
  std::optional<Requantization::Rounding> rounding_;
  const StepLoops& step_loops_ = StepLoops::chosen();
  int widths_[math::max_tape_inputs] = {};
  int output_width_;
  double nanoseconds_;
};

}  // namespace

void add_map_kernel(runtime::KernelRegistry& registry, Device& device) { registry.add<Map>(device); }

}  // namespace supple::cpu

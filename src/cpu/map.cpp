#include <string>

#include "base/error.hpp"
#include "cpu/kernels.hpp"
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
        output_width_(size_of(map.tape.instructions.back().type)),
        nanoseconds_(nanoseconds_per_element(map.tape)) {
    std::ranges::transform(map.tape.inputs, widths_, size_of);
  }

  Args bind(const Parameters& map, runtime::Binder& binder) const {
    const int64_t* strides[math::max_tape_inputs + 1] = {};
    for (int64_t i = 0; i < map.inputs.size; ++i) strides[i] = map.inputs[i].strides.data;
    return {this, map.inputs.data, map.output,
            Walk(map.sizes, std::span(strides, map.inputs.size + 1), binder)};
  }

  static void launch(const Args& args, Stream& stream) {
    const Map& map = *args.kernel;
    const auto count = static_cast<int>(map.tape_.inputs.size);
    const auto compute = [&](const int64_t* offsets, int64_t rows, int64_t columns) {
      alignas(BlockInput)
          std::byte storage[math::max_tape_inputs * sizeof(BlockInput)];  // Spares clearing it.
      auto* inputs = reinterpret_cast<BlockInput*>(storage);
      for (int i = 0; i < count; ++i) {
        const auto [row, column] = args.walk.strides(i);
        inputs[i] = {stream.resolve<void>(args.inputs[i].address + offsets[i] * map.widths_[i]), row, column};
      }
      map.compiled_.run(inputs, rows, columns,
                        stream.resolve<void>(args.output + offsets[count] * map.output_width_),
                        args.walk.strides(count).row);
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
  int widths_[math::max_tape_inputs] = {};
  int output_width_;
  double nanoseconds_;
};

}  // namespace

void add_map_kernel(runtime::KernelRegistry& registry, Device& device) { registry.add<Map>(device); }

}  // namespace supple::cpu

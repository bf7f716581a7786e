#include "cpu/tape.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "cpu/block_copy.hpp"
#include "cpu/float_status.hpp"
#include "cpu/loops.hpp"

namespace supple::cpu {
namespace {

using math::Formula;

/// Stack space for the values of one piece. Buffers are reused, so only part of it is usually touched.
constexpr int64_t scratch_bytes = 32 << 10;
constexpr int64_t max_piece_elements = 1024;

/// A cast takes up to three loops.
constexpr int max_slots = math::max_tape_inputs + 3 * math::max_tape_instructions + 1;

/// One group of copies of a constant.
struct alignas(64) Repeated {
  std::byte bytes[group_size * sizeof(std::uint64_t)];
};

struct Input {
  int64_t width;
  BlockCopy copy;
};

struct Step {
  Loop loop;
  std::uint8_t operands[3];  ///< Slots; those past the formula's arity repeat the first.
  std::uint8_t result;
  std::uint16_t width;      ///< Of the result's elements.
  std::uint16_t buffer;     ///< Where the result goes, unless it is the last.
  Screen screen = nullptr;  ///< Set if the float status watches the result.
  const math::Instruction* instruction = nullptr;
  bool is_covered = false;  ///< Whether its result is finite if no earlier screen has found anything.
};

int64_t round_up_to_group(int64_t count) { return (count + group_size - 1) & -group_size; }

/// Whether the tape widens integers of 1 or 2 bytes only to wrap its result round to their width again.
bool wraps_round(const math::Tape& tape) {
  if (tape.instructions.empty()) return false;
  const int width = size_of(tape.instructions.back().type);
  const auto is_alike = [=](DataType type) { return is_integer(type) && size_of(type) == width; };
  return width <= 2 && std::ranges::all_of(tape.inputs, is_alike) &&
         std::ranges::all_of(tape.instructions, [&](const math::Instruction& step) {
           return (step.type == DataType::int32 || is_alike(step.type)) &&
                  (step.formula == Formula::Cast || step.formula == Formula::Constant ||
                   wrapping_loop(step.formula, width) != nullptr);
         });
}

/// Turns a tape's instructions into loops over numbered slots: first the inputs, then the other values.
struct Translation {
  explicit Translation(const math::Tape& tape) : types(tape.inputs.begin(), tape.inputs.end()) {
    require<UnsupportedError>(
        tape.inputs.size <= math::max_tape_inputs && tape.instructions.size <= math::max_tape_instructions,
        "a tape of {} inputs and {} instructions is too long", tape.inputs.size, tape.instructions.size);
    std::array<bool, math::max_tape_inputs + math::max_tape_instructions> finite{};
    if (wraps_round(tape)) narrow_type = tape.instructions.back().type;
    std::vector<std::uint8_t> slot_of_value;
    for (int input = 0; input < tape.inputs.size; ++input) slot_of_value.push_back(input);
    for (const math::Instruction& instruction : tape.instructions) {
      is_watched = is_watched || instruction.watch != 0;
      if (instruction.formula == Formula::Watch) {
        sums = {.screen = screen_for(instruction.type), .instruction = &instruction};
        slot_of_value.push_back(0);
        finite[0] = true;
        continue;
      }
      slot_of_value.push_back(add(instruction, slot_of_value));
      const auto operands = std::span(instruction.operands, info_of(instruction.formula).arity);
      const bool is_covered = !operands.empty() &&
                              math::faults_of(instruction.formula) != math::Faults::anywhere &&
                              std::ranges::all_of(operands, [&](int operand) { return finite[operand]; });
      finite[slot_of_value.size() - 1] = is_covered || instruction.watch != 0;
      if (instruction.watch == 0) continue;
      steps.back().is_covered = is_covered;
      steps.back().screen = screen_for(instruction.type);
      steps.back().instruction = &instruction;
    }
    if (slot_of_value.empty() || (sums.screen != nullptr && steps.empty())) return;
    // Only a loop writes the output.
    const std::uint8_t last = slot_of_value.back();
    if (steps.empty() || steps.back().result != last) add_cast(last, types[last]);
  }

  std::uint8_t add(const math::Instruction& instruction, const std::vector<std::uint8_t>& slot_of_value) {
    if (instruction.formula == Formula::Constant)
      return add_constant(instruction.bits, narrow_type.value_or(instruction.type));
    const math::FormulaInfo& info = info_of(instruction.formula);
    std::array<std::uint8_t, 3> operands{};
    for (int i = 0; i < 3; ++i) operands[i] = slot_of_value[instruction.operands[i < info.arity ? i : 0]];
    if (instruction.formula == Formula::Cast)
      return narrow_type ? operands[0] : add_cast(operands[0], instruction.type);
    if (narrow_type)
      return add_step(wrapping_loop(instruction.formula, size_of(*narrow_type)), operands, *narrow_type);
    const DataType type = types[operands[info.arity - 1]];
    const Loop loop = type == DataType::float32 ? float32_loop(instruction.formula)
                                                : element_loop(instruction.formula, type);
    require<UnsupportedError>(loop != nullptr, "{} cannot be computed in {}", info.name, name_of(type));
    return add_step(loop, operands, instruction.type);
  }

  std::uint8_t add_constant(std::uint64_t bits, DataType type) {
    const int width = size_of(type);
    Repeated& copies = constants.emplace_back();
    for (int i = 0; i < group_size; ++i) std::memcpy(copies.bytes + i * width, &bits, width);
    return constant_slots.emplace_back(add_slot(type));
  }

  std::uint8_t add_cast(std::uint8_t slot, DataType to) {
    const DataType from = types[slot];
    if (const Loop loop = cast_loop(from, to)) return add_step(loop, {slot, slot, slot}, to);
    return add_cast(add_cast(slot, math::compute_type(math::compute_type(from) == from ? to : from)), to);
  }

  std::uint8_t add_step(Loop loop, std::array<std::uint8_t, 3> operands, DataType type) {
    const auto width = static_cast<std::uint16_t>(size_of(type));
    steps.push_back({loop, {operands[0], operands[1], operands[2]}, add_slot(type), width});
    return steps.back().result;
  }

  std::uint8_t add_slot(DataType type) {
    types.push_back(type);
    return static_cast<std::uint8_t>(types.size() - 1);
  }

  std::optional<DataType> narrow_type;  ///< All is computed in this, if the tape `wraps_round`.
  std::vector<DataType> types;          ///< Of each slot.
  std::vector<Step> steps;
  Step sums{};  ///< Watches input 0, if it has a screen.
  bool is_watched = false;
  std::vector<Repeated> constants;
  std::vector<std::uint8_t> constant_slots;
};

/// Gives each step a buffer that holds no value still needed, from `first` up. Returns how many there are.
int assign_buffers(std::vector<Step>& steps, int first) {
  std::array<std::size_t, max_slots> last_use{};
  for (std::size_t index = 0; index < steps.size(); ++index) {
    for (const std::uint8_t operand : steps[index].operands) last_use[operand] = index;
  }
  std::vector<std::size_t> busy_until;
  for (std::size_t index = 0; index + 1 < steps.size(); ++index) {
    auto free = std::ranges::find_if(busy_until, [&](std::size_t end) { return end < index; });
    if (free == busy_until.end()) free = busy_until.emplace(free);
    *free = last_use[steps[index].result];
    steps[index].buffer = static_cast<std::uint16_t>(first + (free - busy_until.begin()));
  }
  return first + static_cast<int>(busy_until.size());
}

}  // namespace

struct CompiledTape::Steps : Translation {
  explicit Steps(const math::Tape& tape) : Translation(tape) {
    for (const DataType type : tape.inputs) inputs.push_back({size_of(type), block_copy(size_of(type))});
    if (is_watched) inputs.pop_back();
    const int64_t buffers = std::max(assign_buffers(steps, static_cast<int>(inputs.size())), 1);
    int64_t width = 1;
    for (const DataType type : types) width = std::max<int64_t>(width, size_of(type));
    capacity = std::min(scratch_bytes / (buffers * width), max_piece_elements) & -group_size;
    buffer_bytes = capacity * width;
  }

  /// Input `index` as a loop can read it: in place if its columns are adjacent, and otherwise from `buffer`.
  Slot stage(std::size_t index, const BlockInput& input, std::byte* buffer, int64_t rows,
             int64_t columns) const {
    const auto [width, copy] = inputs[index];
    if (input.column_stride == 1)
      return {static_cast<const std::byte*>(input.data), input.row_stride * width, 1};
    const bool varies = input.column_stride != 0;
    const int64_t pitch = varies ? round_up_to_group(columns) : group_size;
    copy(input.data, {input.row_stride, input.column_stride}, buffer, {pitch, 1},
         input.row_stride != 0 ? rows : 1, varies ? columns : group_size);
    return {buffer, input.row_stride != 0 ? pitch * width : 0, varies};
  }

  /// The block, with its rows padded to whole groups, has at most `capacity` elements.
  template <bool watched>
  void run_piece(const BlockInput* given, int64_t rows, int64_t columns, std::byte* output,
                 int64_t output_row_stride) const {
    alignas(64) std::byte scratch[scratch_bytes];
    Slot slots[max_slots];
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      slots[i] = stage(i, given[i], scratch + i * buffer_bytes, rows, columns);
    }
    for (std::size_t i = 0; i < constant_slots.size(); ++i)
      slots[constant_slots[i]] = {constants[i].bytes, 0, 0};
    bool is_clean = true;
    const auto watch = [&](const Step& step, const Slot& result, int64_t height, int64_t width) {
      if (!watched || step.screen == nullptr || (is_clean && step.is_covered)) return;
      const std::uint32_t kinds = step.screen(result.data, result.row_bytes, height, width);
      is_clean = is_clean && kinds == 0;
      if ((kinds & step.instruction->watch) == 0) return;
      const auto [a, b, c] = step.operands;
      examine({*step.instruction,
               static_cast<int>(step.result),
               result,
               {slots[a], slots[b], slots[c]},
               {types[a], types[b], types[c]}},
              height, width, *static_cast<math::FloatStatus*>(const_cast<void*>(given[inputs.size()].data)));
    };
    if constexpr (watched) {
      watch(sums, slots[0], rows, columns);
      if (steps.empty()) return;
    }
    const Step* step = steps.data();
    for (; step != &steps.back(); ++step) {
      // What is the same in every row, or all along a row, is computed once.
      const auto [a, b, c] = step->operands;
      const bool rows_vary = (slots[a].row_bytes | slots[b].row_bytes | slots[c].row_bytes) != 0;
      const int64_t columns_vary = slots[a].step | slots[b].step | slots[c].step;
      const int64_t needed = columns_vary != 0 ? columns : group_size;
      const int64_t row_bytes = rows_vary ? round_up_to_group(needed) * step->width : 0;
      std::byte* buffer = scratch + step->buffer * buffer_bytes;
      slots[step->result] = {buffer, row_bytes, columns_vary};
      step->loop(slots, step->operands, buffer, row_bytes, rows_vary ? rows : 1, needed);
      watch(*step, slots[step->result], rows_vary ? rows : 1, needed);
    }
    // An epilogue writes over its input 0, which judging a fault may still need.
    if (watched && sums.screen != nullptr && step->screen != nullptr && !(is_clean && step->is_covered) &&
        std::ranges::contains(step->operands, 0)) {
      const int64_t pitch = round_up_to_group(columns);
      inputs[0].copy(slots[0].data, {slots[0].row_bytes / inputs[0].width, 1}, scratch, {pitch, 1}, rows,
                     columns);
      slots[0] = {scratch, pitch * inputs[0].width, 1};
    }
    step->loop(slots, step->operands, output, output_row_stride * step->width, rows, columns);
    watch(*step, {output, output_row_stride * step->width, 1}, rows, columns);
  }

  void run_piece(const BlockInput* given, int64_t rows, int64_t columns, std::byte* output,
                 int64_t output_row_stride) const {
    is_watched ? run_piece<true>(given, rows, columns, output, output_row_stride)
               : run_piece<false>(given, rows, columns, output, output_row_stride);
  }

  void run_pieces(const BlockInput* given, int64_t rows, int64_t columns, std::byte* output,
                  int64_t output_row_stride) const {
    // A transposed input needs enough rows in a piece to use the whole of each cache line.
    const bool transposed =
        rows > 1 && std::any_of(given, given + inputs.size(), [](const BlockInput& input) {
          return input.row_stride == 1 && input.column_stride > 1;
        });
    const int64_t piece_columns = std::min(columns, transposed ? round_up_to_group(capacity / 16) : capacity);
    const int64_t piece_rows = capacity / round_up_to_group(piece_columns);
    BlockInput moved[math::max_tape_inputs];
    if (is_watched) moved[inputs.size()] = given[inputs.size()];
    for (int64_t row = 0; row < rows; row += piece_rows) {
      for (int64_t column = 0; column < columns; column += piece_columns) {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
          const auto [data, row_stride, column_stride] = given[i];
          const int64_t offset = (row * row_stride + column * column_stride) * inputs[i].width;
          moved[i] = {static_cast<const std::byte*>(data) + offset, row_stride, column_stride};
        }
        run_piece(moved, std::min(piece_rows, rows - row), std::min(piece_columns, columns - column),
                  output + (row * output_row_stride + column) * steps.back().width, output_row_stride);
      }
    }
  }

  std::vector<Input> inputs;
  int64_t capacity;  ///< The elements that a buffer holds.
  int64_t buffer_bytes;
};

CompiledTape::CompiledTape(const math::Tape& tape) : steps_(std::make_unique<Steps>(tape)) {}

CompiledTape::~CompiledTape() = default;

void CompiledTape::run(const BlockInput* inputs, int64_t rows, int64_t columns, void* output,
                       int64_t output_row_stride) const {
  const int64_t padded = rows * round_up_to_group(columns);
  if (padded == 0) return;
  auto* bytes = static_cast<std::byte*>(output);
  if (padded <= steps_->capacity || steps_->steps.empty())
    return steps_->run_piece(inputs, rows, columns, bytes, output_row_stride);
  steps_->run_pieces(inputs, rows, columns, bytes, output_row_stride);
}

}  // namespace supple::cpu

// Entering a function: choosing its variant, and handing values in and out.

#include <algorithm>

#include "base/elements.hpp"
#include "base/error.hpp"
#include "base/interruption.hpp"
#include "runtime/executor.hpp"

namespace supple::runtime {
namespace {

constexpr int64_t least_room = 64;

/// Lowering can be stopped. So that calls with a short timeout do not start it afresh for ever, the next try
/// after one that ran out of time goes on to the end.
std::shared_ptr<const Program> extend(Function& function, const CallSite& site,
                                      std::span<const Tensor> examples, const std::function<void()>& poll) {
  const bool is_patient = function.has_timed_out.exchange(false);
  const Interruptible scope([&] {
    try {
      poll();
    } catch (const DeadlineError&) {
      if (is_patient) return;
      function.has_timed_out = true;
      throw;
    }
  });
  try {
    return function.extend(examples, site.version);
  } catch (const Interruptible::Stop& stop) {
    std::rethrow_exception(stop.reason);
  }
}

/// Lends the caller's slots to a frame for the length of a call.
class Loan {
 public:
  Loan(Frame& frame, std::span<Slot* const> outputs) : frame_(frame), outputs_(outputs) { exchange(); }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { exchange(); }

 private:
  void exchange() {
    for (std::size_t i = 0; i < outputs_.size(); ++i)
      frame_.exchange(frame_.program->outputs[i].slot, *outputs_[i]);
  }

  Frame& frame_;
  std::span<Slot* const> outputs_;
};

}  // namespace

const Program& Executor::call(Function& function, CallSite& site, std::span<Slot* const> inputs,
                              std::span<Slot* const> outputs) {
  Frame& frame = choose_variant(function, site, inputs);
  const Program& program = *frame.program;
  for (std::size_t i = 0; i < inputs.size(); ++i) attach(frame, program.inputs[i], *inputs[i]);
  const Loan loan(frame, outputs);
  execute(program.main, frame);
  return program;
}

Frame& Executor::choose_variant(Function& function, CallSite& site, std::span<Slot* const> inputs) {
  for (;;) {
    if (site.version != function.version()) site.refresh(function);
    for (const auto& frame : site.frames) {
      if (admits(*frame, inputs)) return *frame;
    }

    std::vector<Tensor> examples;
    for (Slot* input : inputs) {
      Tensor& example = examples.emplace_back(input->type, input->shape, nullptr);
      if (is_float(input->type) || example.size() > max_symbolic_elements) continue;
      example = Tensor(input->type, input->shape);
      if (input->padded_axis >= 0) input->pad(-1, 0, device_, *stream_);
      input->read(example.data(), 0, example.size_in_bytes(), *stream_);
    }
    auto variant = extend(function, site, examples, [this] { poll(); });
    poll();
    if (!variant) continue;
    // Other threads may already have pushed it out of the function.
    Frame& frame = *site.frames.emplace_back(std::make_unique<Frame>(std::move(variant)));
    require<RunError>(admits(frame, inputs), "arithmetic on the inputs' sizes overflows");
    return frame;
  }
}

/// Binds the frame's entry symbols, and tests its guard.
bool Executor::admits(Frame& frame, std::span<Slot* const> inputs) {
  const Program& program = *frame.program;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Program::Input& input = program.inputs[i];
    Slot& slot = *inputs[i];
    if (slot.type != input.type || slot.shape.size() != input.sizes.size()) return false;
    for (std::size_t axis = 0; axis < input.sizes.size(); ++axis) {
      if (input.sizes[axis] >= 0) frame.symbols[input.sizes[axis]] = slot.shape[axis];
    }
    if (input.elements.empty()) continue;
    if (element_count(slot.shape, slot.type) != std::ssize(input.elements)) return false;
    read_symbols(slot, input.elements, frame);
  }
  return program.guard.program.run(frame.symbols, registers_) && registers_[program.guard.result] != 0;
}

void Executor::attach(Frame& frame, const Program::Input& input, Slot& slot) {
  if (input.append_axis >= 0) {
    const int64_t length = evaluate(input.appended_length, frame);
    if (slot.padded_axis != input.append_axis || slot.room < length) {
      const int64_t room = std::max({length, 2 * slot.shape[input.append_axis], least_room});
      slot.pad(input.append_axis, room, device_, *stream_);
    }
    frame.symbols[input.capacity_symbol] = slot.room;
  } else if (slot.padded_axis >= 0) {
    slot.pad(-1, 0, device_, *stream_);
  }
  frame.slots[input.slot].borrow(slot.data);
  frame.slots[input.slot].mirror = slot.mirror;
  frame.bases[input.slot] = slot.data;
}

void Executor::read_symbols(Slot& slot, std::span<const int> symbols, Frame& frame) {
  if (slot.padded_axis >= 0) slot.pad(-1, 0, device_, *stream_);
  host_words_.resize(symbols.size());
  slot.read(host_words_.data(), 0, std::ssize(symbols) * size_of(slot.type), *stream_);
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    frame.symbols[symbols[i]] = integer_at(host_words_.data(), slot.type, static_cast<int64_t>(i));
  }
}

int64_t Executor::evaluate(const SizeExpression& expression, const Frame& frame) {
  const SizeProgram& program = expression.program;
  if (program.loads.empty() && program.code.empty()) return program.initial[expression.result];
  require<RunError>(program.run(frame.symbols, registers_),
                    "arithmetic on sizes overflows, in a loop or a branch");
  return registers_[expression.result];
}

void Executor::execute(const Call& step, Frame& frame) {
  frame.arguments.clear();
  for (const SlotId slot : step.inputs) frame.arguments.push_back(&frame.slots[slot]);
  for (const SlotId slot : step.outputs) frame.arguments.push_back(&frame.slots[slot]);
  const std::span arguments(frame.arguments);
  call(*step.function, frame.calls[step.site], arguments.first(step.inputs.size()),
       arguments.last(step.outputs.size()));
  for (const SlotId slot : step.outputs) frame.bases[slot] = frame.slots[slot].data;
}

}  // namespace supple::runtime

// The steps between regions: host reads, branches and loops.

#include <algorithm>

#include "base/error.hpp"
#include "runtime/executor.hpp"

namespace supple::runtime {
namespace {

constexpr int64_t trip_work = 256;

}  // namespace

void Executor::execute(const Block& block, Frame& frame) {
  for (const Step& step : block) std::visit([&](const auto& action) { execute(action, frame); }, step.action);
}

void Executor::execute(const BindSizes& step, Frame& frame) {
  const std::vector<int64_t>& shape = frame.slots[step.slot].shape;
  for (const auto& [axis, symbol] : step.axis_and_symbol) {
    frame.symbols[symbol] = axis < std::ssize(shape) ? shape[axis] : 0;
    if (frame.symbols[symbol] > max_size) fail<RunError>("an axis of {} is too long", to_string(shape));
  }
}

void Executor::execute(const ReadElements& step, Frame& frame) {
  Slot& slot = frame.slots[step.slot];
  if (is_float(slot.type) || element_count(slot.shape, slot.type) != std::ssize(step.symbols)) {
    fail<RunError>("{}: {} integers are needed, not {} {}", step.origins, step.symbols.size(), slot.type,
                   to_string(slot.shape));
  }
  read_symbols(slot, step.symbols, frame);
}

void Executor::execute(const Forward& step, Frame& frame) {
  frame.slots[step.target].assign(frame.slots[step.source], device_, *stream_);
  frame.bases[step.target] = frame.slots[step.target].data;
}

void Executor::execute(const Branch& step, Frame& frame) {
  const auto choice = static_cast<std::uint64_t>(evaluate(step.choice, frame));
  execute(step.blocks[std::min<std::uint64_t>(choice, step.blocks.size() - 1)], frame);
}

void Executor::execute(const Repeat& step, Frame& frame) {
  for (const Repeat::Stack& stack : step.stacks) {
    frame.slots[stack.stack].type = stack.type;
    frame.slots[stack.stack].shape = stack.shape;
  }
  frame.claim(step.counter, sizeof(int64_t), device_);

  const int64_t trips = evaluate(step.trips, frame);
  for (int64_t trip = 0; trip < trips; ++trip) {
    stream_->write(frame.bases[step.counter], &trip, sizeof trip);
    execute(step.body, frame);
    for (const auto& [current, next] : step.states) {
      frame.exchange(current, frame.slots[next]);
      frame.bases[next] = frame.slots[next].data;
    }
    for (const Repeat::Stack& stack : step.stacks)
      push(frame.slots[stack.element], frame.slots[stack.stack], step);
    if (evaluate(step.continues, frame) == 0) break;
    spend(trip_work);
  }
  for (const Repeat::Stack& stack : step.stacks) frame.bases[stack.stack] = frame.slots[stack.stack].data;
}

void Executor::push(const Slot& element, Slot& stack, const Repeat& loop) {
  const int64_t count = stack.shape[0];
  if (count == 0) {
    stack.type = element.type;
    stack.shape.resize(1);
    stack.shape.insert(stack.shape.end(), element.shape.begin(), element.shape.end());
  } else if (const auto before = std::span(stack.shape).subspan(1);
             stack.type != element.type || !std::ranges::equal(before, element.shape)) {
    fail<RunError>("{}: a scan output is {} {} in trip {}, but was {} {} before", loop.origins, element.type,
                   to_string(element.shape), count, stack.type, to_string(before));
  }
  const int64_t bytes = element.size_in_bytes();
  const int64_t used = count * bytes;
  if (used + bytes > stack.capacity) {
    Slot larger{.type = stack.type, .shape = stack.shape};
    larger.claim(2 * used + bytes, device_);
    stream_->copy(larger.data, stack.data, used);
    stack = std::move(larger);
  }
  stack.claim(used + bytes, device_);
  stream_->copy(stack.data + used, element.data, bytes);
  ++stack.shape[0];
}

}  // namespace supple::runtime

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

const Block& Executor::chosen_block(const Branch& branch, const Frame& frame) {
  const auto choice = static_cast<std::uint64_t>(evaluate(branch.choice, frame));
  return branch.blocks[std::min<std::uint64_t>(choice, branch.blocks.size() - 1)];
}

void Executor::execute(const Branch& step, Frame& frame) {
  if (step.selector) {
    if (may_leave_to_device() && branch_on_device(step, frame)) return;
    execute(*step.selector, frame);
  }
  execute(chosen_block(step, frame), frame);
}

void Executor::execute(const Repeat& step, Frame& frame) {
  for (const Repeat::Stack& stack : step.stacks) {
    frame.slots[stack.stack].type = stack.type;
    frame.slots[stack.stack].shape = stack.shape;
  }
  frame.claim(step.counter, sizeof(Progress), device_);

  const int64_t trips = evaluate(step.trips, frame);
  bool may_leave = step.is_steady && may_leave_to_device();
  for (int64_t trip = 0; trip < trips;) {
    // The first trip gives the stacks their shapes.
    if (may_leave && trip > 0) {
      if (const std::optional<Progress> progress = repeat_on_device(step, frame, trip, trips)) {
        if (progress->continues == 0) break;
        trip = progress->trip;
        continue;
      }
      may_leave = false;
    }
    if (!take_trip(step, frame, trip++)) break;
    spend(trip_work);
  }
  for (const Repeat::Stack& stack : step.stacks) frame.bases[stack.stack] = frame.slots[stack.stack].data;
}

bool Executor::take_trip(const Repeat& loop, Frame& frame, int64_t trip) {
  stream_->write(frame.bases[loop.counter], &trip, sizeof trip);
  execute(loop.body, frame);
  if (loop.selector) execute(*loop.selector, frame);
  swap_states(loop, frame);
  for (const Repeat::Stack& stack : loop.stacks)
    push(frame.slots[stack.element], frame.slots[stack.stack], loop);
  return evaluate(loop.continues, frame) != 0;
}

void Executor::swap_states(const Repeat& loop, Frame& frame) {
  for (const auto& [current, next] : loop.states) {
    frame.exchange(current, frame.slots[next]);
    frame.bases[next] = frame.slots[next].data;
  }
}

void Executor::reserve(Slot& stack, int64_t bytes) {
  if (bytes > stack.capacity) {
    Slot larger{.type = stack.type, .shape = stack.shape};
    larger.claim(bytes, device_);
    stream_->copy(larger.data, stack.data, stack.size_in_bytes());
    stack = std::move(larger);
  }
  stack.claim(bytes, device_);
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
  reserve(stack, used + bytes > stack.capacity ? 2 * used + bytes : used + bytes);
  stream_->copy(stack.data + used, element.data, bytes);
  ++stack.shape[0];
}

}  // namespace supple::runtime

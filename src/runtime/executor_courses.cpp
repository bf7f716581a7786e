// Branches and loops that stay on the device.

#include <algorithm>
#include <map>

#include "runtime/course.hpp"
#include "runtime/executor.hpp"

namespace supple::runtime {
namespace {

// Starting a loop on the device costs about as much as this many trips from the host.
constexpr int64_t fewest_trips = 3;
// How many elements a stack first gets room for, if the loop may end early and if it may not.
constexpr int64_t trips_hoped_for = 64;
constexpr int64_t trips_certain = 4096;

using Forms = std::map<SlotId, std::pair<DataType, std::vector<int64_t>>>;

/// Whether all ways through give each slot the same type and shape.
bool agrees(const Stretch& stretch, Forms& forms) {
  return std::ranges::all_of(stretch, [&](const auto& part) {
    if (const auto* fork = std::get_if<Fork>(&part))
      return std::ranges::all_of(fork->ways, [&](const Stretch& way) { return agrees(way, forms); });
    const Leg& leg = std::get<Leg>(part);
    return std::ranges::all_of(leg.region->labels, [&](const Region::Label& label) {
      Forms::mapped_type form{label.type, {}};
      for (const Register size : label.sizes) form.second.push_back(leg.plan->registers[size]);
      return forms.emplace(label.slot, form).first->second == form;
    });
  });
}

std::optional<Selector> selector_of(const ReadElements& read, const Frame& frame) {
  const Slot& slot = frame.slots[read.slot];
  const bool is_one_integer = is_integral(slot.type) && element_count(slot.shape, slot.type) == 1;
  return is_one_integer ? std::optional(Selector{read.slot, slot.type}) : std::nullopt;
}

}  // namespace

bool Executor::may_leave_to_device() const {
  return queues_ && !launches_singly_ && supervision_->observers.empty();
}

bool Executor::chart(const Block& block, Frame& frame, Stretch& stretch) {
  return std::ranges::all_of(block, [&](const Step& step) {
    if (const auto* branch = std::get_if<Branch>(&step.action)) return chart(*branch, frame, stretch);
    const Region& region = frame.program->regions[std::get<RunRegion>(step.action).region];
    stretch.emplace_back(Leg{&frame, &region, prepare(region, frame).first});
    return true;
  });
}

bool Executor::chart(const Branch& branch, Frame& frame, Stretch& stretch) {
  if (!branch.selector) return chart(chosen_block(branch, frame), frame, stretch);
  const std::optional<Selector> choice = selector_of(*branch.selector, frame);
  if (!choice) return false;
  Fork fork{*choice, std::vector<Stretch>(branch.blocks.size())};
  for (std::size_t i = 0; i < branch.blocks.size(); ++i) {
    if (!chart(branch.blocks[i], frame, fork.ways[i])) return false;
  }
  stretch.emplace_back(std::move(fork));
  return true;
}

template <class Part>
bool Executor::chart_course(const Part& part, Course& course) {
  try {
    Forms forms;
    return chart(part, *course.frame, course.body) && agrees(course.body, forms);
  } catch (const RunError&) {  // The way that cannot be planned may never be taken.
    return false;
  }
}

bool Executor::branch_on_device(const Branch& branch, Frame& frame) {
  if (!branch.is_steady || frame.slots[branch.selector->slot].mirror != nullptr) return false;
  Course course{&frame};
  return chart_course(branch, course) && stream_->run(course);
}

std::optional<Progress> Executor::repeat_on_device(const Repeat& loop, Frame& frame, int64_t trip,
                                                   int64_t trips) {
  Course course{&frame, {}, &loop};
  if (trips - trip < fewest_trips || !chart_course(loop.body, course)) return std::nullopt;
  if (loop.selector) course.continues = selector_of(*loop.selector, frame).value();

  const int64_t room = std::max(2 * trip, loop.selector ? trips_hoped_for : trips_certain);
  Progress progress{trip, loop.stacks.empty() ? trips : std::min(trips, room)};
  for (const auto& [element, stack, type, shape] : loop.stacks) {
    int64_t bytes = 0;
    if (__builtin_mul_overflow(frame.slots[element].size_in_bytes(), progress.end, &bytes))
      return std::nullopt;
    try {
      reserve(frame.slots[stack], bytes);
    } catch (const RunError&) {  // The loop may end before it needs that much.
      return std::nullopt;
    }
    frame.bases[stack] = frame.slots[stack].data;
  }
  stream_->write(frame.bases[loop.counter], &progress, sizeof progress);
  if (!stream_->run(course)) return std::nullopt;
  stream_->read(&progress, frame.bases[loop.counter], sizeof progress);

  if ((progress.trip - trip) % 2 != 0) swap_states(loop, frame);
  for (const Repeat::Stack& stack : loop.stacks) frame.slots[stack.stack].shape[0] = progress.trip;
  return progress;
}

}  // namespace supple::runtime

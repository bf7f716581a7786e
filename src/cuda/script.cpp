#include "cuda/script.hpp"

#include <algorithm>
#include <utility>

#include "cuda/bundles.hpp"
#include "cuda/kernels/control.hpp"
#include "cuda/lanes.hpp"

namespace supple::cuda {
namespace {

constexpr int runs_before_contests = 8;
constexpr int64_t max_stacking_blocks = 256;

static_assert(weights_base == runtime::weights_base && workspace_base == runtime::workspace_base);
static_assert(sizeof(LoopProgress) == sizeof(runtime::Progress));

Digest digest_of(std::span<const std::uint64_t> words) { return Digest::of(std::as_bytes(words)); }

int aligned(int64_t bytes) {
  return static_cast<int>(divide_up(bytes, argument_alignment) * argument_alignment);
}

std::uint64_t word(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

Selection selection_of(runtime::Selector selector) { return {{0, selector.slot}, size_of(selector.type)}; }

/// Whether the kernel at `index` is a norm that the next one can do on its way. Each block of that one then
/// reads the norm's input, which none may overwrite, and only one writes the result, which none may read.
bool is_absorbed(const runtime::Plan& plan, int index) {
  const NormedRow& made = work_of(plan.kernels[index])->row;
  const Work* next =
      made.is_made && index + 1 < std::ssize(plan.kernels) ? work_of(plan.kernels[index + 1]) : nullptr;
  if (next == nullptr) return false;
  const NormedRow& taken = next->row;
  if (taken.is_made || taken.address.base != made.address.base ||
      taken.address.offset != made.address.offset || taken.columns != made.columns) {
    return false;
  }
  return std::ranges::count_if(plan.launches[index + 1]->uses, [&](const runtime::Use& use) {
           return conflict({&use, 1}, plan.launches[index]->uses);
         }) == 1;
}

}  // namespace

int Script::add_passage(std::span<const std::byte> arguments, Digest digest) {
  passages.push_back({arguments, digest, bytes});
  add_outline({arguments.size()});
  return std::exchange(bytes, bytes + aligned(std::ssize(arguments)));
}

int Script::add_copy(std::span<const std::byte> head, std::span<const std::byte> tail) {
  std::vector<std::byte>& copy = copies_.emplace_back(head.size() + tail.size());
  std::ranges::copy(tail, std::ranges::copy(head, copy.begin()).out);
  return add_passage(copy, Digest::of(copy));
}

void Script::add_outline(const Step& step) {
  const auto pair = [](unsigned high, unsigned low) { return std::uint64_t{high} << 32 | low; };
  add_outline({word(step.function), pair(step.grid.x, step.grid.y << 16 | step.grid.z),
               pair(step.threads << 20 | step.shared_bytes, step.offset)});
}

void Script::finish() {
  outline = digest_of(outline_);
  outline_ = {};
}

PlanScript& PlanScript::of(const runtime::Leg& leg) {
  if (!leg.plan->recording) leg.plan->recording = std::make_unique<PlanScript>(leg);
  return static_cast<PlanScript&>(*leg.plan->recording);
}

PlanScript::PlanScript(const runtime::Leg& leg) {
  static std::atomic<std::uint64_t> count = 0;
  id_ = ++count;
  const runtime::Plan& plan = *leg.plan;
  passages.reserve(plan.kernels.size());
  groups.reserve(plan.kernels.size());
  cues_.reserve(plan.kernels.size());
  for (int first = 0; first < std::ssize(plan.kernels); first = groups.back().end) {
    const auto first_cue = static_cast<int>(cues_.size());
    int taken = add_bundle(plan, first);
    if (taken == 0) taken = add_kernel(plan, first);
    groups.push_back({first, first + taken, first_cue, static_cast<int>(cues_.size())});
    for (int i = first; i < first + taken; ++i) add_outline({word(plan.launches[i])});
    for (const Cue& cue : cues(groups.back())) add_outline(cue.step);
  }
  finish();
}

int PlanScript::add_passage(const Work& work) {
  draws = draws || work.draws;
  add_outline({work.uses_scratch});
  return Script::add_passage({work.arguments.begin(), work.arguments.end()}, work.digest);
}

int PlanScript::add_bundle(const runtime::Plan& plan, int first) {
  const auto [count, grid, strands] = bundle_at(plan, first);
  if (count < 2) return 0;
  const std::span kernels = std::span(plan.kernels).subspan(first, count);
  std::vector<Member> members(count);
  int end = aligned(static_cast<int64_t>(sizeof(BundleArguments) + count * sizeof(Member)));
  for (int i = 0; i < count; ++i) {
    const Work& work = *work_of(kernels[i]);
    const Membership& membership = work.kernel->membership;
    members[i] = {static_cast<std::int16_t>(membership.body),
                  static_cast<std::int16_t>(std::ranges::find(strands, membership.strand) - strands.begin()),
                  std::exchange(end, end + aligned(work.arguments.size)), word(plan.launches[first + i])};
  }
  const int offset = add_arguments(BundleArguments{count, end}, std::span<const Member>(members));
  for (const runtime::BoundKernel& kernel : kernels) add_passage(*work_of(kernel));
  cues_.push_back({{work_of(kernels[0])->kernel->membership.bundle.get(), grid, usual_threads, 0, offset}});
  return count;
}

int PlanScript::add_kernel(const runtime::Plan& plan, int index) {
  if (work_of(plan.kernels[index]) == nullptr) {
    calls_application = true;
    return 1;
  }
  const int norm = is_absorbed(plan, index) ? add_passage(*work_of(plan.kernels[index++])) : -1;
  const Work& work = *work_of(plan.kernels[index]);
  const int offset = add_passage(work);
  for (Step step : work.steps) {
    step.offset += offset;
    cues_.push_back({step, word(plan.launches[index]), norm});
  }
  return norm >= 0 ? 2 : 1;
}

void PlanScript::note_run(const runtime::Leg& leg, Contests& contests) {
  if (++runs_ == runs_before_contests) contest_ = contests.enter(leg);
  if (!contest_.valid() || contest_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  Winners winners = contest_.get();
  if (std::ranges::any_of(winners, [](const auto& rival) { return rival != nullptr; }))
    winners_ = std::move(winners);
}

Digest PlanScript::graph_key(const runtime::Leg& leg) const {
  if (!calls_application && winners_.empty()) return outline;
  std::vector<std::uint64_t> words{id_, winners_.size()};
  for (std::size_t i = 0; i < leg.plan->kernels.size(); ++i) {
    if (work_of(leg.plan->kernels[i]) != nullptr) continue;
    for (const runtime::Use& use : leg.plan->launches[i]->uses)
      words.push_back(word(leg.frame->bases[use.base]));
  }
  return digest_of(words);
}

CourseScript::CourseScript(const runtime::Course& course, const Gpu& gpu)
    : is_loop(course.loop != nullptr), gpu_(gpu) {
  add_outline({word(course.loop)});
  parts = add(course.body);
  if (is_loop) add_trip_end(course);
  finish();
}

CourseScript::Parts CourseScript::add(const runtime::Stretch& stretch) {
  Parts added;
  add_outline({stretch.size()});
  for (const auto& part : stretch) {
    if (const auto* leg = std::get_if<runtime::Leg>(&part)) {
      const PlanScript& script = PlanScript::of(*leg);
      added.push_back({*leg, {.offset = bytes}});
      for (const Passage& passage : script.passages) add_passage(passage.bytes, passage.digest);
      add_outline({script.outline.high, script.outline.low});
      draws = draws || script.draws;
      calls_application = calls_application || script.calls_application;
    } else {
      const auto& [choice, ways] = std::get<runtime::Fork>(part);
      Part fork{{},
                add_control(gpu_.controls.choose,
                            add_arguments(ChooseArguments{selection_of(choice), std::ssize(ways) - 1}))};
      add_outline({ways.size()});
      for (const runtime::Stretch& way : ways) fork.ways.push_back(add(way));
      added.push_back(std::move(fork));
    }
  }
  return added;
}

void CourseScript::add_trip_end(const runtime::Course& course) {
  const runtime::Repeat& loop = *course.loop;
  const math::Address progress{0, loop.counter};
  for (const runtime::Repeat::Stack& stack : loop.stacks) {
    const int64_t size = course.frame->slots[stack.element].size_in_bytes();
    if (size == 0) continue;
    const int64_t blocks = std::min(divide_up(size, usual_threads * parcel_word_bytes), max_stacking_blocks);
    const StackArguments stacking{progress, {0, stack.element}, {0, stack.stack}, size};
    parts.push_back({{},
                     add_control(gpu_.controls.stack, add_arguments(stacking),
                                 {static_cast<unsigned>(blocks)}, usual_threads)});
  }
  const AdvanceArguments advancing{progress, selection_of(course.continues), std::ssize(loop.states)};
  static_assert(sizeof(Swap) == sizeof(runtime::Repeat::State));
  parts.push_back({{}, add_control(gpu_.controls.advance, add_arguments(advancing, std::span(loop.states)))});
}

Step CourseScript::add_control(const SharedFunction& function, int offset, Grid grid, unsigned threads) {
  const Step step{function.get(), grid, threads, 0, offset};
  add_outline(step);
  return step;
}

}  // namespace supple::cuda

#include "cuda/script.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "cuda/kernels/control.hpp"

namespace supple::cuda {
namespace {

constexpr int runs_before_contests = 8;
constexpr int64_t max_stacking_blocks = 256;

static_assert(weights_base == runtime::weights_base && workspace_base == runtime::workspace_base);
static_assert(sizeof(LoopProgress) == sizeof(runtime::Progress));

template <class T>
Digest digest_of(const std::vector<T>& values) {
  const XXH128_hash_t hash =
      XXH3_128bits(values.empty() ? static_cast<const void*>("") : values.data(), values.size() * sizeof(T));
  return {hash.high64, hash.low64};
}

std::uint64_t word(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

Selection selection_of(runtime::Selector selector) { return {{0, selector.slot}, size_of(selector.type)}; }

}  // namespace

int Script::add_arguments(std::span<const std::byte> bytes) {
  const auto start =
      static_cast<int>(divide_up(std::ssize(arguments), argument_alignment) * argument_alignment);
  arguments.resize(start);
  arguments.insert(arguments.end(), bytes.begin(), bytes.end());
  return start;
}

void Script::add_outline(const Step& step) {
  add_outline({word(step.function), step.grid.x, step.grid.y, step.grid.z, step.threads, step.shared_bytes,
               static_cast<std::uint64_t>(step.offset)});
}

void Script::finish() {
  contents = digest_of(arguments);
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
  for (std::size_t i = 0; i < leg.plan->kernels.size(); ++i) {
    const Work* work = work_of(leg.plan->kernels[i]);
    offsets.push_back(work != nullptr ? add_arguments({work->arguments.begin(), work->arguments.end()}) : 0);
    add_outline({word(leg.plan->launches[i]), arguments.size(), work != nullptr && work->uses_scratch});
    calls_application = calls_application || work == nullptr;
    if (work == nullptr) continue;
    draws = draws || work->draws;
    for (const Step& step : work->steps) add_outline(step);
  }
  finish();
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
      added.push_back({*leg, {.offset = add_arguments(script.arguments)}});
      add_outline({script.outline.high, script.outline.low, script.arguments.size()});
      draws = draws || script.draws;
      calls_application = calls_application || script.calls_application;
    } else {
      const auto& [choice, ways] = std::get<runtime::Fork>(part);
      Part fork{
          {}, add_control(gpu_.controls.choose, ChooseArguments{selection_of(choice), std::ssize(ways) - 1})};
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
    const int64_t bytes = course.frame->slots[stack.element].size_in_bytes();
    if (bytes == 0) continue;
    const int64_t blocks = std::min(divide_up(bytes, usual_threads * parcel_word_bytes), max_stacking_blocks);
    const StackArguments stacking{progress, {0, stack.element}, {0, stack.stack}, bytes};
    parts.push_back(
        {{}, add_control(gpu_.controls.stack, stacking, {static_cast<unsigned>(blocks)}, usual_threads)});
  }
  const AdvanceArguments advancing{progress, selection_of(course.continues), std::ssize(loop.states)};
  parts.push_back({{}, add_control(gpu_.controls.advance, advancing)});
  static_assert(sizeof(Swap) == sizeof(runtime::Repeat::State));
  const std::span swaps = std::as_bytes(std::span(loop.states));
  arguments.insert(arguments.end(), swaps.begin(), swaps.end());
}

template <class Arguments>
Step CourseScript::add_control(const SharedFunction& function, const Arguments& arguments, Grid grid,
                               unsigned threads) {
  const Step step{function.get(), grid, threads, 0, add_arguments(std::as_bytes(std::span(&arguments, 1)))};
  add_outline(step);
  return step;
}

}  // namespace supple::cuda

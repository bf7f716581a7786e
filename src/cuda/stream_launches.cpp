// How a stream runs kernels, plans and courses: directly when they are new, and as graphs when they return.

#include <algorithm>

#include "base/error.hpp"
#include "cuda/launch.hpp"
#include "cuda/stream.hpp"
#include "runtime/executor.hpp"

namespace supple::cuda {
namespace {

// In bytes touched, which take a GPU some milliseconds. So long a plan gains nothing from a graph, and could
// not be stopped inside one.
constexpr int64_t most_queued_work = int64_t{16} << 30;
constexpr std::size_t smallest_table = 256;

}  // namespace

Run Stream::prepare_run(const runtime::Frame& frame, bool draws) {
  // A failure names its launch, which must still be there when the host hears of it.
  if (!std::ranges::contains(kept_programs_, frame.program)) kept_programs_.push_back(frame.program);

  const std::vector<std::byte*>& bases = frame.bases;
  if (bases.size() > table_size_) {
    const std::size_t size = std::max(2 * bases.size(), smallest_table);
    table_ = gpu_.memory.allocate(static_cast<int64_t>(size * sizeof(void*)));
    table_size_ = size;
    table_on_host_.clear();
  }
  if (table_on_host_ != bases) {
    write(table_.get(), static_cast<const void*>(bases.data()), std::ssize(bases) * int64_t{sizeof(void*)});
    table_on_host_ = bases;
  }
  if (draws && !std::exchange(has_draw_, true))
    write(control_.get() + offsetof(Control, draw), &executor().next_draw(), sizeof(math::Draw));
  return {reinterpret_cast<char**>(table_.get()), reinterpret_cast<char*>(bases[runtime::workspace_base]),
          reinterpret_cast<math::FloatStatus*>(bases[runtime::status_base]),
          reinterpret_cast<Control*>(control_.get())};
}

void Stream::provide_arguments(Replay& replay, const Script& script) {
  if (!replay.arguments) replay.arguments = gpu_.memory.allocate(script.bytes);
  replay.contents.resize(script.passages.size());
  for (Digest* held = replay.contents.data(); const auto& [bytes, digest, offset] : script.passages) {
    if (*held != digest) write(replay.arguments.get() + offset, bytes.data(), std::ssize(bytes));
    *held++ = digest;
  }
}

void Stream::launch_step(const Step& step, const std::byte* arguments, const Run& run) {
  mark_busy();
  const bool overlaps = !uploads_.send(handle()) && follows_our_kernel_ && gpu_.overlaps_launches();
  cuda::launch(step, arguments + step.offset, run, handle(), overlaps);
  follows_our_kernel_ = true;
}

bool Stream::provide_graph(Replay& replay, const Run& run, const std::function<Graph()>& build) {
  if (replay.is_refused || (replay.graph.executable && replay.run == run)) return !replay.is_refused;
  queue();  // So that no waiting write is captured.
  try {
    replay.graph = build();
    replay.run = run;
  } catch (const Error& error) {
    replay.is_refused = true;
    device_.log(fmt::format("launching without a graph: {}", error.what()));
  }
  return !replay.is_refused;
}

void Stream::launch_graph(const Graph& graph) {
  check(cuGraphLaunch(graph.executable.get(), queue()), "launching a graph");
}

void Stream::pace(int64_t work) {
  queued_work_ += work;
  if (queued_work_ > most_queued_work) synchronize();
}

void Stream::launch(const Work& work) {
  const Run run = prepare_run(executor().frame(), work.draws);
  const Memory arguments = gpu_.memory.allocate(work.arguments.size);
  write(arguments.get(), work.arguments.data, work.arguments.size);
  restart_timing();
  for (const Step& step : work.steps) launch_step(step, arguments.get(), run);
}

void Stream::call_application(const runtime::BoundKernel& kernel, const runtime::Launch& launch) try {
  kernel.launch(kernel.args, *this);
} catch (const Error&) {
  rethrow_within(launch.origins);
}

std::byte* Stream::rival_scratch() {
  if (!rival_scratch_) rival_scratch_ = gpu_.memory.allocate(Rival::scratch_bytes);
  return rival_scratch_.get();
}

void Stream::launch_directly(const runtime::Leg& leg, const PlanScript& script, const std::byte* arguments,
                             const Run& run) {
  const runtime::Plan& plan = *leg.plan;
  for (const PlanScript::Group& group : script.groups) {
    if (const Rival* rival = script.rival(group); rival != nullptr && rival_scratch_) {
      rival->launch(queue(), reinterpret_cast<std::byte*>(run.workspace), rival_scratch_.get());
    } else if (work_of(plan.kernels[group.first]) != nullptr) {
      for (const Cue& cue : script.cues(group))
        launch_step(cue.step, arguments, cue.completed(run, arguments));
    } else {
      call_application(plan.kernels[group.first], *plan.launches[group.first]);
    }
    for (int i = group.first; i < group.end; ++i) pace(plan.registers[plan.launches[i]->work]);
  }
}

Stream::Manner Stream::run(const runtime::Leg& leg) {
  if (leg.plan->kernels.empty()) return {};
  PlanScript& script = PlanScript::of(leg);
  script.note_run(leg, device_.contests());
  if (!rival_scratch_ && !script.winners().empty() && device_.has_plenty_of_room(Rival::scratch_bytes))
    rival_scratch();
  const Run run = prepare_run(*leg.frame, script.draws);
  const auto [replay, has_returned] = Replays::of(*leg.frame).find(script.graph_key(leg));
  provide_arguments(*replay, script);
  // One launch is no quicker as a graph.
  const bool is_worth_a_graph =
      (script.groups.size() > 1 || !script.winners().empty()) && leg.plan->work <= most_queued_work;
  const std::byte* arguments = replay->arguments.get();
  if (!has_returned || !is_worth_a_graph ||
      !provide_graph(*replay, run, [&] { return build_graph(leg, arguments, run, *this); })) {
    launch_directly(leg, script, arguments, run);
    return {};
  }
  launch_graph(replay->graph);
  pace(leg.plan->work);
  return {true, replay->graph.lanes};
}

bool Stream::run(const runtime::Course& course) {
  const CourseScript script(course, gpu_);
  if (script.calls_application) return false;
  const auto [replay, has_returned] = Replays::of(*course.frame).find(script.outline);
  if (!has_returned && !script.is_loop) return false;
  const Run run = prepare_run(*course.frame, script.draws);
  provide_arguments(*replay, script);
  const std::byte* arguments = replay->arguments.get();
  if (!provide_graph(*replay, run, [&] { return build_graph(script, arguments, run, *this); })) return false;
  launch_graph(replay->graph);
  if (script.is_loop) table_on_host_.clear();  // It swaps the states' bases.
  return true;
}

}  // namespace supple::cuda

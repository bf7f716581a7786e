#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

#include <supple/error.hpp>

#include "math/float_status.hpp"
#include "math/random.hpp"
#include "runtime/course.hpp"
#include "runtime/observer.hpp"

namespace supple::runtime {

/// What may stop a run, and who watches it.
struct Supervision {
  std::optional<double> timeout;
  const std::atomic<bool>* cancelled = nullptr;
  const std::function<void()>* poll = nullptr;  ///< Called every few milliseconds; may throw.
  std::span<const std::shared_ptr<Observer>> observers;
  Observer* on_failure = nullptr;  ///< Told only of a kernel that fails, so it does not slow a run.
  const std::function<void()>* before_effects =
      nullptr;  ///< The last chance to stop a run that can be repeated.
  /// From which the timeout counts, however many tries a run takes.
  std::chrono::steady_clock::time_point start =
      timeout ? std::chrono::steady_clock::now() : decltype(start)();
};

/// Counts planning over all the executors of a model.
struct PlanningTotals {
  std::atomic<int64_t> plans{0};
  std::atomic<int64_t> launches{0};
  std::atomic<int64_t> nanoseconds{0};
};

/// Runs programs for one context, one call at a time. It owns the stream and the workspace.
class Executor {
 public:
  Executor(Device& device, PlanningTotals& totals, int stream_id);

  Device& device() const { return device_; }
  Stream& stream() const { return *stream_; }
  Slot& workspace() { return workspace_; }
  int id() const { return stream_id_; }

  /// The float status lives on the device from the first `write_status` on.
  void write_status(const math::StickyStatus& status);
  math::StickyStatus read_status();
  std::vector<math::FloatStatus::Fault> read_faults();
  /// Whether the latest run called an operator that is not pure.
  bool has_had_effects() const { return has_had_effects_; }

  /// Runs from now on are tries at this step, and all make the same random draws. Those differ for each seed,
  /// step and executor.
  void start_step(std::uint64_t seed, int64_t number) {
    step_ = number;
    draw_ = {seed, static_cast<std::uint64_t>(stream_id_), static_cast<std::uint64_t>(number)};
  }

  // For kernels, while they run.

  const math::Draw& next_draw() {
    ++draw_.launch;
    return draw_;
  }
  /// Comes before an operator that is not pure.
  void note_effect() {
    if (!has_had_effects_ && supervision_->before_effects != nullptr) (*supervision_->before_effects)();
    has_had_effects_ = true;
  }
  Frame& frame() const { return *frame_; }
  int64_t step() const { return step_; }
  /// Throws if the run should stop.
  void poll();

  /// Leaves each output, with its type and shape, in the memory that its slot has if that is enough.
  /// An input keeps its value, though carried state may move. Returns the variant that ran.
  const Program& run(Function& function, CallSite& site, std::span<Slot* const> inputs,
                     std::span<Slot* const> outputs, const Supervision& supervision);

 private:
  using Clock = std::chrono::steady_clock;

  const Program& call(Function& function, CallSite& site, std::span<Slot* const> inputs,
                      std::span<Slot* const> outputs);
  Frame& choose_variant(Function& function, CallSite& site, std::span<Slot* const> inputs);
  bool admits(Frame& frame, std::span<Slot* const> inputs);
  void attach(Frame& frame, const Program::Input& input, Slot& slot);
  void read_symbols(Slot& slot, std::span<const int> symbols, Frame& frame);
  int64_t evaluate(const SizeExpression& expression, const Frame& frame);

  void execute(const Block& block, Frame& frame);
  void execute(const RunRegion& step, Frame& frame);
  void execute(const BindSizes& step, Frame& frame);
  void execute(const ReadElements& step, Frame& frame);
  void execute(const Forward& step, Frame& frame);
  void execute(const Branch& step, Frame& frame);
  void execute(const Repeat& step, Frame& frame);
  void execute(const Call& step, Frame& frame);
  const Block& chosen_block(const Branch& branch, const Frame& frame);
  /// Returns whether the loop goes on.
  bool take_trip(const Repeat& loop, Frame& frame, int64_t trip);
  static void swap_states(const Repeat& loop, Frame& frame);
  void push(const Slot& element, Slot& stack, const Repeat& loop);
  /// Makes room, and keeps the value.
  void reserve(Slot& stack, int64_t bytes);

  bool may_leave_to_device() const;
  bool chart(const Block& block, Frame& frame, Stretch& stretch);
  bool chart(const Branch& branch, Frame& frame, Stretch& stretch);
  template <class Part>
  bool chart_course(const Part& part, Course& course);
  /// These two give nothing, having run nothing, if the host must do it.
  bool branch_on_device(const Branch& branch, Frame& frame);
  std::optional<Progress> repeat_on_device(const Repeat& loop, Frame& frame, int64_t trip, int64_t trips);

  /// Finds or makes the plan, and claims its memory. Also tells whether the plan is new.
  std::pair<Plan*, bool> prepare(const Region& region, Frame& frame);
  Plan& make_plan(const Region& region, Frame& frame);
  void launch(const Region& region, Plan& plan);
  void launch_observed(const RegionRun& run);
  void replay_observed(RegionRun run, const Leg& leg);
  /// In a handler: tells of a kernel's failure, and throws it on with the kernel's nodes named.
  [[noreturn]] void fail_in(const RegionRun& run, std::size_t index, const Error& error);

  /// Looks for a reason to stop, once enough work has been done since the last look.
  void spend(int64_t work) {
    budget_ -= work;
    if (budget_ < 0) poll();
  }

  Device& device_;
  PlanningTotals& totals_;
  int stream_id_;
  bool queues_;                   // Whether the device queues its work.
  bool launches_singly_ = false;  // Whether someone must see each kernel end, in this run.
  std::unique_ptr<Stream> stream_;
  Slot workspace_;
  Memory status_;
  bool has_had_effects_ = false;
  math::Draw draw_;
  std::vector<int64_t> registers_;
  std::vector<int64_t> host_words_;
  int64_t step_ = 0;

  const Supervision* supervision_ = nullptr;
  Frame* frame_ = nullptr;
  int64_t budget_ = 0;
  std::optional<Clock::time_point> last_poll_;
};

}  // namespace supple::runtime

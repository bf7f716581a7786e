#pragma once

// A plan or a course in the form that the GPU runs: one block of arguments, and launches that point into it.

#include "cuda/work.hpp"
#include "runtime/course.hpp"

namespace supple::cuda {

/// Arguments, with what tells one arrangement of launches from another.
class Script {
 public:
  /// The arguments of one kernel. From one shape to the next, only those that have changed are uploaded.
  struct Passage {
    std::span<const std::byte> bytes;
    Digest digest;
    int offset = 0;
  };

  Script() = default;
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;

  std::vector<Passage> passages;
  int bytes = 0;   ///< Of all of them.
  Digest outline;  ///< Scripts with the same one can share a graph.

 protected:
  ~Script() = default;

  /// These return where the arguments start. The first only refers to them.
  int add_passage(std::span<const std::byte> arguments, Digest digest);
  template <class Head, class Tail = std::byte>
  int add_arguments(const Head& head, std::span<const Tail> tail = {}) {
    return add_copy(std::as_bytes(std::span(&head, 1)), std::as_bytes(tail));
  }
  void add_outline(std::initializer_list<std::uint64_t> words) {
    for (const std::uint64_t word : words) outline_.push_back(word);
  }
  void add_outline(const Step& step);
  void finish();

 private:
  int add_copy(std::span<const std::byte> head, std::span<const std::byte> tail);

  std::vector<std::uint64_t> outline_;
  std::vector<std::vector<std::byte>> copies_;
};

/// A step with all that its launch takes. Offsets are among the script's arguments.
struct Cue {
  Step step;
  std::uint64_t token = 0;
  int norm = -1;  ///< The offset for `Run::norm`, if any.

  Run completed(Run run, const std::byte* arguments) const {
    run.token = token;
    run.norm = norm >= 0 ? arguments + norm : nullptr;
    return run;
  }
};

/// What the device keeps beside a plan.
class PlanScript final : public runtime::Recording, public Script {
 public:
  /// Makes it if the plan has none yet.
  static PlanScript& of(const runtime::Leg& leg);

  explicit PlanScript(const runtime::Leg& leg);

  /// Kernels that are launched as one: mostly just one, or a bundle, or a norm with the product after it.
  struct Group {
    int first = 0;
    int end = 0;
    int first_cue = 0;
    int end_cue = 0;
  };

  std::span<const Cue> cues(const Group& group) const {
    return {cues_.begin() + group.first_cue, cues_.begin() + group.end_cue};
  }

  /// Counts a run. A plan that keeps returning has its contests held, and later takes up their winners.
  void note_run(const runtime::Leg& leg, Contests& contests);

  /// The outline, with all else that a graph of this plan would hold: what plug-ins and libraries launch is
  /// fixed to the shape, and to the addresses of this run.
  Digest graph_key(const runtime::Leg& leg) const;

  const Rival* rival(const Group& group) const {
    return winners_.empty() || group.end - group.first > 1 ? nullptr : winners_[group.first].get();
  }
  const Winners& winners() const { return winners_; }

  std::vector<Group> groups;
  bool draws = false;
  bool calls_application = false;

 private:
  /// These return how many kernels they took.
  int add_bundle(const runtime::Plan& plan, int first);
  int add_kernel(const runtime::Plan& plan, int index);
  int add_passage(const Work& work);

  std::vector<Cue> cues_;
  std::uint64_t id_;
  int64_t runs_ = 0;
  std::future<Winners> contest_;
  Winners winners_;  // Empty unless a rival has won.
};

/// A course as a tree of plans and control kernels.
class CourseScript final : public Script {
 public:
  struct Part;
  using Parts = std::vector<Part>;
  struct Part {
    runtime::Leg leg;         ///< If it is a plan, whose arguments start at `step.offset`.
    Step step;                ///< If not, a control kernel.
    std::vector<Parts> ways;  ///< That the kernel chooses between.
  };

  CourseScript(const runtime::Course& course, const Gpu& gpu);

  Parts parts;  ///< For a loop, the last is the kernel that ends a trip.
  bool is_loop = false;
  bool draws = false;
  bool calls_application = false;

 private:
  Parts add(const runtime::Stretch& stretch);
  void add_trip_end(const runtime::Course& course);
  Step add_control(const SharedFunction& function, int offset, Grid grid = {}, unsigned threads = 1);

  const Gpu& gpu_;
};

}  // namespace supple::cuda

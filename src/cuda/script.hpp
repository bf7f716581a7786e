#pragma once

// A plan or a course in the form that the GPU runs: one block of arguments, and launches that point into it.

#include "cuda/work.hpp"
#include "runtime/course.hpp"

namespace supple::cuda {

struct Digest {
  std::uint64_t high = 0;
  std::uint64_t low = 0;
  auto operator<=>(const Digest&) const = default;
};

/// Arguments, with what tells one set of them and one arrangement of launches from another.
class Script {
 public:
  /// Returns where they start.
  int add_arguments(std::span<const std::byte> bytes);
  void add_outline(std::initializer_list<std::uint64_t> words) { outline_.insert(outline_.end(), words); }
  void add_outline(const Step& step);
  void finish();

  std::vector<std::byte> arguments;
  Digest contents;  ///< Of the arguments.
  Digest outline;   ///< Scripts with the same one can share a graph.

 private:
  std::vector<std::uint64_t> outline_;
};

/// What the device keeps beside a plan.
class PlanScript final : public runtime::Recording, public Script {
 public:
  /// Makes it if the plan has none yet.
  static PlanScript& of(const runtime::Leg& leg);

  explicit PlanScript(const runtime::Leg& leg);

  /// Counts a run. A plan that keeps returning has its contests held, and later takes up their winners.
  void note_run(const runtime::Leg& leg, Contests& contests);

  /// The outline, with all else that a graph of this plan would hold: what plug-ins and libraries launch is
  /// fixed to the shape, and to the addresses of this run.
  Digest graph_key(const runtime::Leg& leg) const;

  const Rival* rival(std::size_t kernel) const { return winners_.empty() ? nullptr : winners_[kernel].get(); }
  const Winners& winners() const { return winners_; }

  std::vector<int> offsets;  ///< Of each kernel's arguments.
  bool draws = false;
  bool calls_application = false;

 private:
  std::uint64_t id_;
  int64_t runs_ = 0;
  std::future<Winners> contest_;
  Winners winners_;  // Empty unless a rival has won.
};

/// A course as a tree of plans and control kernels.
class CourseScript : public Script {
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
  template <class Arguments>
  Step add_control(const SharedFunction& function, const Arguments& arguments, Grid grid = {},
                   unsigned threads = 1);

  const Gpu& gpu_;
};

}  // namespace supple::cuda

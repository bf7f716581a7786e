#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <supple/operator.hpp>

namespace supple::ops::ml {

using std::int64_t;

/// Decision trees, as any of the operators describes them.
struct Trees {
  /// The first seven are in the order of TreeEnsemble's numbers.
  enum class Test : std::uint8_t { at_most, less, at_least, greater, equal, not_equal, member, leaf };
  enum class Combine : std::uint8_t { mean, sum, min, max };

  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  /// Several may have the same child.
  struct Node {
    Test test = Test::leaf;
    bool nan_passes = false;
    int64_t feature = 0;
    double threshold = 0;
    int64_t if_true = 0;
    int64_t if_false = 0;
    std::vector<double> members;
    std::vector<Vote> votes;
  };

  std::vector<Node> nodes;
  std::vector<int64_t> roots;
  int64_t targets = 0;
  Combine combine = Combine::sum;
};

/// Trees compiled to one kind of step, which has no branch for the processor to mispredict. Several walks go
/// in lockstep, so that each hides the latency of the others' loads.
class Forest {
 public:
  /// Throws `ModelError` for a cycle, or a position out of range.
  explicit Forest(const Trees& trees);

  /// The fewest that a row needs.
  int64_t features() const { return features_; }

  /// From the float32 or float64 `[rows, features]` of input 0 to the float64 `[rows, targets]` of output 0.
  /// A target with no votes gets 0.
  void score(Call call) const;

 private:
  class Compiler;

  static constexpr int lanes = 8;
  using Walks = std::array<std::uint32_t, lanes>;

  /// Leads to step `next` if its column is at most `value`, and otherwise to the one after that.
  /// A leaf reads column 0, which is NaN, and so leads back to itself.
  struct Step {
    double value;          ///< Of a leaf: its weight, or in a tree with no one target, where its votes start.
    std::uint32_t column;  ///< Times `lanes`.
    std::uint32_t next;
  };

  /// A test that NaN must pass reads the negated feature, with its two ways swapped.
  struct Column {
    int64_t feature;
    double sign;
  };

  struct Tree {
    std::uint32_t root;
    int64_t target;  ///< -1 unless each leaf has one vote, and all for this.
  };

  template <int lane_stride>
  void descend(Walks& walks, const double* group) const;
  template <class T>
  void load(const T* rows, int64_t count, int64_t width, double* groups) const;
  template <class Combine>
  void vote(const double* groups, int64_t count, double* scores, Combine combine) const;

  std::vector<Step> steps_;
  std::vector<Column> columns_;  // From column 1 on.
  std::vector<Tree> trees_;
  std::vector<Trees::Vote> votes_;  // Those of a leaf end with one for target -1.
  int64_t features_ = 0;
  int64_t targets_;
  Trees::Combine combine_;
};

}  // namespace supple::ops::ml

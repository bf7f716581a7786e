#include "ops/ml/forest.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/error.hpp"
#include "base/memory.hpp"

namespace supple::ops::ml {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// What the numbers less than `x` are at most.
double below(double x) { return x == -infinity ? nan : std::nextafter(x, -infinity); }

}  // namespace

/// A step stands for its whole subtree and may be copied, so trees are compiled from the leaves up.
class Forest::Compiler {
 public:
  Compiler(const Trees& trees, Forest& forest)
      : nodes_(trees.nodes), forest_(forest), marks_(nodes_.size()) {}

  Tree compile(int64_t root) {
    const std::vector<int64_t> order = children_first(root);
    std::optional<int64_t> target;
    for (const int64_t index : order) {
      const Trees::Node& node = nodes_[index];
      if (node.test != Trees::Test::leaf) continue;
      const int64_t own = node.votes.size() == 1 ? node.votes[0].target : -1;
      target = target.value_or(own) == own ? own : -1;
    }
    for (const int64_t index : order) {
      const Trees::Node& node = nodes_[index];
      marks_[index].step = node.test == Trees::Test::leaf ? leaf(node, *target >= 0) : branch(node);
    }
    return {place(marks_[root].step), *target};
  }

 private:
  struct Mark {
    int64_t entered = 0;  ///< In which walk, counting from 1.
    int64_t left = 0;
    Step step{};
  };

  std::vector<int64_t> children_first(int64_t root) {
    const int64_t walk = ++walks_;
    std::vector<int64_t> order;
    std::vector<int64_t> path;
    const auto enter = [&](int64_t index) {
      require<ModelError>(0 <= index && index < std::ssize(nodes_), "a tree leads to a node that it lacks");
      if (marks_[index].left == walk) return false;
      require<ModelError>(marks_[index].entered != walk, "a tree has a cycle");
      marks_[index].entered = walk;
      path.push_back(index);
      return true;
    };
    for (enter(root); !path.empty();) {
      const Trees::Node& node = nodes_[path.back()];
      if (node.test != Trees::Test::leaf && (enter(node.if_true) || enter(node.if_false))) continue;
      marks_[path.back()].left = walk;
      order.push_back(path.back());
      path.pop_back();
    }
    return order;
  }

  std::uint32_t place(Step step) {
    constexpr std::size_t most = std::size_t{1} << 28;
    require<UnsupportedError>(forest_.steps_.size() < most, "trees of more than {} nodes", most);
    const auto index = static_cast<std::uint32_t>(forest_.steps_.size());
    if (step.column == 0) step.next = index - 1;
    forest_.steps_.push_back(step);
    return index;
  }

  Step leaf(const Trees::Node& node, bool holds_weight) {
    for (const Trees::Vote& vote : node.votes) {
      require<ModelError>(0 <= vote.target && vote.target < forest_.targets_,
                          "a leaf votes for target {}, but there are {}", vote.target, forest_.targets_);
    }
    if (holds_weight) return {node.votes[0].weight};
    std::vector<Trees::Vote>& votes = forest_.votes_;
    const auto first = static_cast<double>(votes.size());
    // Most leaves of a forest's classifiers have one class, and zeros for the rest.
    const bool adds = forest_.combine_ <= Trees::Combine::sum;
    std::ranges::copy_if(node.votes, std::back_inserter(votes),
                         [&](const Trees::Vote& vote) { return !adds || vote.weight != 0; });
    votes.push_back({-1});
    return {first};
  }

  Step branch(const Trees::Node& node) {
    using enum Trees::Test;
    const int64_t feature = node.feature;
    require<ModelError>(0 <= feature && feature < max_size, "a node tests feature {}", feature);
    forest_.features_ = std::max(forest_.features_, feature + 1);
    Step yes = marks_[node.if_true].step;
    Step no = marks_[node.if_false].step;
    const bool is_negated = node.test == at_least || node.test == greater || node.test == not_equal;
    // No number is greater than NaN, though none is at most NaN either.
    const double limit = std::isnan(node.threshold) && is_negated     ? infinity
                         : node.test == less || node.test == at_least ? below(node.threshold)
                                                                      : node.threshold;
    if (is_negated) std::swap(yes, no);
    const bool nan_passes = node.nan_passes != is_negated;
    if (node.test < equal) return split(feature, limit, yes, no, nan_passes);

    std::vector<double> members = node.test == member ? node.members : std::vector{node.threshold};
    std::erase_if(members, [](double x) { return std::isnan(x); });
    std::ranges::sort(members);
    const Step search = bisect(feature, members, yes, no);
    return nan_passes ? split(feature, infinity, search, yes, false) : search;
  }

  Step bisect(int64_t feature, std::span<const double> members, Step yes, Step no) {
    if (members.empty()) return no;
    const std::size_t half = members.size() / 2;
    const Step lower =
        split(feature, below(members[half]), bisect(feature, members.first(half), yes, no), yes, false);
    return split(feature, members[half], lower, bisect(feature, members.subspan(half + 1), yes, no), false);
  }

  /// The test that the feature is at most `limit`.
  Step split(int64_t feature, double limit, Step yes, Step no, bool nan_passes) {
    const auto [entry, is_new] = columns_.try_emplace({feature, nan_passes}, columns_.size() + 1);
    if (is_new) forest_.columns_.push_back({feature, nan_passes ? -1.0 : 1.0});
    const std::uint32_t next = place(nan_passes ? no : yes);
    place(nan_passes ? yes : no);
    if (nan_passes) limit = std::isnan(limit) ? infinity : below(-limit);
    return {limit, static_cast<std::uint32_t>(entry->second * lanes), next};
  }

  const std::vector<Trees::Node>& nodes_;
  Forest& forest_;
  std::vector<Mark> marks_;
  std::map<std::pair<int64_t, bool>, std::size_t> columns_;
  int64_t walks_ = 0;
};

Forest::Forest(const Trees& trees) : targets_(trees.targets), combine_(trees.combine) {
  require<ModelError>(0 < targets_ && targets_ <= INT32_MAX, "it cannot have {} targets", targets_);
  Compiler compiler(trees, *this);
  for (const int64_t root : trees.roots) trees_.push_back(compiler.compile(root));
}

/// Takes each walk to its leaf: over a group's rows, or with a stride of 0, over one row.
template <int lane_stride>
inline void Forest::descend(Walks& walks, const double* group) const {
  const Step* steps = steps_.data();
  for (std::uint32_t columns = 1; columns != 0;) {
    columns = 0;
#pragma GCC unroll 8
    for (int lane = 0; lane < lanes; ++lane) {
      const Step& step = steps[walks[lane]];
      columns |= step.column;
      walks[lane] =
          step.next + (std::islessequal((group + lane * lane_stride)[step.column], step.value) ? 0 : 1);
    }
  }
}

/// Lays rows out in groups of `lanes`, in which each column is one cache line.
template <class T>
void Forest::load(const T* rows, int64_t count, int64_t width, double* groups) const {
  for (int64_t row = 0; row < count; ++row) {
    double* cell = groups + row / lanes * lanes * (std::ssize(columns_) + 1) + row % lanes;
    *cell = nan;
    for (const Column& column : columns_) *(cell += lanes) = rows[row * width + column.feature] * column.sign;
  }
}

/// A row's votes are combined in the order of the trees, so its scores do not depend on the other rows.
template <class Combine>
void Forest::vote(const double* groups, int64_t count, double* scores, Combine combine) const {
  const int64_t columns = std::ssize(columns_) + 1;
  const auto count_leaf = [&](const Tree& tree, std::uint32_t leaf, double* row) {
    const double value = steps_[leaf].value;
    if (tree.target >= 0) {
      row[tree.target] = combine(row[tree.target], value);
      return;
    }
    for (const Trees::Vote* next = &votes_[static_cast<int64_t>(value)]; next->target >= 0; ++next) {
      row[next->target] = combine(row[next->target], next->weight);
    }
  };
  Walks walks;

  // Whole groups walk one tree at a time, which stays in the cache.
  const int64_t grouped = count / lanes * lanes;
  for (const Tree& tree : std::span(trees_).first(grouped > 0 ? trees_.size() : 0)) {
    for (int64_t row = 0; row < grouped; row += lanes) {
      walks.fill(tree.root);
      descend<1>(walks, groups + row * columns);
#pragma GCC unroll 8
      for (int lane = 0; lane < lanes; ++lane)
        count_leaf(tree, walks[lane], scores + (row + lane) * targets_);
    }
  }

  // Each other row walks several trees at once.
  for (std::size_t first = 0; grouped < count && first < trees_.size(); first += lanes) {
    const int used = static_cast<int>(std::min<std::size_t>(lanes, trees_.size() - first));
    for (int64_t row = grouped; row < count; ++row) {
#pragma GCC unroll 8
      for (int lane = 0; lane < lanes; ++lane) walks[lane] = trees_[first + std::min(lane, used - 1)].root;
      descend<0>(walks, groups + grouped * columns + (row - grouped));
#pragma GCC unroll 8
      for (int lane = 0; lane < lanes; ++lane) {
        if (lane < used) count_leaf(trees_[first + lane], walks[lane], scores + row * targets_);
      }
    }
  }
}

void Forest::score(Call call) const {
  const Tensor x = call.input(0);
  const std::span<double> all_scores = call.output(0).values<double>();
  const int64_t rows = x.shape()[0];
  const int64_t width = x.shape()[1];
  const int64_t columns = std::ssize(columns_) + 1;
  // A block's columns fill a part of the second-level cache, and leave the first to the tree.
  const int64_t block = std::clamp<int64_t>((1 << 14) / columns / lanes, 1, 32) * lanes;

  call.parallel((rows + block - 1) / block, [&](int64_t index) {
    const int64_t first = index * block;
    const int64_t count = std::min(block, rows - first);
    const auto groups =
        std::make_unique_for_overwrite<double[]>((count + lanes - 1) / lanes * lanes * columns);
    if (x.type() == DataType::float32) {
      load(x.values<float>().data() + first * width, count, width, groups.get());
    } else {
      load(x.values<double>().data() + first * width, count, width, groups.get());
    }
    const std::span<double> scores = all_scores.subspan(first * targets_, count * targets_);
    if (combine_ <= Trees::Combine::sum) {
      std::ranges::fill(scores, 0);
      vote(groups.get(), count, scores.data(), std::plus());
      if (combine_ == Trees::Combine::sum || trees_.empty()) return;
      for (double& score : scores) score /= static_cast<double>(trees_.size());
    } else {
      std::ranges::fill(scores, nan);
      vote(groups.get(), count, scores.data(),
           [is_min = combine_ == Trees::Combine::min](double a, double b) {
             return is_min ? std::fmin(a, b) : std::fmax(a, b);
           });
      std::ranges::replace_if(
          scores, [](double score) { return std::isnan(score); }, 0);
    }
  });
}

}  // namespace supple::ops::ml

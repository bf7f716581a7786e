// The three operators that describe ensembles of decision trees.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "ops/host.hpp"
#include "ops/ml/forest.hpp"
#include "ops/ml/scores.hpp"

namespace supple::ops::ml {
namespace {

using namespace ir;

/// Reads lists that must all have one length.
class Table {
 public:
  Table(Attributes& attributes, std::string prefix) : attributes_(attributes), prefix_(std::move(prefix)) {}

  template <class T = int64_t>
  std::vector<T> column(const std::string& name) {
    return checked(list_of<T>(attributes_, prefix_ + name), name);
  }

  /// All zeros if absent, and so not the first to be read.
  std::vector<int64_t> flags(const std::string& name) {
    const auto list = list_of<int64_t>(attributes_, prefix_ + name);
    return list.empty() ? std::vector<int64_t>(*length_) : checked(list, name);
  }

  std::vector<double> tensor(const std::string& name) {
    return checked(numbers_in(attributes_.get<Tensor>(prefix_ + name)), name);
  }

  template <class T>
  std::vector<T> checked(std::vector<T> list, const std::string& name) {
    require<ModelError>(list.size() == length_.value_or(list.size()), "{}{} has {} entries, but needs {}",
                        prefix_, name, list.size(), length_.value_or(0));
    length_ = list.size();
    return list;
  }

 private:
  Attributes& attributes_;
  std::string prefix_;
  std::optional<std::size_t> length_;
};

/// A list of floats, or the tensor that may stand in its place.
std::vector<double> read_reals(Attributes& attributes, const std::string& name) {
  const auto floats = list_of<float>(attributes, name);
  const auto tensor = attributes.find<Tensor>(name + "_as_tensor");
  require<ModelError>(!tensor || floats.empty(), "{0} and {0}_as_tensor cannot both be given", name);
  return tensor ? numbers_in(*tensor) : std::vector<double>(floats.begin(), floats.end());
}

Trees::Test test_named(const std::string& mode) {
  static constexpr std::string_view names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                               "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(names, mode);
  if (found != std::end(names)) return static_cast<Trees::Test>(found - names);
  if (mode != "LEAF") fail<ModelError>("a node cannot have the mode {}", quote(mode));
  return Trees::Test::leaf;
}

/// The older form, in which nodes are named by a tree's id and their own. A tree's first node is its root.
Trees read_named_nodes(Attributes& attributes, const std::string& votes_prefix) {
  attributes.ignore("nodes_hitrates");
  attributes.ignore("nodes_hitrates_as_tensor");
  Table nodes(attributes, "nodes_");
  const auto tree_ids = nodes.column("treeids");
  const auto node_ids = nodes.column("nodeids");
  const auto modes = nodes.column<std::string>("modes");
  const auto features = nodes.column("featureids");
  const auto thresholds = nodes.checked(read_reals(attributes, "nodes_values"), "values");
  const auto if_true = nodes.column("truenodeids");
  const auto if_false = nodes.column("falsenodeids");
  const auto nan_passes = nodes.flags("missing_value_tracks_true");

  Trees trees;
  std::map<int64_t, std::unordered_map<int64_t, int64_t>> positions;
  for (int64_t i = 0; i < std::ssize(tree_ids); ++i) {
    auto& tree = positions[tree_ids[i]];
    if (tree.empty()) trees.roots.push_back(i);
    require<ModelError>(tree.emplace(node_ids[i], i).second, "tree {} has node {} twice", tree_ids[i],
                        node_ids[i]);
  }
  const auto find = [&](int64_t tree, int64_t node) {
    const auto& known = positions[tree];
    const auto found = known.find(node);
    require<ModelError>(found != known.end(), "tree {} has no node {}", tree, node);
    return found->second;
  };
  for (int64_t i = 0; i < std::ssize(tree_ids); ++i) {
    Trees::Node& node =
        trees.nodes.emplace_back(test_named(modes[i]), nan_passes[i] != 0, features[i], thresholds[i]);
    if (node.test == Trees::Test::leaf) continue;
    node.if_true = find(tree_ids[i], if_true[i]);
    node.if_false = find(tree_ids[i], if_false[i]);
  }

  Table votes(attributes, votes_prefix);
  const auto voting_trees = votes.column("treeids");
  const auto voting_nodes = votes.column("nodeids");
  const auto targets = votes.column("ids");
  const auto weights = votes.checked(read_reals(attributes, votes_prefix + "weights"), "weights");
  for (std::size_t i = 0; i < targets.size(); ++i) {
    trees.nodes[find(voting_trees[i], voting_nodes[i])].votes.push_back({targets[i], weights[i]});
  }
  return trees;
}

/// TreeEnsemble's form, in which branches and leaves are named by their positions.
Trees read_listed_nodes(Attributes& attributes) {
  attributes.ignore("nodes_hitrates");
  Table nodes(attributes, "nodes_");
  const auto modes = nodes.tensor("modes");
  const auto features = nodes.column("featureids");
  const auto thresholds = nodes.tensor("splits");
  const std::array children{nodes.column("truenodeids"), nodes.column("falsenodeids")};
  const std::array are_leaves{nodes.column("trueleafs"), nodes.column("falseleafs")};
  const auto nan_passes = nodes.flags("missing_value_tracks_true");
  Table leaves(attributes, "leaf_");
  const auto targets = leaves.column("targetids");
  const auto weights = leaves.tensor("weights");
  const auto sets = attributes.find<Tensor>("membership_values");
  const auto members = sets ? numbers_in(*sets) : std::vector<double>();

  const auto position = [&](int64_t index, bool is_leaf) {
    require<ModelError>(0 <= index && index < (is_leaf ? std::ssize(targets) : std::ssize(modes)),
                        "there is no {} {}", is_leaf ? "leaf" : "node", index);
    return is_leaf ? std::ssize(modes) + index : index;
  };
  Trees trees;
  auto next_member = members.begin();
  for (std::size_t i = 0; i < modes.size(); ++i) {
    require<ModelError>(0 <= modes[i] && modes[i] <= 6, "a node cannot have the mode {}", modes[i]);
    const auto child = [&](int way) { return position(children[way][i], are_leaves[way][i] != 0); };
    Trees::Node& node = trees.nodes.emplace_back(static_cast<Trees::Test>(modes[i]), nan_passes[i] != 0,
                                                 features[i], thresholds[i], child(0), child(1));
    if (node.test != Trees::Test::member) continue;
    require<ModelError>(next_member != members.end(), "membership_values has too few sets");
    const auto end = std::find_if(next_member, members.end(), [](double x) { return std::isnan(x); });
    node.members.assign(next_member, end);
    next_member = end == members.end() ? end : end + 1;
  }
  for (std::size_t i = 0; i < targets.size(); ++i)
    trees.nodes.push_back({.votes = {{targets[i], weights[i]}}});
  for (const int64_t root : list_of<int64_t>(attributes, "tree_roots"))
    trees.roots.push_back(position(root, false));
  return trees;
}

/// Gives the float64 scores of an input. `base` is added to them: nothing, one for all, or one for each
/// target.
std::function<Value(Value)> scorer(const Trees& trees, const std::vector<double>& base = {}) {
  return [forest = std::make_shared<const Forest>(trees), targets = trees.targets,
          base = vector_of(base)](Value input) {
    Module& module = input.module();
    const Value x = feature_rows(input);
    module.require(less_equal(forest->features(), x.size(1)),
                   "X has the shape {}, but the trees need {} features", {x.shape(), forest->features()});
    const Value scores = run_on_host(module, "Forest", {x}, {exact(DataType::float64, {x.size(0), targets})},
                                     [forest](supple::Call call) { forest->score(call); })[0];
    return base.size() == 0 ? scores
                            : scores + per_feature(module, base, scores.type(), targets, "base_values");
  };
}

Expansion regressor_operator(Attributes& attributes) {
  using enum Trees::Combine;
  Trees trees = read_named_nodes(attributes, "target_");
  trees.targets = attributes.integer("n_targets", 1);
  trees.combine = std::array{sum, mean, min,
                             max}[attributes.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  return [score = scorer(trees, read_reals(attributes, "base_values")),
          transform = read_transform(attributes)](const Call& call) -> Values {
    return {transformed(score(call[0]), transform)};
  };
}

/// For two classes, exporters have all leaves vote for one id, and mean the second class's score.
Expansion classifier_operator(Attributes& attributes) {
  const Tensor labels = read_labels(attributes, "classlabels_int64s");
  const Transform transform = read_transform(attributes);
  Trees trees = read_named_nodes(attributes, "class_");
  auto base = read_reals(attributes, "base_values");
  std::set<int64_t> voted;
  bool is_chance = transform == Transform::none || transform == Transform::probit;
  for (const Trees::Node& node : trees.nodes) {
    for (const Trees::Vote& vote : node.votes) {
      voted.insert(vote.target);
      is_chance = is_chance && vote.weight >= 0;
    }
  }
  const bool has_one_score =
      labels.size() == 2 && (voted == std::set<int64_t>{0} || voted == std::set<int64_t>{1});
  trees.targets = has_one_score ? 1 : labels.size();
  if (has_one_score) {
    if (base.size() == 2) base = {base[*voted.begin()]};
    for (Trees::Node& node : trees.nodes) {
      for (Trees::Vote& vote : node.votes) vote.target = 0;
    }
  }
  return [=, score = scorer(trees, base)](const Call& call) -> Values {
    // Weights were rounded to float32, so a tie is one only to that precision.
    Value scores = cast(score(call[0]), DataType::float32);
    if (has_one_score) scores = both_margins(scores);
    if (has_one_score && is_chance) scores = scores + cast(literal(call.module, {1, 0}), scores.type());
    return {winners(scores, labels), transformed(scores, transform)};
  };
}

Expansion ensemble_operator(Attributes& attributes) {
  const auto choice = [&](const char* name, int64_t usual, int64_t last) {
    const int64_t number = attributes.integer(name, usual);
    require<ModelError>(0 <= number && number <= last, "{} is {}, but must be from 0 to {}", name, number,
                        last);
    return number;
  };
  Trees trees = read_listed_nodes(attributes);
  trees.targets = attributes.integer("n_targets", 1);
  trees.combine = static_cast<Trees::Combine>(choice("aggregate_function", 1, 3));
  const auto transform = static_cast<Transform>(choice("post_transform", 0, 4));
  return [transform, score = scorer(trees)](const Call& call) -> Values {
    return {transformed(score(widen_floats(call[0])), transform, call[0].type())};
  };
}

}  // namespace

void add_trees(Registry& ops) {
  ops.add("ai.onnx.ml::TreeEnsemble", {.since = 5, .on_host = true}, ensemble_operator);
  ops.add("ai.onnx.ml::TreeEnsembleClassifier", {.outputs = 2, .on_host = true}, classifier_operator);
  ops.add("ai.onnx.ml::TreeEnsembleRegressor", {.on_host = true}, regressor_operator);
}

}  // namespace supple::ops::ml

// Reads the two forms in which ai.onnx.ml describes trees.

#include <algorithm>
#include <array>
#include <cmath>

#include "src/formats/onnx/ml/scores.hpp"
#include "src/formats/onnx/ml/tree_tables.hpp"
#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

/// Subgraphs and functions are lowered at each use, so there the lists count against the limit on nodes.
void count_if_repeated(const Call& call) {
  if (call.scope().frame().depth == 0) return;
  for (const AttributeProto& listed : call.node().attributes) {
    const AttributeProto* given = call.find(listed.name);
    if (given == nullptr) continue;
    const std::size_t entries = given->integers.size() + given->reals.size() + given->texts.size();
    call.scope().session().spend(static_cast<std::int64_t>(entries / 32));
  }
}

/// An attribute that is a list of floats or a tensor, under its own name or with "_as_tensor".
std::vector<double> numbers(const Call& call, std::string name) {
  if (call.has(name + "_as_tensor")) name += "_as_tensor";
  const AttributeProto* attribute = call.find(name);
  if (attribute == nullptr) return {};
  if (attribute->type == AttributeType::reals) return {attribute->reals.begin(), attribute->reals.end()};
  const Term tensor = call.tensor(name);
  std::vector<double> values(tensor.elements());
  for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = tensor.info().real(i);
  return values;
}

void expect_entries(std::string_view attribute, std::size_t given, std::size_t count) {
  require(given == count, "attribute '", attribute, "' has ", given, " entries, not ", count);
}

Integers column(const Call& call, std::string_view attribute, std::size_t count) {
  Integers values = call.integers(attribute);
  expect_entries(attribute, values.size(), count);
  return values;
}

Integers missing_value_rules(const Call& call, std::size_t count) {
  constexpr std::string_view attribute = "nodes_missing_value_tracks_true";
  return call.integers(attribute).empty() ? Integers(count) : column(call, attribute, count);
}

/// The older form names a node by its tree and a number within that.
class NodeNames {
 public:
  NodeNames(const Integers& trees, const Integers& numbers) : sorted_(trees.size()) {
    for (std::int64_t i = 0; i < std::ssize(trees); ++i) sorted_[i] = {trees[i], numbers[i], i};
    if (!std::is_sorted(sorted_.begin(), sorted_.end())) std::sort(sorted_.begin(), sorted_.end());
    for (std::size_t i = 0; i < sorted_.size(); ++i) {
      const auto& [tree, number, position] = sorted_[i];
      if (i == 0 || tree != sorted_[i - 1][0]) {
        roots.push_back(position);
      } else {
        require(number != sorted_[i - 1][1], "tree ", tree, " has two nodes numbered ", number);
        roots.back() = std::min(roots.back(), position);
      }
    }
  }

  std::int64_t position(std::int64_t tree, std::int64_t number) {
    const auto is_at = [&](std::size_t at) {
      return at < sorted_.size() && sorted_[at][0] == tree && sorted_[at][1] == number;
    };
    // Numbers mostly run without gaps, and the tree is mostly the last one.
    std::size_t at = start_ + static_cast<std::size_t>(number);
    if (!is_at(at)) {
      at = std::lower_bound(sorted_.begin(), sorted_.end(), Entry{tree, number, 0}) - sorted_.begin();
      require(is_at(at), "tree ", tree, " has no node ", number);
      start_ = at - static_cast<std::size_t>(number);
    }
    return sorted_[at][2];
  }

  /// The first node that is listed for each tree.
  Integers roots;

 private:
  using Entry = std::array<std::int64_t, 3>;

  std::vector<Entry> sorted_;
  std::size_t start_ = 0;
};

/// `votes` is "class" or "target", with which the attributes of the votes begin.
Trees older_trees(const Call& call, const std::string& votes) {
  count_if_repeated(call);
  const Names modes = call.texts("nodes_modes");
  const std::size_t count = modes.size();
  const std::vector<double> thresholds = numbers(call, "nodes_values");
  expect_entries("nodes_values", thresholds.size(), count);
  const Integers tree_ids = column(call, "nodes_treeids", count);
  const Integers features = column(call, "nodes_featureids", count);
  const Integers if_true = column(call, "nodes_truenodeids", count);
  const Integers if_false = column(call, "nodes_falsenodeids", count);
  const Integers missing = missing_value_rules(call, count);
  NodeNames names(tree_ids, column(call, "nodes_nodeids", count));

  Trees trees{.roots = names.roots};
  Integers links(count);
  std::int64_t branches = 0;
  for (std::size_t i = 0; i < count; ++i) links[i] = modes[i] == "LEAF" ? ~trees.leaves++ : branches++;
  for (std::int64_t& root : trees.roots) root = links[root];
  trees.branches = std::vector<Branch>(branches);
  constexpr std::array<std::string_view, 6> known{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                  "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  for (std::size_t i = 0; i < count; ++i) {
    if (links[i] < 0) continue;
    const auto* const mode = std::find(known.begin(), known.end(), modes[i]);
    if (mode == known.end()) unsupported("nodes_modes '", modes[i], "'");
    trees.branches[links[i]] = {.feature = features[i],
                                .if_true = links[names.position(tree_ids[i], if_true[i])],
                                .if_false = links[names.position(tree_ids[i], if_false[i])],
                                .threshold = thresholds[i],
                                .comparison = static_cast<Comparison>(mode - known.begin()),
                                .missing_is_true = missing[i] != 0};
  }

  const std::vector<double> weights = numbers(call, votes + "_weights");
  const Integers voting_trees = column(call, votes + "_treeids", weights.size());
  const Integers voting_nodes = column(call, votes + "_nodeids", weights.size());
  const Integers targets = column(call, votes + "_ids", weights.size());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    // Old exporters also gave votes to branches, where no walk ends.
    const std::int64_t link = links[names.position(voting_trees[i], voting_nodes[i])];
    if (link < 0) trees.votes.push_back({~link, targets[i], weights[i]});
  }
  return trees;
}

/// With the base values, of which only the first `targets` of `listed` count.
Term older_scores(const Call& call, const Trees& trees, std::int64_t targets, std::size_t listed,
                  Aggregate aggregate) {
  const DataType given = call.input(0).type();
  const bool is_double = given == DataType::f64 || (!is_float(given) && call.has("nodes_values_as_tensor"));
  const Term x = feature_rows(call.input(0), is_double ? DataType::f64 : DataType::f32);
  Term scores = tree_scores(call, x, trees, targets, aggregate);
  const std::vector<double> bases = numbers(call, "base_values");
  if (bases.size() > 1) expect_entries("base_values", bases.size(), listed);
  if (!bases.empty()) {
    const AnyView used(DataType::f64, {std::min<std::int64_t>(std::ssize(bases), targets)}, bases.data());
    scores = scores + cast(call.constant(used), x.type());
  }
  return scores;
}

Terms tree_regressor(const Call& call) {
  constexpr Aggregate aggregates[] = {Aggregate::sum, Aggregate::average, Aggregate::min, Aggregate::max};
  const std::int64_t targets = call.positive("n_targets");
  const Term scores =
      older_scores(call, older_trees(call, "target"), targets, targets,
                   aggregates[call.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})]);
  return {transformed(cast(scores, DataType::f32), post_transform(call))};
}

Terms tree_classifier(const Call& call) {
  const Integers labels = class_labels(call);
  const Trees trees = older_trees(call, "class");
  const PostTransform transform = post_transform(call);
  // For two classes, exporters give one score under class 0. It is the second class's margin, or its
  // probability if it can be one as it stands.
  bool has_one_score = labels.size() == 2;
  bool is_probability = transform == PostTransform::none || transform == PostTransform::probit;
  for (const Vote& vote : trees.votes) {
    has_one_score &= vote.target == 0;
    is_probability &= vote.weight >= 0;
  }
  Term scores =
      older_scores(call, trees, has_one_score ? 1 : std::ssize(labels), labels.size(), Aggregate::sum);
  if (has_one_score) scores = is_probability ? concat({1 - scores, scores}, 1) : both_classes(scores);
  return {best_label(scores, labels), transformed(cast(scores, DataType::f32), transform)};
}

std::int64_t enumerated(const Call& call, std::string_view attribute, std::int64_t otherwise,
                        std::int64_t count) {
  const std::int64_t value = call.integer(attribute, otherwise);
  if (value < 0 || value >= count) unsupported(attribute, " ", value);
  return value;
}

Terms tree_ensemble(const Call& call) {
  count_if_repeated(call);
  const std::vector<double> modes = numbers(call, "nodes_modes");
  const std::size_t count = modes.size();
  const std::vector<double> thresholds = numbers(call, "nodes_splits");
  expect_entries("nodes_splits", thresholds.size(), count);
  const std::vector<double> weights = numbers(call, "leaf_weights");
  Trees trees{call.integers("tree_roots"), std::vector<Branch>(count), numbers(call, "membership_values"),
              std::ssize(weights), std::vector<Vote>(weights.size())};
  const auto link = [&](std::int64_t index, bool is_leaf) {
    require(index >= 0 && index < (is_leaf ? trees.leaves : std::ssize(modes)), "the trees have no ",
            is_leaf ? "leaf " : "node ", index);
    return is_leaf ? ~index : index;
  };
  const auto links = [&](std::string_view indices, std::string_view leaves) {
    Integers found = column(call, indices, count);
    const Integers is_leaf = column(call, leaves, count);
    for (std::size_t i = 0; i < count; ++i) found[i] = link(found[i], is_leaf[i] != 0);
    return found;
  };
  for (const std::int64_t root : trees.roots) link(root, false);
  const Integers if_true = links("nodes_truenodeids", "nodes_trueleafs");
  const Integers if_false = links("nodes_falsenodeids", "nodes_falseleafs");
  const Integers features = column(call, "nodes_featureids", count);
  const Integers missing = missing_value_rules(call, count);
  std::size_t member = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const bool is_known = modes[i] >= 0 && modes[i] <= static_cast<double>(Comparison::member);
    if (!is_known) unsupported("nodes_modes ", modes[i]);
    const auto comparison = static_cast<Comparison>(modes[i]);
    trees.branches[i] = {features[i], if_true[i], if_false[i],    thresholds[i],
                         member,      comparison, missing[i] != 0};
    if (comparison != Comparison::member) continue;
    require(member < trees.members.size(), "attribute 'membership_values' has too few sets");
    while (member < trees.members.size() && !std::isnan(trees.members[member])) ++member;
    ++member;
  }
  const Integers targets = column(call, "leaf_targetids", weights.size());
  for (std::int64_t leaf = 0; leaf < trees.leaves; ++leaf)
    trees.votes[leaf] = {leaf, targets[leaf], weights[leaf]};

  const Term x = call.input(0);
  const Term scores = tree_scores(call, feature_rows(x, x.type() == DataType::f64 ? x.type() : DataType::f32),
                                  trees, call.positive("n_targets"),
                                  static_cast<Aggregate>(enumerated(call, "aggregate_function", 1, 4)));
  return {cast(transformed(scores, static_cast<PostTransform>(enumerated(call, "post_transform", 0, 5))),
               x.type())};
}

constexpr Operator table[] = {
    {"TreeEnsemble", 5, 1,
     "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
     "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
     "nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
     tree_ensemble, machine_learning},
    {"TreeEnsembleClassifier", 1, 1,
     "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights "
     "class_weights_as_tensor classlabels_int64s classlabels_strings nodes_falsenodeids nodes_featureids "
     "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
     "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform",
     tree_classifier, machine_learning},
    {"TreeEnsembleRegressor", 1, 1,
     "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids nodes_featureids "
     "nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids "
     "nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform target_ids "
     "target_nodeids target_treeids target_weights target_weights_as_tensor",
     tree_regressor, machine_learning},
};

}  // namespace

std::span<const Operator> tree_operators() { return table; }

}  // namespace inlay::detail::onnx

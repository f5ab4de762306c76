#include "src/formats/onnx/ml/tree_tables.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/ops/trees.hpp>

namespace inlay::detail::onnx {
namespace {

constexpr double missing = std::numeric_limits<double>::quiet_NaN();
constexpr double lowest = -std::numeric_limits<double>::infinity();

template <class Wide>
Term table_of(const Call& call, const std::vector<Wide>& values, DataType type, const Shape& shape) {
  AnyTensor table = unwrap(AnyTensor::create(type, shape));
  store_run(values.data(), std::ssize(values), table, 0);
  return call.constant({type, shape, nullptr, table.storage()});
}

/// Writes every comparison as a test of bounds, with children before their parents.
class NodeWriter {
 public:
  NodeWriter(const Trees& trees, DataType type)
      : trees_(trees),
        is_double_(type == DataType::f64),
        links_(trees.branches.size(), unseen),
        parents_(trees.branches.size()) {
    const auto count = [&](std::int64_t link) {
      if (link >= 0) ++parents_[link];
    };
    for (const std::int64_t root : trees.roots) count(root);
    for (const Branch& branch : trees.branches) {
      count(branch.if_true);
      count(branch.if_false);
    }
  }

  /// Gives the link to a tree. It does not recurse, since a tree may be as deep as the file is long.
  std::int64_t write(std::int64_t root) {
    Integers path;
    const auto enter = [&](std::int64_t link) {
      if (link < 0) return false;
      require(links_[link] != open, "a tree has a cycle");
      if (links_[link] != unseen) return false;
      links_[link] = open;
      path.push_back(link);
      return true;
    };
    enter(root);
    while (!path.empty()) {
      const Branch branch = folded(trees_.branches[path.back()]);
      if (enter(branch.if_false) || enter(branch.if_true)) continue;
      links_[path.back()] = write(branch);
      path.pop_back();
    }
    return written(root);
  }

  Integers nodes;
  std::vector<double> bounds;
  std::int64_t features = 0;

 private:
  static constexpr std::int64_t unseen = std::numeric_limits<std::int64_t>::max();
  static constexpr std::int64_t open = unseen - 1;

  std::int64_t written(std::int64_t link) const { return link < 0 ? link : links_[link]; }

  /// The highest number of the input's type that is at most `limit`, or with `strictly` below it.
  double highest(double limit, bool strictly) const {
    if (strictly && limit == lowest) return missing;
    if (strictly) limit = std::nextafter(limit, lowest);
    if (is_double_) return limit;
    const auto nearest = static_cast<float>(limit);
    return nearest > limit ? std::nextafter(nearest, -infinity) : nearest;
  }

  /// Leaves in `set_` what the branch tests for equality. Before sets had a comparison of their own, they
  /// were written as chains, which this joins.
  Branch folded(Branch branch) {
    set_.clear();
    if (branch.comparison == Comparison::member) {
      for (std::size_t i = branch.first_member; i < trees_.members.size() && !std::isnan(trees_.members[i]);
           ++i)
        set_.push_back(trees_.members[i]);
    } else if (branch.comparison >= Comparison::equal) {
      set_.push_back(branch.threshold);
    }
    while (branch.comparison == Comparison::equal && branch.if_false >= 0 && parents_[branch.if_false] == 1) {
      const Branch& next = trees_.branches[branch.if_false];
      if (next.comparison != Comparison::equal || next.feature != branch.feature ||
          next.if_true != branch.if_true)
        break;
      set_.push_back(next.threshold);
      branch.if_false = next.if_false;
      branch.missing_is_true |= next.missing_is_true;
    }
    return branch;
  }

  std::int64_t write(const Branch& branch) {
    using enum Comparison;
    require(branch.feature >= 0 && branch.feature < std::numeric_limits<std::int32_t>::max(),
            "a tree reads feature ", branch.feature);
    features = std::max(features, branch.feature + 1);
    const Comparison comparison = branch.comparison;
    const bool is_set = comparison >= equal || std::isnan(branch.threshold);
    const bool is_negated = is_set ? comparison == not_equal : comparison >= greater_equal;
    const std::int64_t inside = written(is_negated ? branch.if_false : branch.if_true);
    const std::int64_t outside = written(is_negated ? branch.if_true : branch.if_false);
    const bool missing_is_inside = branch.missing_is_true != is_negated;
    if (!is_set) {
      return add(branch.feature, missing_is_inside ? missing : lowest,
                 highest(branch.threshold, comparison == less || comparison == greater_equal), inside,
                 outside);
    }
    std::erase_if(set_, [&](double value) { return highest(value, false) != value; });
    std::sort(set_.begin(), set_.end());
    if (missing_is_inside) set_.insert(set_.begin(), missing);
    return set_.empty() ? outside : search(branch.feature, set_, inside, outside);
  }

  std::int64_t search(std::int64_t feature, std::span<const double> set, std::int64_t found,
                      std::int64_t absent) {
    if (set.size() == 1) return add(feature, set[0], set[0], found, absent);
    const std::size_t half = set.size() / 2;
    const std::int64_t above = search(feature, set.subspan(half), found, absent);
    const std::int64_t below = half == 1 ? found : search(feature, set.first(half), found, absent);
    return add(feature, set[0], set[half - 1], below, above);
  }

  std::int64_t add(std::int64_t feature, double low, double high, std::int64_t inside, std::int64_t outside) {
    for (const std::int64_t entry : {feature, inside, outside}) nodes.push_back(entry);
    for (const double bound : {low, high}) bounds.push_back(bound);
    return std::ssize(bounds) / 2 - 1;
  }

  const Trees& trees_;
  bool is_double_;
  /// For each branch: its node, once that is written.
  Integers links_;
  Integers parents_;
  std::vector<double> set_;
};

/// Gives the weights and the first targets. Every leaf gets as many targets as the widest has.
Terms leaf_tables(const Call& call, const Trees& trees, std::int64_t targets, Aggregate aggregate,
                  DataType type) {
  Integers firsts(trees.leaves, targets);
  for (const Vote& vote : trees.votes) {
    require(vote.target >= 0 && vote.target < targets, "a leaf votes for target ", vote.target, " of ",
            targets);
    firsts[vote.leaf] = std::min(firsts[vote.leaf], vote.target);
  }
  std::int64_t width = 1;
  for (const Vote& vote : trees.votes) width = std::max(width, vote.target - firsts[vote.leaf] + 1);
  for (std::int64_t& first : firsts) first = std::min(first, targets - width);
  const std::uint64_t most =
      constant_allowance((trees.votes.size() + firsts.size()) * sizeof(double)) / sizeof(double);
  if (firsts.size() > most / width) over_limit("the leaves' votes are spread over too many targets");

  // The smallest vote is found as the largest of their negatives.
  const bool selects = aggregate >= Aggregate::min;
  std::vector<double> weights(trees.leaves * width, selects ? missing : 0);
  for (const Vote& vote : trees.votes) {
    double& weight = weights[vote.leaf * width + vote.target - firsts[vote.leaf]];
    weight = selects ? std::fmax(weight, aggregate == Aggregate::min ? -vote.weight : vote.weight)
                     : weight + vote.weight;
  }
  return {table_of(call, weights, type, {trees.leaves, width}),
          table_of(call, firsts, DataType::i32, {trees.leaves})};
}

}  // namespace

Term tree_scores(const Call& call, const Term& x, const Trees& trees, std::int64_t targets,
                 Aggregate aggregate) {
  require(!trees.roots.empty(), "the node has no trees");
  NodeWriter writer(trees, x.type());
  Integers roots = trees.roots;
  for (std::int64_t& root : roots) root = writer.write(root);
  const std::int64_t nodes = std::ssize(writer.nodes) / 3;
  const Terms leaves = leaf_tables(call, trees, targets, aggregate, x.type());
  const Term totals = emit(op::TreeEnsemble{writer.features, targets, aggregate >= Aggregate::min},
                           {x, table_of(call, roots, DataType::i32, {std::ssize(roots)}),
                            table_of(call, writer.nodes, DataType::i32, {nodes, 3}),
                            table_of(call, writer.bounds, x.type(), {nodes, 2}), leaves[0], leaves[1]});
  if (aggregate == Aggregate::average) return totals / roots.size();
  return aggregate == Aggregate::min ? unary(UnaryFunction::neg, totals) : totals;
}

}  // namespace inlay::detail::onnx

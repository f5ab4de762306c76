#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/trees.hpp>

namespace inlay::detail {

inline std::int64_t leaf_reached(OpInputs inputs, std::int64_t row, std::int32_t link) {
  const TensorInfo& x = inputs[op::tree_x];
  const TensorInfo& bounds = inputs[op::tree_bounds];
  const auto at_most = [](double a, double b) { return std::isnan(a) || a <= b; };
  while (link >= 0) {
    const std::int64_t at = link;
    const std::int32_t* node = inputs[op::tree_nodes].as<std::int32_t>() + 3 * at;
    const double value = x.real(row * x.shape[1] + node[0]);
    link = node[at_most(bounds.real(2 * at), value) && at_most(value, bounds.real(2 * at + 1)) ? 1 : 2];
  }
  return ~link;
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status TreeEnsemble::check_tables(OpInputs inputs) const {
  const auto table = [&](int input) {
    return std::span(inputs[input].as<std::int32_t>(), static_cast<std::size_t>(inputs[input].shape.count()));
  };
  const std::int64_t leaves = inputs[tree_weights].shape[0];
  const std::span nodes = table(tree_nodes);
  const auto leads_below = [&](std::int32_t link, std::size_t node) {
    return link < 0 ? ~link < leaves : static_cast<std::size_t>(link) < node;
  };
  for (std::size_t node = 0; node < nodes.size() / 3; ++node) {
    if (nodes[3 * node] < 0 || nodes[3 * node] >= features)
      return detail::invalid("node ", node, " of the trees reads column ", nodes[3 * node], " of ", features);
    if (!leads_below(nodes[3 * node + 1], node) || !leads_below(nodes[3 * node + 2], node))
      return detail::invalid("node ", node, " of the trees links to neither a leaf nor an earlier node");
  }
  for (const std::int32_t root : table(tree_roots)) {
    if (!leads_below(root, nodes.size() / 3)) return detail::invalid("a tree starts at no node or leaf");
  }
  for (const std::int32_t first : table(tree_targets)) {
    if (first < 0 || first + inputs[tree_weights].shape[1] > targets)
      return detail::invalid("a leaf votes for more than the ", targets, " targets");
  }
  return {};
}

INLAY_INLINE Status TreeEnsemble::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max() / 4;
  const TensorInfo& x = inputs[tree_x];
  INLAY_TRY(detail::check_float("the input", x));
  INLAY_TRY(detail::check_rank("the input", x.shape, 2, 2));
  const Shape shape = detail::with_rank(x.shape, 2);
  if (features < 0 || features > most || targets < 1 || targets > most)
    return detail::invalid("trees cannot have ", features, " features and ", targets, " targets");
  if (is_number(shape[1]) && shape[1] < features)
    return detail::invalid("the trees read ", features, " features, and the input has ", shape[1]);

  const std::int64_t nodes = detail::with_rank(inputs[tree_nodes].shape, 2)[0];
  const std::int64_t leaves = detail::with_rank(inputs[tree_weights].shape, 2)[0];
  const Shape expected[] = {{unknown_dim}, {nodes, 3}, {nodes, 2}, {leaves, unknown_dim}, {leaves}};
  bool is_known = true;
  for (int input = tree_roots; input <= tree_targets; ++input) {
    const TensorInfo& table = inputs[input];
    const bool is_real = input == tree_bounds || input == tree_weights;
    INLAY_TRY(detail::check_same_type("a table of the trees", table, is_real ? x.type : DataType::i32));
    INLAY_TRY(detail::check_shape("a table of the trees", table.shape, expected[input - tree_roots]));
    if (!table.shape.is_static() || table.shape[0] > most)
      return detail::invalid("a table of the trees cannot have the shape ", table.shape);
    is_known &= is_real || table.is_constant();
  }
  if (is_known) INLAY_TRY(check_tables(inputs));
  detail::describe(outputs, 0, x.type, {shape[0], targets});
  return {};
}

INLAY_INLINE Status TreeEnsemble::run(OpInputs inputs, const OpOutputs& outputs) const {
  INLAY_TRY(check_tables(inputs));
  const TensorInfo& weights = inputs[tree_weights];
  const std::int64_t width = weights.shape[1];
  std::vector<double> totals(static_cast<std::size_t>(targets));
  for (std::int64_t row = 0; row < outputs[0].shape[0]; ++row) {
    std::fill(totals.begin(), totals.end(), largest ? std::numeric_limits<double>::quiet_NaN() : 0);
    for (std::int64_t tree = 0; tree < inputs[tree_roots].shape[0]; ++tree) {
      const std::int64_t leaf =
          detail::leaf_reached(inputs, row, inputs[tree_roots].as<std::int32_t>()[tree]);
      double* const total = totals.data() + inputs[tree_targets].as<std::int32_t>()[leaf];
      for (std::int64_t i = 0; i < width; ++i) {
        const double vote = weights.real(leaf * width + i);
        total[i] = largest ? std::fmax(total[i], vote) : total[i] + vote;
        // Every sum rounds, so that all back ends give tied classes the same scores.
        if (weights.type == DataType::f32) total[i] = static_cast<float>(total[i]);
      }
    }
    for (double& total : totals) total = largest && std::isnan(total) ? 0 : total;
    detail::store_run(totals.data(), targets, outputs[0], row * targets);
  }
  return {};
}

INLAY_INLINE double TreeEnsemble::operations(OpInputs inputs, const Shape& output) const {
  // As if the trees were balanced.
  const auto trees = static_cast<double>(inputs[tree_roots].shape[0]);
  const double depth = std::log2(1 + static_cast<double>(inputs[tree_nodes].shape[0]) / std::max(trees, 1.0));
  return static_cast<double>(output[0]) * trees *
         (depth + static_cast<double>(inputs[tree_weights].shape[1]));
}

}  // namespace inlay::op

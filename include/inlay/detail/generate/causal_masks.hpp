#pragma once

#include <cmath>
#include <optional>

#include <inlay/detail/generate/dependence.hpp>
#include <inlay/detail/generate/step_probe.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

// Finds out whether a mask only hides the keys after a query, and those outside a window.

namespace inlay::detail {

/// A length past which nothing new can happen to a mask: beyond every number that goes into it, or at the end
/// of the table that it is cut from.
inline std::int64_t telling_length(const Graph& step, std::span<const ValueId> masks) {
  constexpr std::int64_t longest = 1 << 20;
  constexpr std::int64_t least_table = 16;
  const std::vector<char> feeds = feeds_elements(step, masks);
  std::int64_t number = 0;
  std::int64_t table = 0;
  for (const Value& constant : step.values) {
    if (!constant.is_constant() || feeds[&constant - step.values.data()] == 0) continue;
    if (constant.shape.count() >= least_table) table = std::max(table, constant.shape.back());
    for (std::int64_t i = 0; constant.shape.count() < least_table && i < constant.shape.count(); ++i) {
      // The negative floats are what hides a key.
      const double size = is_float(constant.type) ? constant.real(i) : std::abs(constant.real(i));
      if (size > 0 && size < longest) number = std::max(number, static_cast<std::int64_t>(size));
    }
  }
  return table >= least_table ? table : number + 8;
}

/// What is added to the scores of any attention, whether that is one node or still spelled out.
inline std::vector<ValueId> masks_of_scores(const Graph& step) {
  const GraphIndex index(step);
  const std::vector<char> reads_past =
      depends_on(step, std::span(step.inputs).subspan(context_inputs_of(step) + step_inputs));
  std::vector<ValueId> masks;
  for (const Node& node : step.nodes) {
    if (node.op.is<op::GroupQueryAttention>()) masks.push_back(node.input(op::attention_mask));
    if (node.op.is<op::Attention>()) masks.push_back(node.input(3));
    if (!node.op.is<op::Softmax>() || index.producer(node.inputs[0]) == no_node) continue;
    const Node& sum = step.nodes[index.producer(node.inputs[0])];
    const auto* binary = sum.op.as<op::Binary>();
    if (binary == nullptr || binary->function != BinaryFunction::add) continue;
    for (const int side : {0, 1}) {
      if (reads_past[sum.inputs[side]] == 0 && reads_past[sum.inputs[1 - side]] != 0)
        masks.push_back(sum.inputs[side]);
    }
  }
  std::erase(masks, no_value);
  return masks;
}

class ProbedMask {
 public:
  ProbedMask(const StepProbe& probe, ValueId mask) : probe_(probe), mask_(probe[mask]) {}

  bool is_known() const {
    const int rank = mask_.shape.rank();
    return mask_.is_constant() && rank >= 1 && mask_.shape.count() != 0 && probe_.count <= most_queries &&
           mask_.shape.back() >= probe_.past + probe_.count &&
           (rank == 1 || mask_.shape[rank - 2] == 1 || mask_.shape[rank - 2] == probe_.count);
  }

  /// No decoder means that.
  bool hides_own_key() const { return is_known() && !(at(0, probe_.past) > hidden); }

  /// How many keys the last query sees, or 0 if that is all of them.
  std::int64_t window() const {
    const std::int64_t keys = probe_.past + probe_.count;
    std::int64_t seen = 0;
    for (std::int64_t key = 0; key < keys; ++key) seen += at(rows() - 1, key) == 0 ? 1 : 0;
    return seen == keys ? 0 : seen;
  }

  /// Whether it shows just the keys up to each query that are in the window. With `later_are_hidden`, the
  /// operator sees to the keys after the query.
  bool is_causal(std::int64_t window, bool later_are_hidden) const {
    const int rank = mask_.shape.rank();
    const std::int64_t queries = rank > 1 ? mask_.shape[rank - 2] : 1;
    for (std::int64_t row = 0; row < rows() / queries * probe_.count; ++row) {
      const std::int64_t position = probe_.past + row % probe_.count;
      for (std::int64_t key = 0; key < (later_are_hidden ? position + 1 : mask_.shape.back()); ++key) {
        const double value = at(queries == 1 ? row / probe_.count : row, key);
        const bool shown = key <= position && (window == 0 || key > position - window);
        if (shown ? value != 0 : !(value <= hidden)) return false;
      }
    }
    return true;
  }

 private:
  /// No score makes up for this.
  static constexpr double hidden = -1e4;
  /// A graph may fix the count, and one row may stand for them all.
  static constexpr std::int64_t most_queries = 1024;

  std::int64_t rows() const { return mask_.shape.count() / mask_.shape.back(); }
  double at(std::int64_t row, std::int64_t key) const { return mask_.real(row * mask_.shape.back() + key); }

  const StepProbe& probe_;
  const TensorInfo& mask_;
};

/// The window of a causal mask, with 0 for none. The last probe is at the telling length.
inline std::optional<std::int64_t> causal_window(std::span<const StepProbe> probes, ValueId mask,
                                                 bool later_are_hidden) {
  if (!ProbedMask(probes.back(), mask).is_known()) return std::nullopt;
  const std::int64_t window = ProbedMask(probes.back(), mask).window();
  for (const StepProbe& probe : probes) {
    const ProbedMask probed(probe, mask);
    // Some exports take several tokens only at the start. They mean the same mask for any later ones.
    const bool is_optional = probe.past > 0 && probe.count > 1 && probe.count != probes.back().count;
    if (probed.is_known() ? !probed.is_causal(window, later_are_hidden) : !is_optional) return std::nullopt;
  }
  return window;
}

}  // namespace inlay::detail

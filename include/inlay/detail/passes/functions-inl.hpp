#pragma once

// Recognises activations that exporters spell out. There are too many spellings to list, so the nodes are
// evaluated as a function of their one source and compared with the candidates.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include <inlay/detail/passes/attention/grouped_heads.hpp>
#include <inlay/detail/passes/attention/rotary.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

/// Arithmetic with single numbers around exactly one function that is not arithmetic. That narrow form is
/// what makes agreement at the probes a proof in practice.
class SpelledFunction {
 public:
  SpelledFunction(const Rewriter& graph, ValueId result) : graph_(graph), result_(result), sources_{result} {}

  /// Takes in more nodes until the result depends on one earlier value alone, and returns it; `no_value` at
  /// the end.
  ValueId next_source() {
    constexpr std::size_t most_nodes = 12;
    while (nodes_.size() < most_nodes && !sources_.empty()) {
      // Values are numbered in order, so nothing left can depend on the last.
      const ValueId last = sources_.extract(std::prev(sources_.end())).value();
      const std::optional<Node> node = graph_.producer(last);
      if (!node || !graph_.is_f32(last) || !admits(node->op)) break;
      nodes_.emplace(last, *node);
      for (const ValueId input : node->inputs) {
        if (!graph_.is_f32(input)) return no_value;
        if (!graph_.number(input)) sources_.insert(input);
      }
      if (sources_.size() == 1 && has_core_) return *sources_.begin();
    }
    return no_value;
  }

  bool equals(const Activation& candidate) const {
    constexpr std::array probes = {1.0,   0.0, 0.01, 0.3, 0.7,  1.5, 2.0, 2.6, 2.999,
                                   3.001, 3.7, 5.0,  8.0, 30.0, 1e3, 1e6, 1e12};
    return std::all_of(probes.begin(), probes.end(), [&](double magnitude) {
      return agrees(candidate, magnitude) && agrees(candidate, -magnitude);
    });
  }

 private:
  bool admits(const Op& op) {
    if (const auto* binary = op.as<op::Binary>())
      return binary->function <= BinaryFunction::div && binary->activation.is_fusable() &&
             note(binary->activation);
    return op.is<op::Unary>() && note(op.as<op::Unary>()->function);
  }

  bool note(const Activation& activation) {
    using enum UnaryFunction;
    const UnaryFunction function = activation.function;
    if (function == identity || function == square || function == neg || function == affine) return true;
    const bool is_core = function == erf || function == tanh || function == sigmoid ||
                         function == hard_sigmoid || function == clamp;
    return is_core && !std::exchange(has_core_, true);
  }

  bool agrees(const Activation& candidate, double x) const {
    // The file's constants are rounded to float, and some to six digits.
    constexpr double tolerance = 1e-6;
    const double want = candidate(x);
    // A small floor under the function may be what keeps a logarithm finite.
    if (want == 0) return at(x) == 0;
    return std::abs(at(x) - want) <= tolerance * std::max(std::abs(want), std::min(std::abs(x), 1.0));
  }

  double at(double x) const {
    std::map<ValueId, double> results;
    const auto operand = [&](ValueId id) {
      return results.contains(id) ? results[id] : graph_.number(id).value_or(x);
    };
    for (const auto& [id, node] : nodes_) {
      const double a = operand(node.inputs[0]);
      if (const auto* binary = node.op.as<op::Binary>()) {
        const double b = operand(node.inputs[1]);
        const std::array by_function = {a + b, a - b, a * b, a / b};
        results[id] = binary->activation(by_function[static_cast<std::size_t>(binary->function)]);
      } else {
        results[id] = node.op.as<op::Unary>()->function(a);
      }
    }
    return results[result_];
  }

  const Rewriter& graph_;
  ValueId result_;
  std::set<ValueId> sources_;
  std::map<ValueId, Node> nodes_;
  bool has_core_ = false;
};

inline ValueId recognize_activation(Rewriter& graph, const Node& node) {
  using enum UnaryFunction;
  constexpr std::array<Activation, 5> candidates = {
      {{gelu}, {gelu_tanh}, {silu}, {hard_swish}, {hard_sigmoid, 1.0F / 6, 0.5F}}};
  const ValueId y = node.outputs[0];
  if (!graph.producer(y, BinaryFunction::mul) && !graph.producer(y, BinaryFunction::div)) return no_value;
  SpelledFunction function(graph, y);
  for (ValueId x = function.next_source(); x != no_value; x = function.next_source()) {
    if (!same_shape(graph.shape(x), graph.shape(y))) break;
    for (const Activation& candidate : candidates) {
      if (function.equals(candidate)) return graph.add(op::Unary{candidate}, {x});
    }
  }
  return no_value;
}

/// s - log(sum(exp(s))), where s = x - max(x). Spelled out, the sum rounds a small logarithm to zero.
inline ValueId recognize_log_softmax(Rewriter& graph, const Node& node) {
  const auto result = graph.producer(node.outputs[0], BinaryFunction::sub);
  const auto shift = result ? graph.producer(result->inputs[0], BinaryFunction::sub) : std::nullopt;
  const auto log = result ? graph.producer(result->inputs[1], UnaryFunction::log) : std::nullopt;
  if (!shift || !log) return no_value;
  const auto highest = graph.producer<op::Reduce>(shift->inputs[1]);
  const auto sum = graph.producer<op::Reduce>(log->inputs[0]);
  const auto powers = sum ? graph.producer(sum->inputs[0], UnaryFunction::exp) : std::nullopt;
  const ValueId x = shift->inputs[0];
  if (!highest || !sum || !powers || highest->inputs[0] != x || powers->inputs[0] != shift->outputs[0] ||
      !is_float(graph[x].type) || !graph.shape(x).has_rank())
    return no_value;
  const auto axes_of = [&](const Node& reduction, op::ReduceFunction function) {
    const op::Reduce& how = *reduction.op.as<op::Reduce>();
    if (how.function != function || !how.keep_dims) return Axes();
    return graph.axes(reduction.input(1), graph.shape(x).rank()).value_or(Axes());
  };
  const Axes axes = axes_of(*highest, op::ReduceFunction::max);
  if (axes.size() != 1 || axes != axes_of(*sum, op::ReduceFunction::sum)) return no_value;
  return graph.add(op::Softmax{axes[0], true}, {x});
}

INLAY_INLINE std::span<const Rule> function_rules() {
  static constexpr Rule rules[] = {fold_constant,
                                   remove_identity,
                                   merge_views,
                                   measure_at_origin,
                                   measure_concatenation,
                                   recognize_activation,
                                   recognize_log_softmax,
                                   fuse_normalization,
                                   fuse_normalization_affine,
                                   gather_of_all_as_reshape,
                                   fuse_quarter_turn,
                                   fuse_turned_coordinates,
                                   fuse_unturned_rest,
                                   fuse_attention,
                                   group_heads,
                                   look_up_one_hot};
  return rules;
}

}  // namespace inlay::detail

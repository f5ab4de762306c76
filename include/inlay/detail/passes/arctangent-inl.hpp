#pragma once

// ONNX has no atan2, so exporters write atan(y / x) and correct it by quadrant. That is NaN at the origin,
// where the phase of a silent frame lies, and may be a whole turn off on the real axis, where a spectrum's
// first and last bins lie.

#include <cmath>
#include <map>
#include <set>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/passes/rewriter.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail {

/// Element-wise nodes around atan(y / x) that read nothing but y, x and single numbers.
class SpelledAngle {
 public:
  static std::optional<SpelledAngle> find(const Rewriter& graph, ValueId result) {
    SpelledAngle angle(graph, result);
    return angle.find_quotient() && angle.take_in(result) ? std::optional(std::move(angle)) : std::nullopt;
  }

  ValueId y() const { return y_; }
  ValueId x() const { return x_; }

  /// The axes are not probed, since that is where spellings go wrong.
  bool is_atan2() const {
    const double tolerance = is_half(graph_[result_].type) ? 2e-3 : 1e-5;  // For the rounding of pi.
    constexpr double probes[] = {-300, -2, -0.7, -1e-3, 1e-3, 0.7, 2, 300};
    for (const double y : probes) {
      for (const double x : probes) {
        if (!(std::abs(at(y, x) - std::atan2(y, x)) <= tolerance)) return false;
      }
    }
    return true;
  }

 private:
  static constexpr std::size_t most_nodes = 40;

  SpelledAngle(const Rewriter& graph, ValueId result) : graph_(graph), result_(result) {}

  static double combine(BinaryFunction function, double a, double b) {
    const bool logical = function >= BinaryFunction::bitwise_and && function <= BinaryFunction::bitwise_xor;
    if (!logical) return Arithmetic{function, DataType::f64}(a, b);
    return static_cast<double>(
        Arithmetic{function, DataType::boolean}(std::int64_t{a != 0}, std::int64_t{b != 0}));
  }

  double at(double y, double x) const {
    std::map<ValueId, double> results = numbers_;
    results[y_] = y;
    results[x_] = x;
    // Values are numbered in the order in which they are computed.
    for (const auto& [id, node] : nodes_) {
      double result = results[node.inputs[0]];
      if (const auto* unary = node.op.as<op::Unary>()) {
        result = unary->function(result);
      } else if (const auto* binary = node.op.as<op::Binary>()) {
        result = binary->activation(combine(binary->function, result, results[node.inputs[1]]));
      } else if (node.op.is<op::Where>()) {
        result = results[node.inputs[result != 0 ? 1 : 2]];
      }
      results[id] = result;
    }
    return results[result_];
  }

  /// The node that computes `value`, if `at` can evaluate it.
  std::optional<Node> step(ValueId value) const {
    const Op* op = graph_.operation(value);
    if (op == nullptr || graph_.is_quantized(value)) return std::nullopt;
    const DataType type = graph_[value].type;
    const bool admitted = op->is<op::Cast>() ? is_float(type)
                                             : op->is<op::Unary>() || op->is<op::Binary>() ||
                                                   op->is<op::Where>() || op->is<op::Expand>();
    return admitted && !is_integer(type) ? graph_.producer(value) : std::nullopt;
  }

  bool find_quotient() {
    std::set<ValueId> pending = {result_};
    for (std::size_t seen = 0; seen < most_nodes && !pending.empty(); ++seen) {
      const ValueId last = pending.extract(std::prev(pending.end())).value();
      const std::optional<Node> node = step(last);
      if (!node) continue;
      const auto quotient = graph_.producer(last, UnaryFunction::atan)
                                ? graph_.producer(node->inputs[0], BinaryFunction::div)
                                : std::nullopt;
      if (quotient) {
        y_ = quotient->inputs[0];
        x_ = quotient->inputs[1];
        return true;
      }
      pending.insert(node->inputs.begin(), node->inputs.end());
    }
    return false;
  }

  /// The one number that fills a small constant, such as a folded zeros_like.
  std::optional<double> uniform(ValueId value) const {
    constexpr std::int64_t most_elements = 4096;
    const TensorInfo constant = graph_[value];
    if (!constant.is_constant() || constant.is_quantized()) return std::nullopt;
    const std::int64_t count = constant.shape.count();
    if (count == 0 || count > most_elements) return std::nullopt;
    for (std::int64_t i = 1; i < count; ++i) {
      if (constant.real(i) != constant.real()) return std::nullopt;
    }
    return constant.real();
  }

  /// Whether broadcasting `value` against y and x leaves their shape.
  bool adds_no_axis(ValueId value) const {
    const Shape shape = graph_.shape(value);
    const auto fits = [&](const Shape& operand) {
      return same_shape(shape, operand) ||
             (shape.is_static() && shape.count() == 1 && shape.rank() <= operand.rank());
    };
    return fits(graph_.shape(y_)) || fits(graph_.shape(x_));
  }

  bool take_in(ValueId value) {
    if (value == y_ || value == x_ || nodes_.contains(value) || numbers_.contains(value)) return true;
    if ((graph_.is_constant(value) || graph_.producer<op::Expand>(value)) && !adds_no_axis(value))
      return false;
    if (const std::optional<double> number = uniform(value)) return numbers_.emplace(value, *number).second;
    const std::optional<Node> node = step(value);
    if (!node || nodes_.size() == most_nodes) return false;
    nodes_.emplace(value, *node);
    const std::size_t operands = node->op.is<op::Expand>() ? 1 : node->inputs.size();
    for (std::size_t i = 0; i < operands; ++i) {
      if (!take_in(node->inputs[i])) return false;
    }
    return true;
  }

  const Rewriter& graph_;
  ValueId result_;
  ValueId y_ = no_value;
  ValueId x_ = no_value;
  std::map<ValueId, Node> nodes_;
  std::map<ValueId, double> numbers_;
};

inline ValueId recognize_atan2(Rewriter& graph, const Node& node) {
  const ValueId result = node.outputs[0];
  if (!is_float(graph[result].type)) return no_value;
  const std::optional<SpelledAngle> angle = SpelledAngle::find(graph, result);
  if (!angle || graph[angle->y()].type != graph[result].type || !angle->is_atan2()) return no_value;
  // The function itself gives half a turn at the origin if x is -0, which a transform of silence may be.
  const auto is_zero = [&](ValueId value) {
    return graph.add(op::Binary{BinaryFunction::equal}, {value, graph.scalar(graph[value].type, 0)});
  };
  const ValueId origin =
      graph.add(op::Binary{BinaryFunction::bitwise_and}, {is_zero(angle->y()), is_zero(angle->x())});
  return graph.add(op::Where{}, {origin, graph.scalar(graph[result].type, 0),
                                 graph.add(op::Binary{BinaryFunction::atan2}, {angle->y(), angle->x()})});
}

INLAY_INLINE std::span<const Rule> arctangent_rules() {
  static constexpr Rule rules[] = {recognize_atan2};
  return rules;
}

}  // namespace inlay::detail

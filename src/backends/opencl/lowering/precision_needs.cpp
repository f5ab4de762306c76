#include "src/backends/opencl/lowering/precision_needs.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/sampling.hpp>
#include <inlay/ops/trees.hpp>

#include "src/backends/opencl/lowering/precision.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr Need scale{.scale = true};
constexpr Need digits{.digits = true};
constexpr Need range{.range = true};
constexpr Need exact{.scale = true, .exact = true};

Need operator|(Need a, Need b) { return a |= b; }

/// What a function asks of its argument, where `result` is asked of it.
Need before(const Activation& function, Need result) {
  using enum UnaryFunction;
  switch (function.function) {
    case log:
    case sqrt:
    case rsqrt:
    case reciprocal: return range;
    // Each of these is steep somewhere, or jumps.
    case exp:
    case sinh:
    case cosh:
    case sin:
    case cos:
    case tan:
    case asin:
    case acos:
    case acosh:
    case atanh:
    case sign:
    case floor:
    case ceil:
    case round: return result | digits;
    // Their small results are exponentials.
    case sigmoid:
    case softplus: return result.range || result.digits ? digits : Need();
    case affine:
      return std::abs(function.alpha) <= 1 || is_modest_factor(std::abs(function.alpha)) ? result
                                                                                         : result | exact;
    default: return result;
  }
}

class NeedFinder {
 public:
  NeedFinder(const Graph& graph, const Sizes& sizes)
      : graph_(graph), sizes_(sizes), needs_(graph.values.size()) {}

  std::vector<Need> find(std::span<const Need> outputs) && {
    for (std::size_t i = 0; i < outputs.size() && i < graph_.outputs.size(); ++i)
      ask(graph_.outputs[i].value, outputs[i]);
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) visit(*node);
    return std::move(needs_);
  }

 private:
  void ask(ValueId value, Need need) {
    if (value == no_value || !is_float(graph_[value].real_type())) return;
    need.scale &= !sizes_[value].is_anchored && !sizes_.is_constant(value);
    needs_[value] |= need;
  }

  void ask_all(const Node& node, Need need) {
    for (const ValueId input : node.inputs) ask(input, need);
  }

  void visit(const Node& node) {
    const Op& op = node.op;
    if (op.kind() == OpKind::shape) return;
    if (const auto* choice = op.as<op::If>()) {
      visit_subgraph(node, choice->then_branch.get(), 1);
      return visit_subgraph(node, choice->else_branch.get(), 1);
    }
    if (const auto* loop = op.as<op::Loop>()) return visit_subgraph(node, loop->body.get(), 0);

    Need result;
    for (const ValueId output : node.outputs) {
      if (output != no_value) result |= needs_[output];
    }
    result.exact &= op.traits().numbers == Numbers::moved;

    if (const auto* unary = op.as<op::Unary>()) return ask_all(node, before(unary->function, result));
    if (const auto* binary = op.as<op::Binary>())
      return visit_binary(node, binary->function, before(binary->activation, result));
    if (const Activation* activation = product_activation(op))
      return visit_product(node, before(*activation, result));
    if (op.is<op::Softmax>()) return ask_all(node, digits);
    if (is_attention(op)) {
      ask(node.input(op::attention_sinks), digits);
      ask(node.inputs[0], scale);
      ask(node.inputs[1], scale);
      return ask(node.inputs[2], {.scale = result.any(), .range = result.range});
    }
    if (is_norm(op)) {
      if (const auto* grouped = op.as<op::GroupNormalize>()) result = before(grouped->activation, result);
      ask(node.inputs[0], scale);
      ask(node.input(1), result);
      return ask(node.input(2), result);
    }
    // A tree's bounds are of any size, and lie just beside values that it was trained on.
    if (op.is<op::TreeEnsemble>()) return ask(node.inputs[op::tree_x], range | digits | exact);
    if (op.is<op::GridSample>()) ask(node.inputs[1], digits);
    if (const auto* cast = op.as<op::Cast>(); cast != nullptr && !is_float(cast->to)) result = digits;
    const auto* reduce = op.as<op::Reduce>();
    const auto* running = op.as<op::CumSum>();
    if ((reduce != nullptr && reduce->function == op::ReduceFunction::product) ||
        (running != nullptr && running->product))
      result = range;
    ask_all(node, result);
  }

  void visit_binary(const Node& node, BinaryFunction function, Need result) {
    using enum BinaryFunction;
    const ValueId a = node.inputs[0];
    const ValueId b = node.inputs[1];
    ask_all(node, result);
    switch (function) {
      case mul:
        for (const auto& [value, factor] : {std::pair(a, b), std::pair(b, a)}) {
          if (sizes_.is_constant(factor)) {
            if (sizes_[factor].magnitude != Magnitude::small) ask(value, exact);
          } else if (sizes_[factor].magnitude == Magnitude::extreme) {
            ask(value, range);  // The factor may be a reciprocal.
          }
        }
        return;
      case div:
        if (!sizes_.is_constant(b)) return ask_all(node, range);
        return ask(a, sizes_.magnifies_as_divisor(b) ? exact : Need());
      case floor_div:
      case floor_mod:
      case trunc_mod: ask(a, digits); return ask(b, range);
      case pow: ask(a, range); return ask(b, digits);
      case atan2: return ask_all(node, range);
      default: return ask_all(node, gives_boolean(function) ? digits : Need());
    }
  }

  // Without a bias, a product's result is as small as its operands. With one, it is enough that this layer
  // rounds nothing, which leaves the network before it in half.
  void visit_product(const Node& node, Need result) {
    const ValueId bias = node.input(op::product_bias);
    const bool ends_range = result.range && sizes_[bias].is_anchored;
    Need operands{.scale = result.any(), .range = result.range && !ends_range};
    if (ends_range || sizes_.has_faint_weights(node)) operands |= exact;
    ask(node.inputs[op::product_x], operands);
    ask(node.inputs[op::product_weights], operands);
    ask(node.input(op::block_scales), operands);
    ask(bias, result);
    ask(node.input(op::product_residual), ends_range ? digits | scale : result);
  }

  /// The subgraph's inputs match the node's from `first` on.
  void visit_subgraph(const Node& node, const Graph* subgraph, std::size_t first) {
    if (subgraph == nullptr) return;  // It is prepared already, and so is all before it.
    const Sizes sizes(*subgraph, sizes_.arguments_of(node), {});
    const std::vector<Need> inner = find_needs(*subgraph, sizes, needs_of_results(node, needs_));
    for (std::size_t i = 0; i < subgraph->inputs.size(); ++i)
      ask(node.input(first + i), inner[subgraph->inputs[i].value]);
    // A loop of no trips passes on what it carries.
    for (std::int64_t i = 0; first == 0 && i < node.op.as<op::Loop>()->carried; ++i) {
      if (i < std::ssize(node.outputs) && node.outputs[i] != no_value)
        ask(node.input(2 + i), needs_[node.outputs[i]]);
    }
  }

  const Graph& graph_;
  const Sizes& sizes_;
  std::vector<Need> needs_;
};

}  // namespace

std::vector<Need> find_needs(const Graph& graph, const Sizes& sizes, std::span<const Need> outputs) {
  return NeedFinder(graph, sizes).find(outputs);
}

std::vector<Need> needs_of_results(const Node& control, std::span<const Need> needs) {
  const auto* loop = control.op.as<op::Loop>();
  std::vector<Need> results(loop != nullptr ? 1 : 0);
  for (const ValueId output : control.outputs) results.push_back(output == no_value ? Need() : needs[output]);
  if (loop != nullptr) {
    // The next trip may do anything with what is carried.
    results.resize(std::max<std::size_t>(results.size(), 1 + loop->carried));
    for (std::int64_t i = 0; i < loop->carried; ++i) results[1 + i] |= range;
  }
  return results;
}

}  // namespace inlay::detail::opencl

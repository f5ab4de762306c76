#include "src/backends/opencl/lowering/precision_sizes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include <inlay/ops/algebra.hpp>
#include <inlay/ops/attention.hpp>
#include <inlay/ops/blocks.hpp>
#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/linear_attention.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/noise.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>
#include <inlay/ops/trees.hpp>

#include "src/backends/opencl/lowering/bounds.hpp"
#include "src/backends/opencl/lowering/precision.hpp"

namespace inlay::detail::opencl {
namespace {

// Half ends at 65504 and starts to lose digits at 2^-14.
constexpr float small_bound = 64;
constexpr float ordinary_bound = 4096;
constexpr float largest_half = 60000;  // Less what rounding may add.
constexpr float least_factor = 1.0F / 1024;
constexpr float faint_bound = 1.0F / 8192;
constexpr std::int64_t most_always_read = 4096;

Magnitude of_bound(float bound) {
  if (bound <= small_bound) return Magnitude::small;
  return bound <= ordinary_bound ? Magnitude::ordinary : Magnitude::extreme;
}

Magnitude after(const Activation& function, Magnitude x) {
  using enum UnaryFunction;
  switch (function.function) {
    case sigmoid:
    case tanh:
    case hard_sigmoid:
    case erf:
    case sign:
    case sin:
    case cos: return Magnitude::small;
    case clamp: {
      const Magnitude bound = of_bound(std::max(std::abs(function.alpha), std::abs(function.beta)));
      return bound == Magnitude::extreme ? x : std::min(x, bound);
    }
    case affine:
      if (!is_modest_factor(std::abs(function.alpha))) return Magnitude::extreme;
      return std::max({x, of_bound(std::abs(function.beta)), Magnitude::ordinary});
    case neg:
    case abs: return x;
    default: return function.is_fusable() ? x : Magnitude::extreme;
  }
}

}  // namespace

bool is_modest_factor(float factor) { return factor >= least_factor && factor <= small_bound; }

Sizes::Sizes(const Graph& graph, std::span<const Size> inputs, const std::unordered_set<ValueId>& readable)
    : graph_(graph),
      sizes_(graph.values.size()),
      constants_(graph.values.size()),
      producers_(graph.values.size()),
      is_read_(graph.values.size()) {
  std::vector<char> is_known(graph.values.size());
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const ValueId input = graph.inputs[i].value;
    if (i < inputs.size()) sizes_[input] = inputs[i];
    if (graph[input].type == DataType::f16) sizes_[input].magnitude = Magnitude::ordinary;
    is_known[input] = 1;
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id == no_value || std::exchange(is_known[id], 1) != 0) continue;
      const Value& constant = graph[id];
      const bool reads = constant.is_constant() && constant.type == DataType::f32 &&
                         (constant.shape.count() <= most_always_read || readable.contains(id));
      is_read_[id] = reads ? 1 : 0;
      const Spread spread = constants_[id].emplace(reads ? measure(constant) : Spread());
      sizes_[id] = {reads ? of_bound(spread.most) : Magnitude::ordinary, spread.is_mostly_normal};
    }
    const Size result = {of_result(node), anchors(node), comes_from_halves(node)};
    for (const ValueId output : node.outputs) {
      if (output == no_value) continue;
      sizes_[output] = result;
      producers_[output] = &node;
      is_known[output] = 1;
    }
  }
}

// On the bits, which order as the numbers do, so that a load spends little time here.
Sizes::Spread Sizes::measure(const Value& constant) {
  const std::span elements(constant.as<float>(), constant.shape.count());
  std::int32_t least = INT32_MAX;
  std::int32_t most = 0;
  std::size_t normal = 0;
  for (const float element : elements) {
    const auto bits = std::bit_cast<std::int32_t>(element) & INT32_MAX;
    least = std::min(least, bits);
    most = std::max(most, bits);
    normal += bits >= std::bit_cast<std::int32_t>(least_factor) ? 1 : 0;
  }
  return {std::bit_cast<float>(least), std::bit_cast<float>(most), 4 * normal >= 3 * elements.size()};
}

bool Sizes::is_modest_multiplier(ValueId value) const {
  return is_constant(value) && is_modest_factor(constants_[value]->most);
}

bool Sizes::is_modest_divisor(ValueId value) const {
  return is_constant(value) && is_modest_factor(1 / constants_[value]->least);
}

bool Sizes::magnifies_as_divisor(ValueId constant) const {
  return constants_[constant]->least * small_bound < 1;
}

bool Sizes::has_faint_weights(const Node& product) const {
  const auto is_faint = [&](ValueId value) {
    return is_constant(value) && constants_[value]->most > 0 && constants_[value]->most < faint_bound;
  };
  return (is_faint(product.inputs[op::product_x]) || is_faint(product.inputs[op::product_weights])) &&
         !has_anchored_term(product);
}

bool Sizes::has_anchored_term(const Node& product) const {
  return (*this)[product.input(op::product_bias)].is_anchored ||
         (*this)[product.input(op::product_residual)].is_anchored;
}

std::vector<Size> Sizes::arguments_of(const Node& control) const {
  const auto* loop = control.op.as<op::Loop>();
  std::vector<Size> arguments;
  for (std::size_t i = loop != nullptr ? 0 : 1; i < control.inputs.size(); ++i) {
    const Size outer = (*this)[control.inputs[i]];
    const bool is_carried = loop != nullptr && std::ssize(arguments) < 2 + loop->carried;
    arguments.push_back(is_carried ? Size{Magnitude::extreme}
                                   : Size{std::max(outer.magnitude, Magnitude::precise), outer.is_anchored});
  }
  return arguments;
}

bool Sizes::anchors(const Node& node) const {
  const auto is_anchored = [&](ValueId value) { return (*this)[value].is_anchored; };
  if (node.op.kind() == OpKind::control || node.inputs.empty()) return false;
  if (is_norm(node.op) || node.op.is<op::Softmax>()) return true;
  if (node.op.is<op::BlockGather>()) return true;
  if (node.op.is<op::CacheAppend>()) return is_anchored(node.inputs[1]);
  if (is_attention(node.op)) return is_anchored(node.inputs[2]);
  if (node.op.is<op::Where>()) return is_anchored(node.inputs[1]) || is_anchored(node.inputs[2]);
  if (product_activation(node.op) != nullptr) {
    const auto keeps_scale = [&](ValueId value) { return is_anchored(value) || is_constant(value); };
    return has_anchored_term(node) ||
           (keeps_scale(node.inputs[op::product_x]) && keeps_scale(node.inputs[op::product_weights]) &&
            !has_faint_weights(node));
  }
  if (const auto* unary = node.op.as<op::Unary>();
      unary != nullptr && unary->function.function == UnaryFunction::affine) {
    return std::abs(unary->function.beta) >= least_factor ||
           (is_anchored(node.inputs[0]) && std::abs(unary->function.alpha) >= least_factor);
  }
  if (const auto* binary = node.op.as<op::Binary>()) {
    if (binary->function == BinaryFunction::add || binary->function == BinaryFunction::sub)
      return std::ranges::any_of(node.inputs, is_anchored);
    if (binary->function == BinaryFunction::div && !is_modest_divisor(node.inputs[1])) return false;
    return std::ranges::all_of(node.inputs, is_anchored);
  }
  return node.op.is<op::Concat>() ? std::ranges::all_of(node.inputs, is_anchored)
                                  : is_anchored(node.inputs[0]);
}

bool Sizes::comes_from_halves(const Node& node) const {
  if (product_activation(node.op) != nullptr) {
    const ValueId weights = node.input(node.op.is<op::BlockMatMul>() ? std::size_t{op::block_scales} : 1);
    return is_constant(weights) && graph_[weights].type == DataType::f16;
  }
  const auto* unary = node.op.as<op::Unary>();
  const bool keeps = node.op.kind() == OpKind::reshape || node.op.kind() == OpKind::strided ||
                     (unary != nullptr && unary->function.is_fusable());
  return keeps && (*this)[node.inputs[0]].is_from_halves;
}

Magnitude Sizes::largest_of_inputs(const Node& node) const {
  Magnitude largest = Magnitude::small;
  for (const ValueId input : node.inputs) {
    // Indices and conditions do not reach the result.
    if (input == no_value || !is_float(graph_[input].real_type())) continue;
    largest = std::max(largest, magnitude(input));
  }
  return largest;
}

Magnitude Sizes::of_result(const Node& node) const {
  if (const auto* unary = node.op.as<op::Unary>()) return after(unary->function, magnitude(node.inputs[0]));
  if (const auto* binary = node.op.as<op::Binary>()) return after(binary->activation, of_binary(node));
  if (const Activation* activation = product_activation(node.op)) return after(*activation, of_product(node));
  // A branch or body that has been prepared is gone, and may have computed anything.
  if (node.op.kind() == OpKind::control) return Magnitude::extreme;
  if (const auto* softmax = node.op.as<op::Softmax>()) {
    return softmax->log ? std::max(Magnitude::precise, magnitude(node.inputs[0])) : Magnitude::small;
  }
  if (node.op.is<op::BlockGather>()) return Magnitude::ordinary;
  if (is_attention(node.op)) {
    return magnitude(node.inputs[2]) == Magnitude::extreme ? Magnitude::extreme : Magnitude::ordinary;
  }
  if (is_norm(node.op)) {
    return std::max({Magnitude::ordinary, magnitude(node.input(1)), magnitude(node.input(2))});
  }
  if (const auto* reduce = node.op.as<op::Reduce>()) {
    if (reduce->function == op::ReduceFunction::sum || reduce->function == op::ReduceFunction::product) {
      return Magnitude::extreme;
    }
    return std::max(Magnitude::precise, magnitude(node.inputs[0]));
  }
  if (node.op.is<op::Recurrent>() || node.op.is<op::LinearAttention>() || node.op.is<op::Noise>())
    return Magnitude::precise;
  if (node.op.is<op::ScatterElements>() || node.op.is<op::ScatterND>()) {
    return std::max(Magnitude::precise, largest_of_inputs(node));
  }
  // Casts, running sums, spectra, ranges and scales are numbers of any size.
  const bool from_integers =
      !node.inputs.empty() && !is_float(graph_[node.inputs[0]].real_type()) && !node.op.is<op::Where>();
  if (from_integers || node.op.is<op::CumSum>() || node.op.is<op::Fourier>() || node.op.is<op::Range>() ||
      node.op.is<op::DynamicQuantize>() || node.op.is<op::TreeEnsemble>())
    return Magnitude::extreme;
  return largest_of_inputs(node);
}

Magnitude Sizes::of_product(const Node& node) const {
  const auto is_tame = [&](ValueId value) {
    return is_constant(value) || magnitude(value) == Magnitude::small;
  };
  // Scores and Gram matrices are as large as squares.
  const bool squares = node.op.is<op::MatMul>() && !is_tame(node.inputs[0]) && !is_tame(node.inputs[1]);
  if (squares || has_faint_weights(node) || largest_of_inputs(node) == Magnitude::extreme)
    return Magnitude::extreme;
  return std::max(Magnitude::ordinary, magnitude(node.input(op::product_residual)));
}

float Sizes::bound_of(ValueId value) const {
  // GEGLU takes two slices of one product, and activates one of them.
  const Node* product = producers_[value];
  for (; product != nullptr; product = producers_[product->inputs[0]]) {
    const auto* unary = product->op.as<op::Unary>();
    if (!product->op.is<op::Slice>() && (unary == nullptr || !never_enlarges(unary->function))) break;
  }
  const Node* const norm =
      product != nullptr && !product->inputs.empty() ? producers_[product->inputs[0]] : nullptr;
  if (norm == nullptr) return INFINITY;
  return bound_after_norm(graph_, *norm, *product,
                          [&](ValueId constant) { return constant != no_value && is_read_[constant] != 0; });
}

Magnitude Sizes::of_binary(const Node& node) const {
  const ValueId a = node.inputs[0];
  const ValueId b = node.inputs[1];
  const Magnitude larger = std::max({magnitude(a), magnitude(b), Magnitude::ordinary});
  const auto is_gate = [&](ValueId value) {
    return is_constant(value) ? is_modest_multiplier(value) : magnitude(value) == Magnitude::small;
  };
  const bool is_gated_layer = a != b && (*this)[a].is_from_halves && (*this)[b].is_from_halves;
  switch (node.op.as<op::Binary>()->function) {
    case BinaryFunction::add:
    case BinaryFunction::sub:
    case BinaryFunction::min:
    case BinaryFunction::max:
    case BinaryFunction::prelu: return larger;
    case BinaryFunction::mul:
      return is_gate(a) || is_gate(b) || is_gated_layer ||
                     (a != b && bound_of(a) * bound_of(b) < largest_half)
                 ? larger
                 : Magnitude::extreme;
    case BinaryFunction::div: return is_modest_divisor(b) ? larger : Magnitude::extreme;
    default: return Magnitude::extreme;
  }
}

}  // namespace inlay::detail::opencl

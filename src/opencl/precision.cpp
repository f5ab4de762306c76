#include "src/opencl/precision.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay::detail::opencl {
namespace {

// Half ends at 65504 and starts to lose digits at 2^-14.
constexpr float small_bound = 64;
constexpr float ordinary_bound = 4096;
constexpr float least_factor = 1.0F / 1024;

bool is_view(const Node& node) {
  return node.op.kind() == OpKind::reshape || node.op.kind() == OpKind::strided;
}

Magnitude of_bound(float bound) {
  if (bound <= small_bound) return Magnitude::small;
  return bound <= ordinary_bound ? Magnitude::ordinary : Magnitude::extreme;
}

struct SizeRange {
  float least = INFINITY;
  float most = 0;
};

SizeRange measure(const Value& constant) {
  SizeRange range;
  for (const float element : std::span(constant.as<float>(), constant.shape.count())) {
    range.least = std::min(range.least, std::abs(element));
    range.most = std::max(range.most, std::abs(element));
  }
  return range;
}

bool is_modest_factor(float factor) { return factor >= least_factor && factor <= small_bound; }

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

const Activation* product_activation(const Op& op) {
  if (const auto* conv = op.as<op::Conv>()) return &conv->activation;
  if (const auto* conv = op.as<op::ConvTranspose>()) return &conv->activation;
  if (const auto* product = op.as<op::MatMul>()) return &product->activation;
  return nullptr;
}

StoragePolicy::StoragePolicy(const Region& region, bool allow_half)
    : region_(region), graph_(region.graph()), allow_half_(allow_half) {
  if (!allow_half) return;
  for (const NodeId id : region.nodes()) {
    const Node& node = graph_.nodes[id];
    const Magnitude result = of_result(node);
    for (const ValueId output : node.outputs) {
      if (output == no_value) continue;
      magnitudes_[output] = result;
      if (graph_[output].type != DataType::f32) continue;
      const bool half = is_view(node) ? graph_[node.inputs[0]].type == DataType::f32 &&
                                            storage(node.inputs[0]) == DataType::f16
                                      : result <= Magnitude::ordinary && !is_needed_wide(output);
      if (half) storage_[output] = DataType::f16;
    }
  }
}

DataType StoragePolicy::storage(ValueId value) const {
  const auto found = storage_.find(value);
  return found == storage_.end() ? graph_[value].type : found->second;
}

bool StoragePolicy::fits_half(ValueId value) const {
  return allow_half_ && magnitude(value) != Magnitude::extreme;
}

Magnitude StoragePolicy::magnitude(ValueId value) const {
  if (value == no_value) return Magnitude::small;
  if (const auto found = magnitudes_.find(value); found != magnitudes_.end()) return found->second;
  const Value& tensor = graph_[value];
  Magnitude result = Magnitude::precise;
  if (tensor.is_constant() && tensor.type == DataType::f32) {
    result = of_bound(measure(tensor).most);
  } else if (tensor.type == DataType::f16 || (tensor.is_constant() && tensor.is_quantized())) {
    result = Magnitude::ordinary;
  }
  return magnitudes_[value] = result;
}

Magnitude StoragePolicy::largest_of_inputs(const Node& node) const {
  Magnitude largest = Magnitude::small;
  for (const ValueId input : node.inputs) {
    // Indices and conditions do not reach the result.
    if (input == no_value || !is_float(graph_[input].real_type())) continue;
    largest = std::max(largest, magnitude(input));
  }
  return largest;
}

Magnitude StoragePolicy::of_result(const Node& node) const {
  if (const auto* unary = node.op.as<op::Unary>()) return after(unary->function, magnitude(node.inputs[0]));
  if (const auto* binary = node.op.as<op::Binary>()) return after(binary->activation, of_binary(node));
  if (const Activation* activation = product_activation(node.op)) {
    if (largest_of_inputs(node) == Magnitude::extreme) return after(*activation, Magnitude::extreme);
    return after(*activation, std::max(Magnitude::ordinary, magnitude(node.input(op::product_residual))));
  }
  if (const auto* softmax = node.op.as<op::Softmax>()) {
    return softmax->log ? std::max(Magnitude::precise, magnitude(node.inputs[0])) : Magnitude::small;
  }
  if (node.op.is<op::Attention>()) {
    return magnitude(node.inputs[2]) == Magnitude::extreme ? Magnitude::extreme : Magnitude::ordinary;
  }
  if (node.op.is<op::Normalize>()) {
    return std::max({Magnitude::ordinary, magnitude(node.input(1)), magnitude(node.input(2))});
  }
  if (const auto* reduce = node.op.as<op::Reduce>()) {
    if (reduce->function == op::ReduceFunction::sum || reduce->function == op::ReduceFunction::product) {
      return Magnitude::extreme;
    }
    return std::max(Magnitude::precise, magnitude(node.inputs[0]));
  }
  if (node.op.is<op::Recurrent>()) return Magnitude::precise;
  if (node.op.is<op::ScatterElements>() || node.op.is<op::ScatterND>()) {
    return std::max(Magnitude::precise, largest_of_inputs(node));
  }
  // Casts, running sums, ranges and scales are numbers of any size.
  const bool from_integers =
      !node.inputs.empty() && !is_float(graph_[node.inputs[0]].real_type()) && !node.op.is<op::Where>();
  if (from_integers || node.op.is<op::CumSum>() || node.op.is<op::Range>() ||
      node.op.is<op::DynamicQuantize>())
    return Magnitude::extreme;
  return largest_of_inputs(node);
}

Magnitude StoragePolicy::of_binary(const Node& node) const {
  const ValueId a = node.inputs[0];
  const ValueId b = node.inputs[1];
  const Magnitude larger = std::max({magnitude(a), magnitude(b), Magnitude::ordinary});
  const auto is_float_constant = [&](ValueId value) {
    return graph_[value].is_constant() && graph_[value].type == DataType::f32;
  };
  const auto is_gate = [&](ValueId value) {
    return is_float_constant(value) ? is_modest_factor(measure(graph_[value]).most)
                                    : magnitude(value) == Magnitude::small;
  };
  switch (node.op.as<op::Binary>()->function) {
    case BinaryFunction::add:
    case BinaryFunction::sub:
    case BinaryFunction::min:
    case BinaryFunction::max:
    case BinaryFunction::prelu: return larger;
    case BinaryFunction::mul: return is_gate(a) || is_gate(b) ? larger : Magnitude::extreme;
    case BinaryFunction::div:
      return is_float_constant(b) && is_modest_factor(1 / measure(graph_[b]).least) ? larger
                                                                                    : Magnitude::extreme;
    default: return Magnitude::extreme;
  }
}

// Whether the value, or a view of it, leaves the region, is reinterpreted or feeds a recurrent layer.
bool StoragePolicy::is_needed_wide(ValueId value) const {
  std::vector<ValueId> views{value};
  while (!views.empty()) {
    const ValueId view = views.back();
    views.pop_back();
    if (graph_[view].type != DataType::f32 || region_.escapes(view)) return true;
    for (const NodeId reader : region_.index().readers(view)) {
      const Node& node = graph_.nodes[reader];
      if (node.op.is<op::Recurrent>()) return true;
      if (is_view(node) && node.inputs[0] == view) views.push_back(node.outputs[0]);
    }
  }
  return false;
}

}  // namespace inlay::detail::opencl

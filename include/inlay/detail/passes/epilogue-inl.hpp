#pragma once

// Folds the neighbours of a convolution or matrix product into it.

#include <algorithm>
#include <cmath>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/epilogue.hpp>
#include <inlay/detail/passes/concat.hpp>
#include <inlay/detail/passes/permutation.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

inline Op with_activation(const Op& op, const Activation& activation) {
  const auto set = [&](auto definition) -> Op {
    definition.activation = activation;
    return definition;
  };
  if (const auto* conv = op.as<op::Conv>()) return set(*conv);
  if (const auto* transposed = op.as<op::ConvTranspose>()) return set(*transposed);
  if (const auto* product = op.as<op::MatMul>()) return set(*product);
  if (const auto* product = op.as<op::BlockMatMul>()) return set(*product);
  return set(*op.as<op::Binary>());
}

/// The product that computes `value` for one reader alone, with nothing yet after its sum.
inline std::optional<Node> open_product(const Rewriter& graph, ValueId value) {
  const Op* op = graph.operation(value);
  const Activation* activation = op != nullptr ? activation_of(*op) : nullptr;
  if (activation == nullptr || !activation->is_identity() || !graph.has_one_reader(value))
    return std::nullopt;
  std::optional<Node> node = graph.producer(value);
  // The result of a product with a vector has no axis of channels.
  const bool has_channels =
      node && graph.shape(node->inputs[1]).rank() >= 2 && graph.shape(value).rank() >= 1;
  return has_channels && node->input(op::product_slope) == no_value ? node : std::nullopt;
}

/// The real numbers of a constant, dequantised or not, that varies at most along the last axis of `shape`.
inline std::optional<std::vector<float>> per_channel(const Rewriter& graph, ValueId value,
                                                     const Shape& shape) {
  const auto dequantize = graph.producer<op::Dequantize>(value);
  const TensorInfo constant = graph[dequantize ? dequantize->inputs[0] : value];
  if (!constant.is_constant() || constant.real_type() != DataType::f32 || !is_number(shape.back()) ||
      constant.shape.rank() > shape.rank())
    return std::nullopt;
  const std::int64_t count = constant.shape.count();
  if (count != 1 && (count != shape.back() || constant.shape.back() != count)) return std::nullopt;
  const Result<AnyTensor> reals = to_float(constant);
  if (!reals) return std::nullopt;
  const TensorView<const float> list = reals->as<float>();
  if (count == 1) return std::vector<float>(static_cast<std::size_t>(shape.back()), list[0]);
  return std::vector<float>(list.begin(), list.end());
}

/// Products flush subnormals, so a floor or an epsilon that is one must stay out of them. Single channels of
/// a trained layer may hold any number, and do not count.
inline bool is_subnormal_throughout(std::span<const float> numbers) {
  const auto is = [](int kind) { return [kind](float number) { return std::fpclassify(number) == kind; }; };
  return std::none_of(numbers.begin(), numbers.end(), is(FP_NORMAL)) &&
         std::any_of(numbers.begin(), numbers.end(), is(FP_SUBNORMAL));
}

inline bool has_subnormal_parameter(const Activation& activation) {
  return std::fpclassify(activation.alpha) == FP_SUBNORMAL ||
         std::fpclassify(activation.beta) == FP_SUBNORMAL;
}

/// Whether weights of an ordinary size stay normal numbers when they are multiplied by the largest factor.
inline bool is_moderate(const std::vector<float>& factors) {
  float largest = 0;
  for (const float factor : factors) largest = std::max(largest, std::abs(factor));
  return largest == 0 || (largest > 1e-20F && largest < 1e20F);
}

inline std::optional<std::vector<float>> bias_of(const Rewriter& graph, const Node& product) {
  const Shape shape = graph.shape(product.outputs[0]);
  const ValueId bias = product.input(op::product_bias);
  if (bias != no_value) return per_channel(graph, bias, shape);
  return is_number(shape.back()) ? std::optional(std::vector<float>(static_cast<std::size_t>(shape.back())))
                                 : std::nullopt;
}

inline std::vector<ValueId> with_input(std::vector<ValueId> inputs, std::size_t position, ValueId value) {
  inputs.resize(std::max(inputs.size(), position + 1), no_value);
  inputs[position] = value;
  return inputs;
}

/// A Binary node on f32 values, seen from the operand that is a product.
struct AfterProduct {
  Node product;
  ValueId other;
  op::Binary binary;

  /// The product with these inputs, and the Binary's activation.
  ValueId fuse(Rewriter& graph, const std::vector<ValueId>& inputs) const {
    return graph.add_for(product, with_activation(product.op, binary.activation), inputs);
  }
};

inline std::optional<AfterProduct> after_product(const Rewriter& graph, const Node& node,
                                                 BinaryFunction function) {
  const auto* binary = node.op.as<op::Binary>();
  if (binary == nullptr || binary->function != function || !graph.is_f32(node.outputs[0]) ||
      has_subnormal_parameter(binary->activation))
    return std::nullopt;
  const bool commutes = function == BinaryFunction::add || function == BinaryFunction::mul;
  // Of two products the later one takes the other as its residual, which keeps the order of the steps.
  const int first = commutes && node.inputs[1] > node.inputs[0] ? 1 : 0;
  for (const int side : {first, 1 - first}) {
    if ((side == 1 && !commutes) || !graph.is_f32(node.inputs[side])) continue;
    auto product = open_product(graph, node.inputs[side]);
    if (!product) continue;
    const TensorInfo other = graph[node.inputs[1 - side]];
    if (other.is_constant() && other.type == DataType::f32 &&
        is_subnormal_throughout({other.as<float>(), static_cast<std::size_t>(other.shape.count())}))
      return std::nullopt;
    return AfterProduct{std::move(*product), node.inputs[1 - side], *binary};
  }
  return std::nullopt;
}

INLAY_INLINE ValueId fuse_bias(Rewriter& graph, const Node& node) {
  auto after = after_product(graph, node, BinaryFunction::add);
  if (!after) after = after_product(graph, node, BinaryFunction::sub);
  if (!after) return no_value;
  const auto shift = per_channel(graph, after->other, graph.shape(after->product.outputs[0]));
  auto bias = shift ? bias_of(graph, after->product) : std::nullopt;
  if (!shift || !bias) return no_value;
  for (std::size_t i = 0; i < bias->size(); ++i)
    (*bias)[i] += after->binary.function == BinaryFunction::add ? (*shift)[i] : -(*shift)[i];
  return after->fuse(graph, with_input(after->product.inputs, op::product_bias, graph.floats(*bias)));
}

inline int output_channel_axis(const Op& op, int rank) {
  if (const auto* product = op.as<op::MatMul>()) return rank - (product->transpose_b ? 2 : 1);
  const auto* conv = op.as<op::Conv>();
  return conv != nullptr && conv->layout == op::FilterLayout::ihwo ? rank - 1 : 0;
}

/// A factor per channel, as of a batch normalisation, goes into the weights.
inline ValueId fuse_scale(Rewriter& graph, const Node& node) {
  auto after = after_product(graph, node, BinaryFunction::mul);
  if (!after) after = after_product(graph, node, BinaryFunction::div);
  if (!after || after->product.input(op::product_residual) != no_value) return no_value;
  TensorInfo weights = graph[after->product.inputs[op::product_weights]];
  auto factors = per_channel(graph, after->other, graph.shape(after->product.outputs[0]));
  auto bias = factors ? bias_of(graph, after->product) : std::nullopt;
  if (!factors || !bias || !weights.is_constant() || weights.type != DataType::f32) return no_value;
  for (float& factor : *factors) {
    if (after->binary.function == BinaryFunction::div) factor = 1 / factor;
    if (!std::isfinite(factor)) return no_value;
  }
  // Weights that are shared are packed once, and would be copied for each use.
  constexpr std::size_t small_bytes = 16 << 10;
  const bool shared = !graph.has_one_reader(after->product.inputs[op::product_weights]);
  if (!is_moderate(*factors) || (shared && weights.view().bytes() > small_bytes)) return no_value;
  const std::int64_t run = weights.shape.count(
      output_channel_axis(after->product.op, weights.shape.rank()) + 1, weights.shape.rank());
  std::string how = text("scale runs of ", run, " by ");
  how.append(reinterpret_cast<const char*>(factors->data()), factors->size() * sizeof(float));
  weights.data = graph.derive(how, {&weights, 1}, [&]() -> std::shared_ptr<const void> {
    if (!graph.afford_scaling(weights)) return nullptr;
    Result<AnyTensor> scaled = AnyTensor::create(DataType::f32, weights.shape);
    if (!scaled) return nullptr;
    const float* from = weights.as<float>();
    const TensorView<float> result = scaled->as<float>();
    for (float* to = result.begin(); to != result.end();) {
      for (const float factor : *factors) {
        for (std::int64_t i = 0; i < run; ++i) *to++ = *from++ * factor;
      }
    }
    return scaled->storage();
  });
  if (!weights.is_constant()) return no_value;
  std::vector<ValueId> inputs = {after->product.inputs[op::product_x], graph.constant(weights)};
  for (std::size_t i = 0; i < bias->size(); ++i) (*bias)[i] *= (*factors)[i];
  if (after->product.input(op::product_bias) != no_value) inputs.push_back(graph.floats(*bias));
  return after->fuse(graph, inputs);
}

inline ValueId fuse_residual(Rewriter& graph, const Node& node) {
  const auto after = after_product(graph, node, BinaryFunction::add);
  if (!after || after->product.input(op::product_residual) != no_value || !graph.is_f32(after->other) ||
      !graph.is_f32(after->product.inputs[op::product_x]) ||
      !graph.likely_same(graph.shape(after->other), graph.shape(after->product.outputs[0]))) {
    return no_value;
  }
  return after->fuse(graph, with_input(after->product.inputs, op::product_residual, after->other));
}

inline ValueId fuse_slope(Rewriter& graph, const Node& node) {
  const auto after = after_product(graph, node, BinaryFunction::prelu);
  if (!after || !after->binary.activation.is_identity() ||
      !graph.is_f32(after->product.inputs[op::product_x]))
    return no_value;
  const auto slopes = per_channel(graph, after->other, graph.shape(after->product.outputs[0]));
  return slopes
             ? after->fuse(graph, with_input(after->product.inputs, op::product_slope, graph.floats(*slopes)))
             : no_value;
}

INLAY_INLINE ValueId fuse_activation(Rewriter& graph, const Node& node) {
  const auto* unary = node.op.as<op::Unary>();
  if (unary == nullptr || !unary->function.is_fusable() || has_subnormal_parameter(unary->function))
    return no_value;
  const TensorInfo x = graph[node.inputs[0]];
  const TensorInfo y = graph[node.outputs[0]];
  const bool clamps = unary->function.function == UnaryFunction::clamp;
  // Clamping commutes with rounding; other functions would see a value that was not rounded.
  const bool rounds_alike =
      x.is_quantized() && same_storage(graph.stored(node.inputs[0]), graph.stored(node.outputs[0]));
  if (!(clamps && rounds_alike) && (x.type != DataType::f32 || y.type != DataType::f32)) return no_value;
  std::optional<Node> source = open_product(graph, node.inputs[0]);
  if (!source && clamps && graph.has_one_reader(node.inputs[0])) {
    source = graph.producer<op::Binary>(node.inputs[0]);
    if (source && !source->op.as<op::Binary>()->activation.is_identity()) return no_value;
  }
  if (!source) return no_value;
  return graph.add_for(*source, with_activation(source->op, unary->function), source->inputs,
                       graph.stored(node.outputs[0]));
}

/// A group normalisation takes in a factor and a term for each channel, and then an activation.
inline ValueId extend_group_normalization(Rewriter& graph, const Node& node) {
  const auto* unary = node.op.as<op::Unary>();
  const auto* binary = node.op.as<op::Binary>();
  const bool scales = binary != nullptr && binary->function == BinaryFunction::mul;
  if (unary == nullptr && !scales && (binary == nullptr || binary->function != BinaryFunction::add))
    return no_value;
  const Activation activation = unary != nullptr ? unary->function : binary->activation;
  if (!op::GroupNormalize::takes(activation) || !graph.is_f32(node.outputs[0])) return no_value;
  for (std::size_t side = 0; side < node.inputs.size(); ++side) {
    const ValueId x = node.inputs[side];
    const auto norm = graph.producer<op::GroupNormalize>(x);
    if (!norm || !graph.has_one_reader(x) || !graph.is_f32(x)) continue;
    op::GroupNormalize extended = *norm->op.as<op::GroupNormalize>();
    if (!std::exchange(extended.activation, activation).is_identity()) continue;
    if (unary != nullptr) return graph.add_for(*norm, extended, norm->inputs);
    const std::size_t position = scales ? 1 : 2;
    const auto terms = per_channel(graph, node.inputs[1 - side], graph.shape(x));
    if (terms && norm->inputs.size() <= position)
      return graph.add_for(*norm, extended, with_input(norm->inputs, position, graph.floats(*terms)));
  }
  return no_value;
}

/// Zeros around the spatial axes are a convolution's own padding. They are not a pool's, where they would
/// count.
inline ValueId fuse_padding(Rewriter& graph, const Node& node) {
  const auto* conv = node.op.as<op::Conv>();
  const auto pad = conv != nullptr ? graph.producer<op::Pad>(node.inputs[0]) : std::nullopt;
  if (!pad || conv->window.padding != Padding::given ||
      pad->op.as<op::Pad>()->mode != op::PadMode::constant || !graph.is_constant(pad->inputs[1])) {
    return no_value;
  }
  const TensorInfo x = graph[node.inputs[0]];
  const double zero = x.quantization ? x.quantization->zero_points[0] : 0;
  if (pad->input(2) != no_value &&
      !(graph.is_constant(pad->inputs[2]) && graph[pad->inputs[2]].real() == zero))
    return no_value;
  const Axes pads = graph[pad->inputs[1]].integers();
  const std::size_t rank = pads.size() / 2;
  if (rank < 3 || pads[0] != 0 || pads[rank - 1] != 0 || pads[rank] != 0 || pads.back() != 0 ||
      *std::min_element(pads.begin(), pads.end()) < 0 ||
      *std::max_element(pads.begin(), pads.end()) > (1 << 20)) {
    return no_value;
  }
  op::Conv padded = *conv;
  padded.window.pads_before.resize(rank - 2);
  padded.window.pads_after.resize(rank - 2);
  for (std::size_t axis = 1; axis + 1 < rank; ++axis) {
    padded.window.pads_before[axis - 1] += pads[axis];
    padded.window.pads_after[axis - 1] += pads[rank + axis];
  }
  return graph.add(padded, with_input(node.inputs, op::product_x, pad->inputs[0]),
                   graph.stored(node.outputs[0]));
}

/// Takes an activation, or an operation with a constant per channel, back past a reshape that keeps the
/// channels, to the convolution or group normalisation that it can then be fused into.
inline ValueId apply_before_reshape(Rewriter& graph, const Node& node) {
  const auto* unary = node.op.as<op::Unary>();
  if (unary != nullptr ? !unary->function.is_fusable() : !node.op.is<op::Binary>()) return no_value;
  const auto view = graph.producer(node.inputs[0]);
  if (!view || view->op.kind() != OpKind::reshape || view->op.is<op::Reinterpret>() ||
      !graph.has_one_reader(node.inputs[0]) || !graph.is_f32(node.outputs[0]))
    return no_value;
  const bool follows_norm =
      graph.producer<op::GroupNormalize>(view->inputs[0]) && graph.has_one_reader(view->inputs[0]);
  if (!follows_norm && !open_product(graph, view->inputs[0])) return no_value;
  std::vector<ValueId> inputs = {view->inputs[0]};
  if (unary == nullptr) {
    const Shape shape = graph.shape(node.inputs[0]);
    const bool keeps_channels = shape.rank() != 0 && shape.back() == graph.shape(inputs[0]).back();
    const auto constants = keeps_channels ? per_channel(graph, node.inputs[1], shape) : std::nullopt;
    if (!constants) return no_value;
    inputs.push_back(graph.floats(*constants));
  }
  return graph.repeat(*view, with_input(view->inputs, 0, graph.repeat(node, inputs)));
}

/// A Transpose that moves only axes of size 1 moves no data.
inline ValueId transpose_as_reshape(Rewriter& graph, const Node& node) {
  auto moved = node.op.is<op::Transpose>() ? transposition(graph, node.outputs[0]) : std::nullopt;
  if (!moved) return no_value;
  const Shape shape = graph.shape(moved->source);
  std::erase_if(moved->permutation, [&](std::int64_t axis) { return shape[static_cast<int>(axis)] == 1; });
  const bool in_order = std::is_sorted(moved->permutation.begin(), moved->permutation.end());
  return in_order ? graph.reshaped(moved->source, graph.shape(node.outputs[0])) : no_value;
}

INLAY_INLINE std::span<const Rule> epilogue_rules() {
  static constexpr Rule rules[] = {fold_constant,
                                   remove_identity,
                                   merge_views,
                                   transpose_as_reshape,
                                   reshape_before_product,
                                   apply_before_reshape,
                                   fuse_padding,
                                   fuse_bias,
                                   fuse_scale,
                                   fuse_residual,
                                   fuse_slope,
                                   fuse_activation,
                                   quantize_at_source,
                                   compute_on_table,
                                   fuse_normalization,
                                   fuse_normalization_affine,
                                   extend_group_normalization,
                                   extend_concat};
  return rules;
}

}  // namespace inlay::detail

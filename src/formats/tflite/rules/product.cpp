#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/formats/tflite/rules/window.hpp"

namespace inlay::detail::tflite {
namespace {

/// The weights of a product with `x`.
Term weights_for(const Lowering& node, int index, const Term& x) {
  if (x.is_quantized()) return node.input(index);
  const Term weights = node.float_model_weights(index);
  return x.type() == DataType::f32 && is_float(weights.type()) ? node.floats(weights) : weights;
}

/// An integer bias is added to the accumulator as it is, whatever scale the file gives it.
Term bias_for(const Lowering& node, int index, const Term& x, const Term& weights) {
  const Term bias = node.input(index);
  if (!bias) return bias;
  const auto x_form = x.form().quantization;
  const auto weights_form = weights.form().quantization;
  if (!is_integer(bias.type()) || !x_form || !weights_form || !x_form->per_tensor() ||
      weights_form->block != 0)
    return as_list(x.type() == DataType::f32 ? node.floats(bias) : bias);
  Quantization product{.scales = weights_form->scales};
  for (float& scale : product.scales) scale *= x_form->scales[0];
  product.zero_points.resize(product.scales.size());
  const DataType type = bias.type() == DataType::i64 ? DataType::i64 : DataType::i32;
  return reinterpret(as_list(cast(plain(bias), type)),
                     {type, std::make_shared<Quantization>(std::move(product))});
}

void give_convolution(Lowering& node, op::Conv conv, const Term& filter, std::int64_t group_inputs) {
  const Term x = node.input(0);
  x.expect_rank(filter.rank(), "its input");
  const std::int64_t channels = node.channels(0);
  if (!is_number(channels) || !is_number(group_inputs)) unsupported("with a changing number of channels");
  if (group_inputs == 0 || channels % group_inputs != 0)
    malformed("its ", channels, " input channels do not divide into groups of ", group_inputs);
  conv.groups = channels / group_inputs;
  node.give(conv, {x, filter, bias_for(node, 2, x, filter)});
}

void conv_2d(Lowering& node) {
  namespace field = schema::conv_2d;
  const Term filter = weights_for(node, 1, node.input(0));
  filter.expect_rank(4, "its filter");
  op::Conv conv{.activation = node.activation(field::activation)};
  conv.window = window_2d(node, {node[field::dilation_h], node[field::dilation_w]});
  give_convolution(node, conv, filter, node.channels(1));
}

/// The depth multiplier in the options is unreliable; the shapes decide.
void depthwise_conv_2d(Lowering& node) {
  namespace field = schema::depthwise_conv_2d;
  const Term filter = weights_for(node, 1, node.input(0));
  filter.expect_rank(4, "its filter");
  op::Conv conv{.layout = op::FilterLayout::ihwo, .activation = node.activation(field::activation)};
  conv.window = window_2d(node, {node[field::dilation_h], node[field::dilation_w]});
  give_convolution(node, conv, filter, 1);
}

Window window_3d(const Lowering& node) {
  namespace field = schema::conv_3d;
  return make_window(node[field::padding],
                     {node[field::stride_d], node[field::stride_h], node[field::stride_w]},
                     {node[field::dilation_d], node[field::dilation_h], node[field::dilation_w]});
}

void conv_3d(Lowering& node) {
  const Term filter = node.floats(node.input(1));
  filter.expect_rank(5, "its filter");
  op::Conv conv{.activation = node.activation(schema::conv_3d::activation)};
  conv.window = window_3d(node);
  give_convolution(node, conv, transpose(filter, {4, 0, 1, 2, 3}), filter.size(3));
}

/// Inputs: the output's shape, the filter, x and a bias. The padding is that of the forward convolution from
/// the output to x.
void give_transposed(Lowering& node, op::ConvTranspose conv, const Term& filter) {
  const Term x = node.input(2);
  x.expect_rank(filter.rank(), "its input");
  const Term wanted = node.list(0);
  if (wanted.size(0) != x.rank()) malformed("its output shape must list ", x.rank(), " sizes");
  Window& window = conv.window;
  const bool same = std::exchange(window.padding, Padding::given) == Padding::same_upper;
  const Integers spatial = axis_range(1, x.rank() - 1);
  Sizes starts;
  Sizes ends;
  for (const int axis : spatial) {
    const std::int64_t stride = window.strides[axis - 1];
    if (stride < 1) malformed("its strides must be positive");
    const Term size = entry(wanted, axis);
    const Term span = (dim(filter, axis) - 1) * window.dilations[axis - 1] + 1;
    const Term before = same ? maximum((size - 1) / stride * stride + span - size, 0) / 2 : x.list({0});
    const auto after = ((dim(x, axis) - 1) * stride + span - before - size).known();
    starts.push_back(before);
    ends.push_back(before + size);
    if (!after || !before.known()) continue;
    window.pads_before.push_back(*before.known());
    window.pads_after.push_back(std::max<std::int64_t>(*after, 0));
    conv.output_padding.push_back(std::max<std::int64_t>(-*after, 0));
  }
  const std::vector<Term> inputs{x, filter, bias_for(node, 3, x, filter)};
  if (window.pads_before.size() == spatial.size()) return node.give(conv, inputs);

  // With sizes that change, compute the largest output that x can have come from, and cut it down.
  window.pads_before = window.pads_after = conv.output_padding = {};
  for (const std::int64_t stride : window.strides) conv.output_padding.push_back(stride - 1);
  node.give(slice_axes(emit(conv, inputs, node.form()), spatial, starts, ends));
}

void transpose_conv(Lowering& node) {
  const Term filter = weights_for(node, 1, node.input(2));
  filter.expect_rank(4, "its filter");
  op::ConvTranspose conv{.activation = node.activation(schema::transpose_conv::activation)};
  conv.window = window_2d(node, {1, 1});
  give_transposed(node, conv, filter);
}

void conv_3d_transpose(Lowering& node) {
  const Term filter = node.floats(node.input(1));
  filter.expect_rank(5, "its filter");
  op::ConvTranspose conv{.activation = node.activation(schema::conv_3d::activation)};
  conv.window = window_3d(node);
  give_transposed(node, conv, transpose(filter, {3, 0, 1, 2, 4}));
}

void fully_connected(Lowering& node) {
  namespace field = schema::fully_connected;
  if (node[field::shuffled_weights]) unsupported("with shuffled weights");
  if (!node[field::quantization_spec].empty()) unsupported("with a quantisation specification");
  Term x = node.input(0);
  const Term weights = weights_for(node, 1, x);
  weights.expect_rank(2, "its weights");
  if (!node[field::keep_rank] && (x.rank() != 2 || x.size(1) != weights.size(1)))
    x = reshape(x, {-1, dim(weights, 1)});
  node.give(op::MatMul{.transpose_b = true, .activation = node.activation(field::activation)},
            {x, weights, bias_for(node, 2, x, weights)});
}

Term transpose_matrices(const Term& x) {
  Integers order = axis_range(0, x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return transpose(x, order);
}

void batch_matmul(Lowering& node) {
  Term a = node.input(0);
  const Term b = node.input(1);
  if (a.rank() < 2 || b.rank() < 2) malformed("its inputs must have rank 2 or more");
  if (node[schema::batch_matmul::transpose_a]) a = transpose_matrices(a);
  const bool transpose_b = node[schema::batch_matmul::transpose_b];
  // An int32 result of bytes is the bare accumulator.
  if (node.form().type == DataType::i32 && size_of(a.type()) == 1)
    return node.give(
        emit(op::IntegerMatMul{}, {plain(a), transpose_b ? transpose_matrices(plain(b)) : plain(b)}));
  node.give(op::MatMul{transpose_b}, {a, b});
}

constexpr OperatorRule rules[] = {
    {"BATCH_MATMUL", batch_matmul},
    {"CONV_2D", conv_2d},
    {"CONV_3D", conv_3d},
    {"CONV_3D_TRANSPOSE", conv_3d_transpose},
    {"DEPTHWISE_CONV_2D", depthwise_conv_2d},
    {"FULLY_CONNECTED", fully_connected, {}, "No shuffled weights."},
    {"TRANSPOSE_CONV", transpose_conv},
};

}  // namespace

std::span<const OperatorRule> product_rules() { return rules; }

}  // namespace inlay::detail::tflite

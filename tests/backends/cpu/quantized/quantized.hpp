#pragma once

#include <cmath>

#include <inlay/ops/products.hpp>

#include "tests/backends/cpu/machines.hpp"

// Quantised tensors and layers for tests. Their integers cover the whole range of their type.

namespace inlay::test {

constexpr int half_range(DataType type) { return size_of(type) == 1 ? 128 : 32768; }
constexpr int middle_of(DataType type) {
  return type == DataType::u8 || type == DataType::u16 ? half_range(type) : 0;
}

inline AnyTensor full_range(DataType type, const Shape& shape, unsigned seed) {
  return random_tensor(type, shape, seed, middle_of(type) - half_range(type),
                       middle_of(type) + half_range(type) - 1);
}

// A form for real numbers of up to about `range`, whose zero point is odd and off centre.
inline StoredAs stored_as(DataType type, double range, int shift = 7) {
  if (type == DataType::f32) return {};
  return {type, quantized(static_cast<float>(range / half_range(type)), middle_of(type) + shift)};
}

inline ValueId quantized_input(Case& c, DataType type, const Shape& shape, double range = 1,
                               bool hide_sizes = false) {
  const auto seed = static_cast<unsigned>(c.fed().size()) + 100;
  const AnyTensor elements =
      type == DataType::f32 ? random_tensor(type, shape, seed, -range, range) : full_range(type, shape, seed);
  return c.fed_input(elements, stored_as(type, range, -5).quantization, hide_sizes);
}

enum class Scales : std::uint8_t { symmetric, shared_zero, per_channel, zero_per_channel };

inline std::shared_ptr<const Quantization> weight_quantization(DataType type, Scales kind, int axis,
                                                               std::int64_t channels, double range) {
  Quantization quantization{.axis = kind >= Scales::per_channel ? axis : 0};
  for (int channel = 0; channel < (kind >= Scales::per_channel ? channels : 1); ++channel) {
    const int shift =
        kind == Scales::shared_zero ? -9 : (kind == Scales::zero_per_channel ? channel % 23 - 11 : 0);
    quantization.scales.push_back(static_cast<float>(range / (128 + channel % 7 * 19)));
    quantization.zero_points.push_back(middle_of(type) + shift);
  }
  return std::make_shared<Quantization>(std::move(quantization));
}

// The types and the epilogue of a product.
struct Arithmetic {
  DataType input = DataType::i8;
  DataType weights = DataType::i8;
  DataType output = DataType::i8;
  Scales scales = Scales::per_channel;
  Activation activation;
  bool residual = false;
  bool slopes = false;
  bool constant = true;
  bool hide_sizes = false;
  bool small_weights = false;  // all but a few
};

// Brings bytes to a quarter of their range, apart from short runs at either end of it.
inline void shrink_most(AnyTensor& weights) {
  const int middle = middle_of(weights.type());
  auto* bytes = static_cast<std::uint8_t*>(weights.data());
  for (std::size_t i = 0; i < weights.bytes(); ++i) {
    const int extreme = i / 1499 % 2 == 0 ? 127 : -128;
    bytes[i] = static_cast<std::uint8_t>(middle + (i % 1499 < 3 ? extreme : bytes[i] / 4 - 32));
  }
}

// Its results spread over most of the output's range.
inline Case product_case(const Op& op, const Shape& x, const Shape& weights, int channel_axis,
                         std::int64_t depth, const Arithmetic& form) {
  const std::int64_t channels = channel_axis < 0 ? 1 : weights[channel_axis];
  const double range = 3 / std::sqrt(static_cast<double>(depth) + 1);
  const bool floats = form.weights == DataType::f32;
  const auto quantization =
      floats ? nullptr : weight_quantization(form.weights, form.scales, channel_axis, channels, range);
  AnyTensor elements =
      floats ? random_tensor(form.weights, weights, 7, -range, range) : full_range(form.weights, weights, 7);

  if (form.small_weights) shrink_most(elements);

  Case c;
  std::vector<ValueId> inputs{
      quantized_input(c, form.input, x, 1, form.hide_sizes),
      form.constant ? c.constant(elements, quantization) : c.fed_input(elements, quantization), no_value,
      no_value, no_value};
  if (channel_axis >= 0) {
    inputs[op::product_bias] =
        c.constant(random_tensor(DataType::i32, {channels}, 8, -5000, 5000), quantized(1e-4F, 0));
  }
  if (form.residual) {
    GraphBuilder plain;
    const ValueId y =
        plain.add(op, {plain.input("x", DataType::f32, x), plain.input("weights", DataType::f32, weights)});
    inputs[op::product_residual] = quantized_input(c, form.output, plain[y].shape);
  }
  if (form.slopes) inputs[op::product_slope] = c.random_constant({channels});
  c.expose(c.add(op, inputs, stored_as(form.output, 3)));
  return c;
}

struct Filter {
  std::int64_t outputs = 1;
  std::vector<std::int64_t> kernel = {1, 1};
  Window window;
  std::int64_t groups = 1;
  op::FilterLayout layout = op::FilterLayout::ohwi;
  bool transposed = false;
};

inline Window same_window(const std::vector<std::int64_t>& strides = {},
                          const std::vector<std::int64_t>& dilations = {}) {
  return {.strides = strides, .dilations = dilations, .padding = Padding::same_upper};
}

inline Case conv_case(const Shape& image, const Filter& filter, const Arithmetic& form = {}) {
  const std::int64_t inputs = image.back() / filter.groups;
  const bool outputs_last = filter.layout == op::FilterLayout::ihwo;
  Shape shape{outputs_last ? inputs : filter.outputs};
  if (filter.layout == op::FilterLayout::oihw) shape.push_back(inputs);
  for (const std::int64_t taps : filter.kernel) shape.push_back(taps);
  if (filter.layout != op::FilterLayout::oihw) shape.push_back(outputs_last ? filter.outputs : inputs);
  const Op op = filter.transposed
                    ? Op(op::ConvTranspose{
                          .window = filter.window, .groups = filter.groups, .activation = form.activation})
                    : Op(op::Conv{filter.window, filter.groups, filter.layout, form.activation});
  return product_case(op, image, shape, outputs_last ? shape.rank() - 1 : 0, shape.count() / filter.outputs,
                      form);
}

inline Case matmul_case(const Shape& a, const Shape& b, bool transpose_b = false,
                        const Arithmetic& form = {}) {
  const int axis = b.rank() < 2 ? -1 : b.rank() - (transpose_b ? 2 : 1);
  return product_case(op::MatMul{transpose_b, form.activation}, a, b, axis, a.back(), form);
}

}  // namespace inlay::test

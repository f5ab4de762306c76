#pragma once

#include <algorithm>
#include <cmath>

#include <inlay/detail/ops/matrices.hpp>
#include <inlay/detail/ops/products/finish.hpp>
#include <inlay/detail/ops/window-inl.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/products.hpp>

namespace inlay::detail {

/// A ranked filter's dimensions, which need not be numbers.
struct FilterDims {
  int output_axis;
  int input_axis;
  Shape kernel;

  FilterDims(const Shape& shape, op::FilterLayout layout)
      : output_axis(layout == op::FilterLayout::ihwo ? shape.rank() - 1 : 0),
        input_axis(layout == op::FilterLayout::ohwi   ? shape.rank() - 1
                   : layout == op::FilterLayout::oihw ? 1
                                                      : 0),
        kernel(layout == op::FilterLayout::oihw ? sub_shape(shape, 2, shape.rank())
                                                : sub_shape(shape, 1, shape.rank() - 1)) {}
};

/// Checks what both convolutions ask of their operands. Returns their rank, or 0 if neither has one.
inline Result<int> check_convolution(OpInputs inputs, const Window& window, std::int64_t groups,
                                     op::FilterLayout layout) {
  INLAY_TRY(check_choice("filter layout", layout, op::FilterLayout::ihwo));
  if (groups < 1) return invalid("a convolution cannot have ", groups, " groups");
  const Shape& given = inputs[op::product_x].shape;
  const Shape& ranked = given.has_rank() ? given : inputs[op::product_weights].shape;
  if (!ranked.has_rank()) return 0;
  const int rank = ranked.rank();
  if (rank < 3 || rank > 5)
    return fail(ErrorCode::unsupported, "a convolution needs one to three spatial axes, which ", ranked,
                " lacks");
  INLAY_TRY(check_rank("the filter", inputs[op::product_weights].shape, rank, rank));
  INLAY_TRY(check_window(window, rank - 2));
  const Shape filter = with_rank(inputs[op::product_weights].shape, rank);
  const FilterDims dims(filter, layout);
  if (std::count(dims.kernel.begin(), dims.kernel.end(), 0) != 0)
    return invalid("the filter ", filter, " has no taps");
  const std::int64_t channels = with_rank(given, rank).back();
  if (!may_equal(channels, multiply_dims(filter[dims.input_axis], groups))) {
    return invalid("the input has ", channels, " channels, but the filter reads ", filter[dims.input_axis],
                   " in each of ", groups, " groups");
  }
  if (is_number(filter[dims.output_axis]) && filter[dims.output_axis] % groups != 0)
    return invalid(filter[dims.output_axis], " output channels do not divide into ", groups, " groups");
  return rank;
}

template <class Convolution>
Status describe_convolution(const Convolution& op, int rank, OpInputs inputs, std::span<TensorInfo> outputs) {
  INLAY_TRY(check_float("the weights", inputs[op::product_weights]));
  if (rank == 0) return describe_product(inputs, op.activation, Shape::unknown_rank(), unknown_dim, outputs);
  const WindowGeometry geometry = op.geometry(with_rank(inputs[op::product_x].shape, rank),
                                              with_rank(inputs[op::product_weights].shape, rank));
  INLAY_ASSIGN(const Shape shape, window_output(geometry, rank - 2));
  return describe_product(inputs, op.activation, shape, shape.back(), outputs);
}

/// The numbers of a filter, as f64 [output, tap, input].
inline Result<AnyTensor> filter_numbers(const PlainProduct& plain, const op::FilterView& view) {
  INLAY_ASSIGN(const AnyTensor numbers, plain.operand(op::product_weights));
  INLAY_ASSIGN(AnyTensor ordered,
               AnyTensor::create(DataType::f64, {view.outputs, view.taps, view.group_inputs}));
  copy_strided(numbers.data(), {ordered.shape(), {view.output_stride, view.tap_stride, view.input_stride}},
               sizeof(double), ordered.data());
  return ordered;
}

/// Works out the output's size of a transposed convolution, unless `size` gives it, and the padding.
inline void spread(WindowAxis& axis, Padding padding, std::int64_t extra, std::int64_t size) {
  if (size == unknown_dim && padding != Padding::given) size = multiply_dims(axis.input, axis.stride);
  axis.output = size;
  if (!is_number(axis.kernel)) return;
  const std::int64_t growth = reach(axis) + extra - axis.stride;
  if (size == unknown_dim && padding == Padding::given) {
    const std::int64_t change = growth - axis.before - axis.after;
    const std::int64_t stretched = multiply_dims(axis.input, axis.stride);
    if (is_number(stretched) || change == 0)
      axis.output = is_number(stretched) ? std::max<std::int64_t>(stretched + change, 0) : stretched;
  } else if (is_number(axis.input)) {
    share_padding(axis, multiply_dims(axis.input, axis.stride) + growth - size, padding);
  }
}

/// One size of the attention's batches or heads, from those of q, k and v.
inline Result<std::int64_t> shared_attention_dim(const Shape& q, const Shape& k, const Shape& v, int axis) {
  INLAY_ASSIGN(const Shape of_scores, broadcast_shapes({q[axis]}, {k[axis]}));
  INLAY_ASSIGN(const Shape of_all, broadcast_shapes(of_scores, {v[axis]}));
  return of_all[0];
}

/// Turns a row of scores into weights.
inline void attention_weights(std::span<double> scores, bool zero_masked_rows) {
  constexpr double masked = -std::numeric_limits<double>::infinity();
  if (std::all_of(scores.begin(), scores.end(), [](double score) { return score == masked; })) {
    std::fill(scores.begin(), scores.end(), zero_masked_rows ? 0 : std::numeric_limits<double>::quiet_NaN());
    return;
  }
  const double highest = *std::max_element(scores.begin(), scores.end());
  double sum = 0;
  for (double& score : scores) {
    score = std::exp(score - highest);
    sum += score;
  }
  for (double& score : scores) score /= sum;
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE FilterView FilterView::of(const Shape& shape, FilterLayout layout) {
  const detail::FilterDims dims(shape, layout);
  const Shape strides = dense_strides(shape);
  return {.outputs = shape[dims.output_axis],
          .taps = dims.kernel.count(),
          .group_inputs = shape[dims.input_axis],
          .output_stride = strides[dims.output_axis],
          .tap_stride = layout == FilterLayout::oihw ? 1 : shape.back(),
          .input_stride = strides[dims.input_axis],
          .output_axis = dims.output_axis,
          .kernel = dims.kernel};
}

INLAY_INLINE WindowGeometry Conv::geometry(const Shape& x, const Shape& filter) const {
  const detail::FilterDims dims(filter, layout);
  return detail::sliding_geometry(window, x, dims.kernel, filter[dims.output_axis], false);
}

INLAY_INLINE Status Conv::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const int rank, detail::check_convolution(inputs, window, groups, layout));
  return detail::describe_convolution(*this, rank, inputs, outputs);
}

INLAY_INLINE Status Conv::run(OpInputs inputs, const OpOutputs& outputs) const {
  const WindowGeometry g = geometry(inputs[product_x].shape, inputs[product_weights].shape);
  const auto view = FilterView::of(inputs[product_weights].shape, layout);
  const detail::PlainProduct plain(inputs, view.output_axis, outputs);
  INLAY_ASSIGN(const AnyTensor x, plain.operand(product_x));
  INLAY_ASSIGN(const AnyTensor filter, detail::filter_numbers(plain, view));
  INLAY_ASSIGN(AnyTensor product, AnyTensor::create(DataType::f64, outputs[0].shape));
  const std::int64_t group_inputs = g.input_channels / groups;
  const std::int64_t group_outputs = g.output_channels / groups;
  const std::int64_t depth = g.taps() * group_inputs;
  const std::int64_t positions = detail::output_cells(g);
  INLAY_ASSIGN(AnyTensor patches, AnyTensor::create(DataType::f64, {groups, depth}));
  auto* patch = static_cast<double*>(patches.data());
  auto* y = static_cast<double*>(product.data());
  for (std::int64_t pixel = 0; pixel < g.batch * positions; ++pixel) {
    const double* image =
        static_cast<const double*>(x.data()) + pixel / positions * detail::input_cells(g) * g.input_channels;
    std::fill_n(patch, groups * depth, 0);
    detail::for_each_tap(g, false, pixel % positions, [&](std::int64_t tap, std::int64_t cell) {
      const double* channel = image + cell * g.input_channels;
      for (std::int64_t group = 0; group < groups; ++group) {
        for (std::int64_t i = 0; i < group_inputs; ++i)
          patch[group * depth + tap * group_inputs + i] = *channel++;
      }
    });
    const auto* weights = static_cast<const double*>(filter.data());
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t output = 0; output < group_outputs; ++output, weights += depth)
        *y++ = detail::dot(patch + group * depth, weights, depth);
    }
  }
  return plain.finish(product, g.output_channels, activation);
}

INLAY_INLINE double Conv::operations(OpInputs inputs, const Shape& output) const {
  const auto filter = FilterView::of(inputs[product_weights].shape, layout);
  return 2 * static_cast<double>(output.count()) * static_cast<double>(filter.taps * filter.group_inputs);
}

INLAY_INLINE WindowGeometry ConvTranspose::geometry(const Shape& x, const Shape& filter) const {
  const int spatial_rank = x.rank() - 2;
  WindowGeometry g =
      detail::declared_geometry(window, x, detail::sub_shape(filter, 1, spatial_rank + 1), filter[0]);
  for (int index = 0; index < spatial_rank; ++index) {
    detail::spread(detail::spatial_axis(g, index, spatial_rank), window.padding,
                   output_padding.empty() ? 0 : output_padding[index],
                   output_sizes.empty() ? unknown_dim : output_sizes[index]);
  }
  return g;
}

INLAY_INLINE Status ConvTranspose::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const int rank, detail::check_convolution(inputs, window, groups, FilterLayout::ohwi));
  if (rank != 0) {
    INLAY_TRY(detail::check_spatial_list("output_padding", output_padding, rank - 2, 0));
    INLAY_TRY(detail::check_spatial_list("output_sizes", output_sizes, rank - 2, 1));
  }
  return detail::describe_convolution(*this, rank, inputs, outputs);
}

INLAY_INLINE Status ConvTranspose::run(OpInputs inputs, const OpOutputs& outputs) const {
  const WindowGeometry g = geometry(inputs[product_x].shape, inputs[product_weights].shape);
  const detail::PlainProduct plain(inputs, 0, outputs);
  INLAY_ASSIGN(const AnyTensor x, plain.operand(product_x));
  INLAY_ASSIGN(const AnyTensor filter, plain.operand(product_weights));
  INLAY_ASSIGN(AnyTensor product, detail::zeros(DataType::f64, outputs[0].shape));
  const std::int64_t group_inputs = g.input_channels / groups;
  const std::int64_t group_outputs = g.output_channels / groups;
  const std::int64_t positions = detail::input_cells(g);
  for (std::int64_t pixel = 0; pixel < g.batch * positions; ++pixel) {
    const double* channels = static_cast<const double*>(x.data()) + pixel * g.input_channels;
    double* image = static_cast<double*>(product.data()) +
                    pixel / positions * detail::output_cells(g) * g.output_channels;
    detail::for_each_tap(g, true, pixel % positions, [&](std::int64_t tap, std::int64_t cell) {
      for (std::int64_t group = 0; group < groups; ++group) {
        for (std::int64_t output = group * group_outputs; output < (group + 1) * group_outputs; ++output) {
          const double* weights =
              static_cast<const double*>(filter.data()) + (output * g.taps() + tap) * group_inputs;
          image[cell * g.output_channels + output] +=
              detail::dot(channels + group * group_inputs, weights, group_inputs);
        }
      }
    });
  }
  return plain.finish(product, g.output_channels, activation);
}

INLAY_INLINE double ConvTranspose::operations(OpInputs inputs, const Shape& /*output*/) const {
  const Shape& x = inputs[product_x].shape;
  return 2 * static_cast<double>(x.count(0, x.rank() - 1)) *
         static_cast<double>(inputs[product_weights].shape.count());
}

INLAY_INLINE Status MatMul::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& a = inputs[product_x];
  const TensorInfo& b = inputs[product_weights];
  INLAY_ASSIGN(const Shape shape, detail::product_shape(a.shape, b.shape, transpose_b));
  if (is_integer(a.real_type())) {
    if (b.real_type() != a.type) return detail::invalid(a.type, " cannot be multiplied by ", b.real_type());
    if (inputs.has(product_bias) || inputs.has(product_residual) || inputs.has(product_slope) ||
        !activation.is_identity())
      return detail::invalid("a product of plain integers has no epilogue");
    detail::describe(outputs, 0, a.type, shape);
    return {};
  }
  INLAY_TRY(detail::check_float("the weights", b));
  const int rank = b.shape.rank();
  const std::int64_t channels = rank == 0   ? unknown_dim
                                : rank == 1 ? 1
                                            : b.shape[rank - (transpose_b ? 2 : 1)];
  return detail::describe_product(inputs, activation, shape, channels, outputs);
}

INLAY_INLINE Status MatMul::run(OpInputs inputs, const OpOutputs& outputs) const {
  const bool integers = is_integer(inputs[product_x].real_type());
  const DataType wide = integers ? DataType::u64 : DataType::f64;
  const int rank = inputs[product_weights].shape.rank();
  const detail::PlainProduct plain(inputs, rank == 1 ? -1 : rank - (transpose_b ? 2 : 1), outputs);
  INLAY_ASSIGN(const AnyTensor a, plain.operand(product_x, wide));
  INLAY_ASSIGN(AnyTensor b, plain.operand(product_weights, wide));
  if (integers) {
    INLAY_ASSIGN(const AnyTensor product,
                 detail::multiply_matrices<std::uint64_t>(a, std::move(b), transpose_b));
    detail::convert(product, outputs[0]);
    return {};
  }
  INLAY_ASSIGN(AnyTensor product, detail::multiply_matrices<double>(a, std::move(b), transpose_b));
  return plain.finish(product, rank == 1 ? 1 : product.shape().back(), activation);
}

INLAY_INLINE double MatMul::operations(OpInputs inputs, const Shape& output) const {
  return 2 * static_cast<double>(output.count()) * static_cast<double>(inputs[product_x].shape.back());
}

INLAY_INLINE Status Attention::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  constexpr const char* names[] = {"the queries", "the keys", "the values"};
  INLAY_TRY(detail::check_float(names[0], inputs[0]));
  for (int input = 0; input < 3; ++input) {
    INLAY_TRY(detail::check_same_type(names[input], inputs[input], inputs[0].type));
    INLAY_TRY(detail::check_rank(names[input], inputs[input].shape, 4, 4));
  }
  const Shape q = detail::with_rank(inputs[0].shape, 4);
  const Shape k = detail::with_rank(inputs[1].shape, 4);
  const Shape v = detail::with_rank(inputs[2].shape, 4);
  INLAY_TRY(detail::check_shape(names[1], k, {k[0], v[1], k[2], q[3]}));
  INLAY_ASSIGN(const std::int64_t batch, detail::shared_attention_dim(q, k, v, 0));
  INLAY_ASSIGN(const std::int64_t heads, detail::shared_attention_dim(q, k, v, 2));
  if (inputs.has(3)) {
    const Shape scores{batch, heads, q[1], k[1]};
    INLAY_TRY(detail::check_same_type("the mask", inputs[3], DataType::f32));
    INLAY_ASSIGN(const Shape masked, detail::broadcast_shapes(inputs[3].shape, scores));
    INLAY_TRY(detail::check_shape("the broadcast mask", masked, scores));
  }
  detail::describe(outputs, 0, inputs[0].type, {batch, q[1], heads, v[3]});
  return {};
}

INLAY_INLINE Status Attention::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = outputs[0].shape;
  const std::int64_t keys = inputs[1].shape[1];
  const std::int64_t depth = inputs[0].shape[3];
  AnyTensor numbers[4];
  Shape strides[4];
  for (int input = 0; input < 4 && inputs.has(input); ++input) {
    INLAY_ASSIGN(numbers[input], detail::numbers_of(inputs[input], DataType::f64));
    strides[input] = detail::broadcast_strides(inputs[input].shape, shape);
  }
  const auto row_of = [&](int input, std::int64_t i, std::int64_t j, std::int64_t k) {
    return static_cast<const double*>(numbers[input].data()) + i * strides[input][0] + j * strides[input][1] +
           k * strides[input][2];
  };
  INLAY_ASSIGN(AnyTensor result, detail::zeros(DataType::f64, shape));
  std::vector<double> scores(static_cast<std::size_t>(keys));
  auto* y = static_cast<double*>(result.data());
  for (std::int64_t row = 0; row < shape.count(0, 3); ++row, y += shape[3]) {
    const std::int64_t batch = row / (shape[1] * shape[2]);
    const std::int64_t query = row / shape[2] % shape[1];
    const std::int64_t head = row % shape[2];
    for (std::int64_t key = 0; key < keys; ++key) {
      scores[key] = scale * detail::dot(row_of(0, batch, query, head), row_of(1, batch, key, head), depth);
      // The sum is rounded as the separate operators would: the lowest float swallows any score.
      if (inputs.has(3))
        scores[key] = static_cast<float>(scores[key] + row_of(3, batch, head, query)[key * strides[3][3]]);
    }
    detail::attention_weights(scores, zero_masked_rows);
    if (zero_nan_rows && keys != 0 && std::isnan(scores[0])) std::fill(scores.begin(), scores.end(), 0);
    for (std::int64_t key = 0; key < keys; ++key) {
      const double* value = row_of(2, batch, key, head);
      for (std::int64_t i = 0; i < shape[3]; ++i) y[i] += scores[key] * value[i];
    }
  }
  detail::store_numbers(result, outputs[0], nullptr);
  return {};
}

INLAY_INLINE double Attention::operations(OpInputs inputs, const Shape& output) const {
  return 2 * static_cast<double>(output.count(0, 3)) * static_cast<double>(inputs[1].shape[1]) *
         static_cast<double>(inputs[0].shape[3] + output[3]);
}

}  // namespace inlay::op

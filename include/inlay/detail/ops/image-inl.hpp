#pragma once

#include <algorithm>
#include <cmath>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/ops/window-inl.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/image.hpp>

namespace inlay::detail {

/// The cells of one window that lie in the input or its declared padding.
inline double padded_cells(const WindowGeometry& geometry, std::int64_t position) {
  double cells = 1;
  for (const WindowAxis* axis : {&geometry.width, &geometry.height, &geometry.depth}) {
    const std::int64_t room =
        axis->before + axis->input + axis->after - position % axis->output * axis->stride;
    const std::int64_t taps = std::min(axis->kernel, (room + axis->dilation - 1) / axis->dilation);
    cells *= static_cast<double>(taps);
    position /= axis->output;
  }
  return cells;
}

INLAY_INLINE void pool_cells(const op::Pool& pool, const AnyView& x, const OpOutputs& outputs,
                             std::optional<float> ratio) {
  const WindowGeometry g = pool.geometry(x.shape);
  const std::int64_t channels = g.input_channels;
  const std::int64_t positions = output_cells(g);
  const bool averages = pool.function == op::PoolFunction::average;
  const Arithmetic combine{averages ? BinaryFunction::add : BinaryFunction::max, x.type};
  visit_wide(x.type, [&]<class Wide>(Wide) {
    std::vector<Wide> cell(channels);
    std::vector<Wide> result(channels);
    std::vector<std::int64_t> winners(channels);
    for (std::int64_t pixel = 0; pixel < g.batch * positions; ++pixel) {
      // A window that holds only padding gives zero.
      std::fill(result.begin(), result.end(), 0);
      std::fill(winners.begin(), winners.end(), -1);
      double cells = 0;
      const std::int64_t image = pixel / positions * input_cells(g);
      for_each_tap(g, false, pixel % positions, [&](std::int64_t /*tap*/, std::int64_t place) {
        load_run(x, (image + place) * channels, 1, channels, cell.data());
        for (std::int64_t c = 0; c < channels; ++c) {
          const Wide combined = cells == 0 ? cell[c] : combine(result[c], cell[c]);
          if (cells == 0 || (combined != result[c] && !std::isnan(result[c]))) winners[c] = place;
          result[c] = combined;
        }
        ++cells;
      });
      if constexpr (std::is_floating_point_v<Wide>) {
        if (averages && cells > 0) {
          if (pool.count_padding) cells = padded_cells(g, pixel % positions);
          for (double& sum : result)
            sum = ratio ? static_cast<float>(sum) * (*ratio / static_cast<float>(cells)) : sum / cells;
        }
      }
      store_run(result.data(), channels, outputs[0], pixel * channels);
      if (outputs.size() > 1) store_run(winners.data(), channels, outputs[1], pixel * channels);
    }
  });
}

/// How Resize changes one axis. The scale stays a fraction, so that a coordinate is rounded only once and one
/// that lies exactly between two cells is seen to.
struct ResizedAxis {
  std::int64_t input = 0;
  std::int64_t output = 0;
  double numerator = 1;
  double denominator = 1;
  double region_start = 0;
  double region_end = 1;

  double scale() const { return numerator / denominator; }
};

using ResizedAxes = std::array<ResizedAxis, max_rank>;

/// The axis that entry `entry` of Resize's lists is for.
inline int resized_axis(const op::Resize& resize, int entry, int rank) {
  return resize.axes.empty() ? entry : axis_from_front(resize.axes[entry], rank);
}

inline Status resize_by_scale(ResizedAxis& axis, double scale) {
  if (!std::isfinite(scale) || scale <= 0) return invalid("a scale of ", scale, " cannot resize an axis");
  axis.numerator = scale;
  if (scale == 1) {
    axis.output = axis.input;
  } else if (is_number(axis.input)) {
    // In float, as ONNX infers it: 10 * 0.7 is 7, though the nearest float to 0.7 is a little less.
    const auto size = static_cast<float>(static_cast<double>(axis.input) * scale);
    axis.output = std::min(saturated<std::int64_t>(size), oversized);
  }
  return {};
}

inline Status resize_to_size(ResizedAxis& axis, SymbolicElement size) {
  if (size.known && size.value < 0) return invalid("an axis cannot be resized to ", size.value);
  axis.output = size.value;
  if (size.known && axis.input > 0) {
    axis.numerator = static_cast<double>(size.value);
    axis.denominator = static_cast<double>(axis.input);
  }
  return {};
}

/// Gives all listed axes the least or the greatest of their scales.
inline void keep_aspect_ratio(const op::Resize& resize, int entries, int rank, ResizedAxes& axes) {
  ResizedAxis chosen = axes[resized_axis(resize, 0, rank)];
  bool known = true;
  for (int entry = 0; entry < entries; ++entry) {
    const ResizedAxis& axis = axes[resized_axis(resize, entry, rank)];
    known = known && is_number(axis.input) && is_number(axis.output);
    if ((axis.scale() < chosen.scale()) == (resize.aspect_ratio == op::AspectRatio::not_larger))
      chosen = axis;
  }
  for (int entry = 0; entry < entries; ++entry) {
    ResizedAxis& axis = axes[resized_axis(resize, entry, rank)];
    axis.numerator = chosen.numerator;
    axis.denominator = chosen.denominator;
    const double size = std::round(static_cast<double>(axis.input) * axis.numerator / axis.denominator);
    axis.output = known ? std::min(saturated<std::int64_t>(size), oversized) : unknown_dim;
  }
}

/// What is known of each axis of a ranked input.
inline Result<ResizedAxes> resized_axes(const op::Resize& resize, OpInputs inputs) {
  const Shape& x = inputs[0].shape;
  INLAY_TRY(check_axes(resize.axes, x.rank()));
  const int entries = resize.axes.empty() ? x.rank() : static_cast<int>(resize.axes.size());
  const bool by_scales = inputs.has(1);
  const TensorInfo& list = inputs[by_scales ? 1 : 2];
  INLAY_TRY(check_shape(by_scales ? "scales" : "sizes", list.shape, {entries}));
  const bool cropped = resize.coordinates == op::Coordinates::tf_crop_and_resize && inputs.has(3);
  if (cropped) INLAY_TRY(check_shape("the region", inputs[3].shape, {std::int64_t{2} * entries}));
  const auto sizes = by_scales ? std::nullopt : elements_of(list);

  ResizedAxes axes;
  for (int axis = 0; axis < x.rank(); ++axis) axes[axis] = {.input = x[axis], .output = x[axis]};
  for (int entry = 0; entry < entries; ++entry) {
    ResizedAxis& axis = axes[resized_axis(resize, entry, x.rank())];
    axis.output = unknown_dim;
    if (sizes) INLAY_TRY(resize_to_size(axis, (*sizes)[entry]));
    if (by_scales && list.is_constant()) INLAY_TRY(resize_by_scale(axis, list.real(entry)));
    if (cropped && inputs[3].is_constant()) {
      axis.region_start = inputs[3].real(entry);
      axis.region_end = inputs[3].real(entries + entry);
      if (!std::isfinite(axis.region_end - axis.region_start)) return invalid("the region must be finite");
    }
  }
  if (!by_scales && entries > 0 && resize.aspect_ratio != op::AspectRatio::stretch)
    keep_aspect_ratio(resize, entries, x.rank(), axes);
  return axes;
}

inline double source_coordinate(op::Coordinates coordinates, const ResizedAxis& axis, std::int64_t index) {
  using enum op::Coordinates;
  const auto o = static_cast<double>(index);
  const auto input = static_cast<double>(axis.input);
  const double up = axis.numerator;
  const double down = axis.denominator;
  const auto length = static_cast<double>(axis.output);
  switch (coordinates) {
    case pytorch_half_pixel:
      if (axis.output == 1) return 0;
      [[fallthrough]];
    case half_pixel: return ((2 * o + 1) * down - up) / (2 * up);
    case half_pixel_symmetric: return ((2 * o + 1 - length) * down + (input - 1) * up) / (2 * up);
    case align_corners: return length <= 1 ? 0 : o * (input - 1) / (length - 1);
    case asymmetric: return o * down / up;
    case tf_half_pixel_for_nn: return (2 * o + 1) * down / (2 * up);
    case tf_crop_and_resize: break;
  }
  const double extent = (axis.region_end - axis.region_start) * (input - 1);
  return axis.region_start * (input - 1) + (length <= 1 ? extent / 2 : o * extent / (length - 1));
}

/// TensorFlow's coordinate for the nearest cell, whose rounding errors decide the ties.
inline double rounded_coordinate(const op::Resize& resize, const ResizedAxis& axis, std::int64_t index) {
  if (resize.arithmetic == op::CellArithmetic::fixed_point) {
    constexpr int fraction_bits = 16;
    const std::int64_t step = (axis.input << fraction_bits) / axis.output + 1;
    return static_cast<double>(index * step >> fraction_bits);
  }
  const std::int64_t ends = resize.coordinates == op::Coordinates::align_corners && axis.output > 1 ? 1 : 0;
  const float step = static_cast<float>(axis.input - ends) / static_cast<float>(axis.output - ends);
  const float centre = resize.coordinates == op::Coordinates::tf_half_pixel_for_nn ? 0.5F : 0;
  return (static_cast<float>(index) + centre) * step;
}

inline double nearest_cell(op::Rounding rounding, double coordinate) {
  switch (rounding) {
    case op::Rounding::prefer_floor: return std::ceil(coordinate - 0.5);
    case op::Rounding::prefer_ceil: return std::floor(coordinate + 0.5);
    case op::Rounding::floor: return std::floor(coordinate);
    case op::Rounding::ceil: break;
  }
  return std::ceil(coordinate);
}

/// The weight of a cell at `distance` from the point that is sampled.
inline double interpolation_weight(const op::Resize& resize, double distance) {
  const double d = std::abs(distance);
  const double a = resize.cubic_coefficient;
  if (resize.interpolation == op::Interpolation::linear) return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

inline op::AxisSamples sample_axis(const op::Resize& resize, const ResizedAxis& axis, bool by_scales) {
  const bool nearest = resize.interpolation == op::Interpolation::nearest;
  // Antialiasing stretches the filter as far as the axis shrinks.
  const double squeeze = resize.antialias ? std::min(axis.scale(), 1.0) : 1;
  const double radius = std::ceil((resize.interpolation == op::Interpolation::cubic ? 2 : 1) / squeeze);
  const auto last = static_cast<double>(axis.input - 1);
  op::AxisSamples samples{.taps = nearest ? 1 : 2 * static_cast<int>(radius)};
  samples.indices.resize(static_cast<std::size_t>(axis.output * samples.taps));
  samples.weights.resize(samples.indices.size(), 1);
  if (resize.coordinates == op::Coordinates::tf_crop_and_resize) samples.outside.resize(axis.output);

  for (std::int64_t output = 0; output < axis.output; ++output) {
    double x = source_coordinate(resize.coordinates, axis, output);
    if (!samples.outside.empty() && (x < 0 || x > last)) {
      samples.outside[output] = 1;
      x = 0;
    }
    std::int32_t* indices = &samples.indices[output * samples.taps];
    if (nearest) {
      // A scale such as 1/3 is only as exact as a float, and so is a coordinate that comes from it.
      if (by_scales) x = static_cast<float>(x);
      if (resize.arithmetic != op::CellArithmetic::exact) x = rounded_coordinate(resize, axis, output);
      *indices = static_cast<std::int32_t>(std::clamp(nearest_cell(resize.rounding, x), 0.0, last));
      continue;
    }
    const std::span weights(&samples.weights[output * samples.taps], static_cast<std::size_t>(samples.taps));
    double total = 0;
    for (int tap = 0; tap < samples.taps; ++tap) {
      const double cell = std::floor(x) - radius + 1 + tap;
      const bool excluded = resize.exclude_outside && (cell < 0 || cell > last);
      indices[tap] = static_cast<std::int32_t>(std::clamp(cell, 0.0, last));
      weights[tap] = excluded ? 0 : static_cast<float>(interpolation_weight(resize, (cell - x) * squeeze));
      total += weights[tap];
    }
    if ((!resize.antialias && !resize.exclude_outside) || total == 0) continue;
    for (float& weight : weights) weight = static_cast<float>(weight / total);
  }
  return samples;
}

/// `in_floats` rounds each product and sum as back ends do, so that quantised results are the same on all.
inline void interpolate(const AnyTensor& source, const op::AxisSamples& samples, double extrapolation,
                        bool in_floats, AnyTensor& target) {
  const AxisSplit from(source.shape(), samples.axis);
  const std::int64_t size = target.shape()[samples.axis];
  double* out = target.as<double>().data();
  for (std::int64_t outer = 0; outer < from.outer; ++outer) {
    const double* plane = static_cast<const double*>(source.data()) + outer * from.size * from.inner;
    for (std::int64_t output = 0; output < size; ++output, out += from.inner) {
      const bool outside = !samples.outside.empty() && samples.outside[output] != 0;
      std::fill_n(out, from.inner, outside ? extrapolation : 0);
      for (std::int64_t tap = output * samples.taps; !outside && tap < (output + 1) * samples.taps; ++tap) {
        if (samples.weights[tap] == 0) continue;  // The cell is not read, whatever it holds.
        const double* slice = plane + samples.indices[tap] * from.inner;
        const float weight = samples.weights[tap];
        for (std::int64_t i = 0; i < from.inner; ++i) {
          out[i] = in_floats
                       ? static_cast<float>(out[i]) + rounded_product(weight, static_cast<float>(slice[i]))
                       : out[i] + weight * slice[i];
        }
      }
    }
  }
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE WindowGeometry Pool::geometry(const Shape& x) const {
  return detail::sliding_geometry(window, x, Shape(kernel), x.back(), ceil_mode);
}

INLAY_INLINE Status Pool::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_choice("pooling function", function, PoolFunction::average));
  if (kernel.empty() || kernel.size() > 3)
    return fail(ErrorCode::unsupported, "pooling needs one to three spatial axes, not ", kernel.size());
  const auto spatial_rank = static_cast<int>(kernel.size());
  if (function == PoolFunction::average) {
    INLAY_TRY(detail::check_float("the input", inputs[0]));
    if (outputs.size() > 1) return detail::invalid("an average has no positions");
  }
  INLAY_TRY(detail::check_numeric("the input", inputs[0]));
  INLAY_TRY(detail::check_rank("the input", inputs[0].shape, spatial_rank + 2, spatial_rank + 2));
  INLAY_TRY(detail::check_spatial_list("the kernel", kernel, spatial_rank, 1));
  INLAY_TRY(detail::check_window(window, spatial_rank));
  if (!byte_size(DataType::u8, Shape(kernel)))
    return detail::invalid("the kernel ", Shape(kernel), " is too large");
  INLAY_ASSIGN(
      const Shape shape,
      detail::window_output(geometry(detail::with_rank(inputs[0].shape, spatial_rank + 2)), spatial_rank));
  detail::describe(outputs, 0, inputs[0].type, shape);
  detail::describe(outputs, 1, DataType::i64, shape);
  return {};
}

INLAY_INLINE Status Pool::run(OpInputs inputs, const OpOutputs& outputs) const {
  detail::pool_cells(*this, inputs[0].view(), outputs, std::nullopt);
  return {};
}

INLAY_INLINE std::vector<AxisSamples> Resize::samples(OpInputs inputs, const Shape& output) const {
  std::vector<AxisSamples> tables;
  const auto resized = detail::resized_axes(*this, inputs);
  // Shrinking comes first, from the outermost axis, and growing last, from the innermost: that keeps the
  // tensor small, and the slices long where it is large.
  const int rank = output.rank();
  for (int turn = 0; resized.ok() && output.count() != 0 && turn < 2 * rank; ++turn) {
    const int index = turn < rank ? turn : 2 * rank - 1 - turn;
    const detail::ResizedAxis& axis = (*resized)[index];
    if (axis.scale() == 1 && axis.region_start == 0 && axis.region_end == 1) continue;
    if ((axis.output < axis.input) != (turn < rank)) continue;
    tables.push_back(detail::sample_axis(*this, axis, inputs.has(1)));
    tables.back().axis = index;
  }
  return tables;
}

INLAY_INLINE Status Resize::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_choice("interpolation", interpolation, Interpolation::cubic));
  INLAY_TRY(detail::check_choice("coordinate transformation", coordinates, Coordinates::tf_crop_and_resize));
  INLAY_TRY(detail::check_choice("rounding mode", rounding, Rounding::ceil));
  INLAY_TRY(detail::check_choice("aspect ratio policy", aspect_ratio, AspectRatio::not_smaller));
  INLAY_TRY(detail::check_choice("arithmetic", arithmetic, CellArithmetic::fixed_point));
  if (inputs.has(1) == inputs.has(2)) return detail::invalid("Resize needs either scales or sizes");
  INLAY_TRY(inputs.has(1) ? detail::check_float("scales", inputs[1])
                          : detail::check_integer("sizes", inputs[2]));
  if (inputs.has(3)) INLAY_TRY(detail::check_float("the region", inputs[3]));
  if (interpolation != Interpolation::nearest) INLAY_TRY(detail::check_numeric("the input", inputs[0]));
  Shape shape = inputs[0].shape;
  if (shape.has_rank()) {
    INLAY_ASSIGN(const detail::ResizedAxes resized, detail::resized_axes(*this, inputs));
    for (int index = 0; index < shape.rank(); ++index) {
      const detail::ResizedAxis& axis = resized[index];
      if (axis.input == 0 && axis.output > 0)
        return detail::invalid("the empty axis ", index, " cannot be resized");
      // The tables count cells and taps in 32 bits.
      if (std::max(axis.input, axis.output) >= std::int64_t{1} << 27 && axis.scale() != 1)
        return fail(ErrorCode::unsupported, "axis ", index, " is too long to resize");
      shape[index] = axis.output;
    }
  }
  detail::describe(outputs, 0, inputs[0].type, shape);
  return {};
}

INLAY_INLINE Status Resize::run(OpInputs inputs, const OpOutputs& outputs) const {
  const AnyMutableView& y = outputs[0];
  const bool nearest = interpolation == Interpolation::nearest;
  INLAY_ASSIGN(AnyTensor resized, detail::numbers_of(inputs[0], nearest ? y.type : DataType::f64));
  INLAY_ASSIGN(AnyTensor fill, AnyTensor::create(y.type, {}));
  detail::convert({DataType::f32, {}, &extrapolation}, fill);
  for (const AxisSamples& table : samples(inputs, y.shape)) {
    Shape shape = resized.shape();
    shape[table.axis] = y.shape[table.axis];
    INLAY_ASSIGN(AnyTensor next, AnyTensor::create(resized.type(), shape));
    if (nearest) {
      std::vector<std::int64_t> indices(table.indices.begin(), table.indices.end());
      for (std::size_t i = 0; i < table.outside.size(); ++i) {
        if (table.outside[i] != 0) indices[i] = -1;
      }
      detail::take_slices(std::as_const(resized), table.axis, indices, fill.data(), next.data());
    } else {
      detail::interpolate(resized, table, extrapolation, y.type == DataType::f32, next);
    }
    resized = std::move(next);
  }
  // Interpolated integers round and saturate.
  const Quantization whole_numbers{.scales = {1}, .zero_points = {0}};
  detail::store_numbers(resized, y, nearest || is_float(y.type) ? nullptr : &whole_numbers);
  return {};
}

}  // namespace inlay::op

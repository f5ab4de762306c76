#include <inlay/ops/sampling.hpp>

#include "src/formats/onnx/attributes/sliding.hpp"

namespace inlay::detail::onnx {
namespace {

op::Interpolation resize_mode(const Call& call) {
  constexpr op::Interpolation modes[] = {op::Interpolation::nearest, op::Interpolation::linear,
                                         op::Interpolation::linear, op::Interpolation::cubic};
  return modes[call.choice("mode", {"nearest", "linear", "bilinear", "cubic"})];
}

bool is_all_ones(const Term& list) {
  if (!list.is_constant()) return false;
  for (std::int64_t index = 0; index < list.elements(); ++index) {
    if (list.info().real(index) != 1) return false;
  }
  return true;
}

/// Upsample, and Resize before opset 11. The nearest cell is the one below when enlarging, and above when
/// shrinking.
Terms upsample(const Call& call) {
  const std::vector<float> listed = call.reals("scales");
  const Term scales = call.has("scales")
                          ? call.constant(AnyView(DataType::f32, {std::ssize(listed)}, listed.data()))
                          : call.input(1);
  op::Resize op{resize_mode(call), op::Coordinates::asymmetric, op::Rounding::floor};
  if (op.interpolation != op::Interpolation::nearest || call.node().op_type == "Upsample") {
    return {emit(op, {call.input(0), scales})};
  }
  const Term enlarged = emit(op, {call.input(0), maximum(scales, 1)});
  const Term shrink = minimum(scales, 1);
  op.rounding = op::Rounding::ceil;
  return {is_all_ones(shrink) ? enlarged : emit(op, {enlarged, shrink})};
}

Terms resize(const Call& call) {
  if (call.opset() < 11) return upsample(call);
  const op::Resize op{.interpolation = resize_mode(call),
                      .coordinates = static_cast<op::Coordinates>(call.choice(
                          "coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
                      .rounding = static_cast<op::Rounding>(call.choice(
                          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
                      .aspect_ratio = static_cast<op::AspectRatio>(
                          call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
                      .axes = call.integers("axes"),
                      .cubic_coefficient = call.real("cubic_coeff_a", -0.75F),
                      .extrapolation = call.real("extrapolation_value", 0),
                      .exclude_outside = call.flag("exclude_outside"),
                      .antialias = call.flag("antialias")};
  const Term sizes = call.nonempty(3);
  Term scales = call.nonempty(2);
  if (sizes && scales && !is_number(scales.elements())) scales = {};
  const bool crops = op.coordinates == op::Coordinates::tf_crop_and_resize;
  return {emit(op, {call.input(0), scales, sizes, crops ? call.nonempty(1) : Term()})};
}

Terms grid_sample(const Call& call) {
  constexpr op::Interpolation modes[] = {op::Interpolation::linear, op::Interpolation::linear,
                                         op::Interpolation::nearest, op::Interpolation::cubic,
                                         op::Interpolation::cubic};
  const op::GridSample op{
      modes[call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      static_cast<op::Outside>(call.choice("padding_mode", {"zeros", "border", "reflection"})),
      call.flag("align_corners") ? op::GridUnits::corner_centres : op::GridUnits::corner_edges};
  const int rank = call.input(call.input(0).has_rank() ? 0 : 1).rank();
  return {
      move_axis(emit(op, {move_axis(call.input(0), rank, 1, rank - 1), call.input(1)}), rank, rank - 1, 1)};
}

Terms affine_grid(const Call& call) {
  const Term theta = call.input(0);
  const Term size = call.input(1);
  const std::int64_t axes = is_number(size.elements()) ? size.elements() - 2 : theta.size(1);
  if (axes != 2 && axes != 3) unsupported("a grid that is not known to have 2 or 3 axes");
  const Term grid = slice(size, 0, 2, to_end);
  const Term wide = cast(theta, DataType::f64);

  // Each point's coordinates, from the last axis to the first, and then 1.
  Terms columns;
  for (std::int64_t axis = axes - 1; axis >= 0; --axis) {
    const Term count = cast(entry(grid, axis), wide.type());
    const Term twice = range(count) * 2;
    const Term centres =
        (call.flag("align_corners") ? twice / maximum(count - 1, 1) : (twice + 1) / count) - 1;
    columns.push_back(expand(reshape(centres, {-1, size.list(Integers(axes - axis, 1))}), {grid, 1}));
  }
  columns.push_back(expand(wide.number(1), {grid, 1}));
  const Term points = reshape(concat(columns, -1), {product(grid), axes + 1});
  return {reshape(cast(matmul(points, wide, true), theta.type()), {dim(theta, 0), grid, axes})};
}

Term channels_last(const Term& x) { return transpose(x, {0, 2, 3, 1}); }

Terms roi_align(const Call& call) {
  const bool half_pixel = call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == 0;
  const op::RoiPool op{.function = call.choice("mode", {"avg", "max"}) == 0
                                       ? op::RoiFunction::average_of_samples
                                       : op::RoiFunction::max_of_samples,
                       .height = call.positive("output_height", 1),
                       .width = call.positive("output_width", 1),
                       .samples = call.integer("sampling_ratio", 0),
                       .scale = call.real("spatial_scale", 1),
                       .half_pixel = half_pixel};
  return {transpose(emit(op, {channels_last(call.input(0)), call.input(1), call.input(2)}), {0, 3, 1, 2})};
}

Terms max_roi_pool(const Call& call) {
  const Integers shape = call.integers("pooled_shape");
  require(shape.size() == 2, "pooled_shape must have two entries");
  const op::RoiPool op{op::RoiFunction::max_of_cells, shape[0], shape[1], 0, call.real("spatial_scale", 1)};
  const Term regions = call.input(1);
  const Term images = cast(pick(regions, 1, 0), DataType::i64);
  return {transpose(emit(op, {channels_last(call.input(0)), slice(regions, 1, 1, to_end), images}),
                    {0, 3, 1, 2})};
}

/// [taps, axes, outputs], with both taps and outputs flattened: where an undeformed convolution would read.
Term regular_positions(const Sliding& sliding, const Term& x, const Term& kernel, const Term& outputs) {
  Terms coordinates;
  for (int axis = 0; axis < sliding.axes; ++axis) {
    const Term size = dim(x, axis + 2);
    const auto [before, after] = sliding.padding(axis, size, entry(kernel, axis));
    const Term taps =
        transpose(sliding.taps(axis, size + before + after, entry(kernel, axis)), {1, 0}) - before;
    const Term shaped = reshape(taps, {dim(taps, 0), x.list(Integers(sliding.axes - 1, 1)), dim(taps, 1),
                                       x.list(Integers(sliding.axes - 1 - axis, 1))});
    coordinates.push_back(reshape(expand(shaped, {kernel, outputs}), {product(kernel), 1, product(outputs)}));
  }
  return concat(coordinates, 1);
}

/// Samples the image at each displaced tap, and multiplies the samples by the filter.
Terms deform_conv(const Call& call) {
  const Term x = call.input(0);
  const Term filter = call.input(1);
  const Term offsets = call.input(2);
  const Sliding sliding = Sliding::of_filter(call, x, filter);
  const std::int64_t groups = call.positive("group", 1);
  const std::int64_t offset_groups = call.positive("offset_group", 1);
  const Term batch = dim(x, 0);
  const Term images = batch * offset_groups;
  const Term taps = product(dims(filter, 2));
  const Term outputs = dims(offsets, 2);
  const Term pixels = product(outputs);

  const Term regular = cast(regular_positions(sliding, x, dims(filter, 2), outputs), x.type());
  const Term positions =
      transpose(reshape(offsets, {images, taps, sliding.axes, pixels}) + regular, {0, 1, 3, 2});
  const Term grid = reshape(slice(positions, 3, -1, -to_end, -1),
                            {images, taps * pixels, x.list(Integers(sliding.axes - 1, 1)), sliding.axes});
  const Term channels = dim(x, 1) / offset_groups;
  const Term source = sliding.to_channels_last(reshape(x, {images, channels, dims(x, 2)}));
  const op::GridSample sample{op::Interpolation::linear, op::Outside::zeros, op::GridUnits::cells};
  Term samples =
      transpose(reshape(emit(sample, {source, grid}), {images, taps * pixels, channels}), {0, 2, 1});
  if (const Term mask = call.optional(4)) samples = samples * reshape(mask, {images, 1, taps * pixels});

  const Term depth = dim(filter, 1) * taps;
  const Term sums = matmul(reshape(filter, {groups, dim(filter, 0) / groups, depth}),
                           reshape(samples, {batch, groups, depth, pixels}));
  const Term y = reshape(sums, {batch, dim(filter, 0), outputs});
  return {call.optional(3) ? y + along_axis(call.input(3), y, 1) : y};
}

constexpr std::string_view grid_attributes = "align_corners mode padding_mode";

constexpr Operator table[] = {
    {"AffineGrid", 20, 2, "align_corners", affine_grid},
    {"DeformConv", 19, 5, "dilations group kernel_shape offset_group pads strides", deform_conv},
    {"GridSample", 16, 2, grid_attributes, grid_sample},
    {"MaxRoiPool", 1, 2, "pooled_shape spatial_scale", max_roi_pool},
    {"Resize", 10, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     resize},
    {"RoiAlign", 10, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     roi_align},
    {"Upsample", 7, 2, "mode scales", upsample},
    {"GridSample", 1, 2, grid_attributes, grid_sample, microsoft},
};

}  // namespace

std::span<const Operator> sampling_operators() { return table; }

}  // namespace inlay::detail::onnx

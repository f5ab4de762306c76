#include "src/backends/opencl/ops/products/convolution.hpp"

#include <algorithm>

namespace inlay::detail::opencl {
namespace {

// Narrow groups share a matrix, each on its part of the diagonal, until they fill the narrowest tile.
std::int64_t groups_per_matrix(const Convolution& conv, Form form) {
  const std::int64_t tile_columns = is_tensor(form) ? 32 : 16;
  std::int64_t merged = std::max<std::int64_t>(1, tile_columns * conv.groups / conv.filter.outputs);
  while (conv.groups % merged != 0) --merged;
  return merged;
}

// A transposed convolution is an ordinary one for each phase: each position of the output within a stride.
std::int64_t taps_per_phase(const WindowAxis& axis) {
  return divide_up((axis.kernel - 1) * axis.dilation + 1, axis.stride);
}

void place_windows(Problem& problem, const WindowAxis& x, const WindowAxis& y) {
  problem.positions_x = x.output;
  problem.positions_y = y.output;
  problem.step = pair(x.stride, y.stride);
  problem.dilation = pair(x.dilation, y.dilation);
  problem.padding = pair(x.before, y.before);
}

// Output o is phase (o + before) % stride of position (o + before) / stride, whose tap t reads input position
// - t.
void place_phases(Problem& problem, const WindowAxis& x, const WindowAxis& y) {
  const auto position = [](const WindowAxis& axis, std::int64_t output) {
    const std::int64_t shifted = output + axis.before;
    return shifted >= 0 ? shifted / axis.stride : -divide_up(-shifted, axis.stride);
  };
  problem.positions_x = position(x, x.output - 1) - position(x, 0) + 1;
  problem.positions_y = position(y, y.output - 1) - position(y, 0) + 1;
  problem.outer_batches = x.stride * y.stride;
  problem.step = pair(1, 1);
  problem.dilation = pair(-1, -1);
  problem.padding = pair(-position(x, 0), -position(y, 0));
  problem.output_size = pair(x.output, y.output);
  problem.output_step = pair(x.stride, y.stride);
  problem.output_origin = pair(position(x, 0) * x.stride - x.before, position(y, 0) * y.stride - y.before);
}

}  // namespace

Result<Packing> packing_of(const Convolution& conv, Form form) {
  const op::FilterView& filter = conv.filter;
  const WindowAxis x = conv.axis(0);
  const WindowAxis y = conv.axis(1);
  const std::int64_t merged = groups_per_matrix(conv, form);
  const std::int64_t group_outputs = filter.outputs / conv.groups;
  Packing packing{
      .inner_batches = conv.groups / merged,
      .channels = filter.group_inputs * merged,
      .taps_x = x.kernel,
      .group_channels = filter.group_inputs,
      .group_columns = group_outputs,
      .kernel_size = pair(x.kernel, y.kernel),
      .batch_strides = pair(merged * group_outputs * filter.output_stride, 0),
      .group_stride = narrow(group_outputs * filter.output_stride),
      .column_stride = narrow(filter.output_stride),
      .tap_stride = narrow(filter.tap_stride),
      .channel_stride = narrow(filter.input_stride),
  };
  std::int64_t taps = filter.taps;
  if (conv.transposed) {
    packing.taps_x = taps_per_phase(x);
    packing.phases_x = x.stride;
    packing.phases_y = y.stride;
    packing.spacing_x = x.dilation;
    packing.spacing_y = y.dilation;
    taps = taps_per_phase(x) * taps_per_phase(y);
  }
  INLAY_TRY(packing.set_sizes(form, packing.inner_batches * packing.phases_x * packing.phases_y,
                              taps * filter.group_inputs * merged, group_outputs * merged));
  return packing;
}

std::optional<Gaps> gaps_of(const Packing& packing) {
  const std::int64_t slots = packing.depth / packing.channels * packing.phases_x * packing.phases_y;
  const std::int64_t taps = std::int64_t{packing.kernel_size.s[0]} * packing.kernel_size.s[1];
  if (packing.group_columns == packing.columns && slots == taps) return std::nullopt;
  return Gaps{narrow(packing.group_channels), narrow(packing.group_columns), packing.kernel_size,
              pair(packing.spacing_x, packing.spacing_y)};
}

bool is_pointwise(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.input == axis.output;
}

void describe(Gemm& gemm, const Packing& packing, const WindowGeometry& geometry, const Argument& input) {
  Problem& problem = gemm.problem;
  const WindowAxis& x = geometry.width;
  const WindowAxis& y = geometry.height;
  const int last = input.shape.rank() - 1;
  const auto stride = [&](int axis) {
    return input.shape[axis] == 1 && !input.dense ? 0 : input.strides[axis];
  };
  problem.inner_batches = packing.inner_batches;
  problem.a_channel_stride = narrow(input.strides[last]);
  problem.y_row_stride = narrow(geometry.output_channels);
  problem.channel_batch_stride = packing.columns;
  problem.a_batch_strides = pair(packing.channels * input.strides[last], 0);
  problem.b_batch_strides = pair(packing.matrix_stride(), packing.matrix_stride() * packing.inner_batches);
  problem.y_batch_strides = pair(packing.columns, 0);

  (gemm.transposed ? place_phases : place_windows)(problem, x, y);
  problem.rows = narrow(geometry.batch * problem.positions_x * problem.positions_y);
  gemm.windowed = gemm.transposed || !input.dense || !is_pointwise(x) || !is_pointwise(y);
  problem.a_row_stride = narrow(gemm.windowed ? stride(0) : geometry.input_channels);
  if (gemm.windowed) {
    problem.input_size = pair(x.input, y.input);
    problem.pixel_strides = pair(stride(last - 1), last == 3 ? stride(1) : 0);
  }
}

}  // namespace inlay::detail::opencl

#include "src/opencl/products/winograd.hpp"

#include <algorithm>

#include "src/opencl/products/cores.hpp"
#include "src/opencl/products/launches.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::int64_t patch = 4;
constexpr std::int64_t points = 36;
constexpr std::string_view file = "product_winograd.cl";

bool is_plain_three(const WindowAxis& axis) {
  return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
}

}  // namespace

bool winograd_pays(const Lowering& lowering, const WindowGeometry& geometry) {
  const std::int64_t channels = geometry.input_channels;
  const std::int64_t columns = geometry.output_channels;
  if (!is_plain_three(geometry.width) || !is_plain_three(geometry.height) || std::min(channels, columns) < 32)
    return false;
  const Hardware& device = lowering.device();
  const std::int64_t patches =
      geometry.batch * divide_up(geometry.width.output, patch) * divide_up(geometry.height.output, patch);
  const double scratch =
      static_cast<double>(patches) * points * static_cast<double>(channels + columns) * sizeof(float);
  const double weights = static_cast<double>(points * channels * columns) * sizeof(float);
  if (patches == 0 || scratch + weights > std::min(0x1p32, static_cast<double>(device.max_buffer_bytes) / 4))
    return false;

  const std::vector<Tile> tiles = tiles_for(device, Form::f32, best_core(lowering.setup(), Form::f32));
  const auto predict = [&](std::int64_t batches, std::int64_t rows, std::int64_t depth) {
    const Problem problem{
        .inner_batches = batches, .rows = narrow(rows), .columns = narrow(columns), .depth = narrow(depth)};
    return rank_choices(device, tiles, problem).front().nanoseconds;
  };
  // In the units of TileCost. The transforms also move the input and the output, which are 4/9 of the
  // scratch.
  const double bytes_per_nanosecond = 22.0 * device.compute_units;
  const double transforms = 2 * 3000 + scratch * 13 / 9 / bytes_per_nanosecond;
  const double products =
      std::max(predict(points, patches, channels), (scratch + weights) / bytes_per_nanosecond);
  return transforms + products <
         0.9 * predict(1, geometry.batch * geometry.width.output * geometry.height.output, 9 * channels);
}

Result<Packing> pack_for_winograd(Lowering& lowering, PreparedProduct& prepared,
                                  const op::FilterView& filter) {
  INLAY_ASSIGN(const Packing packing,
               dense_packing(Form::f32, points, filter.group_inputs, filter.outputs, false));
  const auto transform = [&](LaunchStep& step, const Operand& plain) -> Result<Operand> {
    const std::int64_t count = filter.group_inputs * filter.outputs;
    const Operand matrices{step.scratch(points * count * sizeof(float)), DataType::f32, points * count};
    const cl_int4 strides = {
        {narrow(filter.output_stride), narrow(filter.tap_stride), narrow(filter.input_stride), 0}};
    INLAY_ASSIGN(const Program program, pass_program(step, {.a = plain, .windowed = true}, file));
    step.add(program, "winograd_filter")
        .args(plain.slot, matrices.slot, divisor(filter.outputs), count, strides)
        .over(count);
    return matrices;
  };
  INLAY_TRY(prepared.pack(lowering, packing,
                          {text(", Winograd from strides ", filter.output_stride, ' ', filter.tap_stride, ' ',
                                filter.input_stride),
                           transform}));
  return packing;
}

Status add_winograd(LaunchStep& step, PreparedProduct& prepared, const Packing& packing,
                    const Product& convolution) {
  Problem patches = with_epilogue(convolution);
  const std::int64_t images = patches.rows / (patches.positions_x * patches.positions_y);
  patches.output_size = pair(patches.positions_x, patches.positions_y);
  patches.positions_x = divide_up(patches.positions_x, patch);
  patches.positions_y = divide_up(patches.positions_y, patch);
  patches.step = pair(patch, patch);
  patches.rows = narrow(images * patches.positions_x * patches.positions_y);

  const std::int64_t inputs = std::int64_t{patches.rows} * patches.depth;
  const std::int64_t sums = std::int64_t{patches.rows} * patches.columns;
  const Product products{
      .problem = {.inner_batches = points,
                  .channels = patches.depth,
                  .a_batch_strides = pair(inputs, 0),
                  .b_batch_strides = pair(packing.matrix_stride(), 0),
                  .y_batch_strides = pair(sums, 0),
                  .rows = patches.rows,
                  .columns = patches.columns,
                  .depth = patches.depth,
                  .a_row_stride = patches.depth,
                  .packed_columns = patches.packed_columns,
                  .y_row_stride = patches.columns},
      .a = {step.scratch(points * inputs * sizeof(float)), DataType::f32, points * inputs},
      .b = convolution.b,
      .y = {step.scratch(points * sums * sizeof(float)), DataType::f32, points * sums},
  };

  INLAY_ASSIGN(const Program program, pass_program(step, convolution, file));
  step.add(program, "winograd_input").args(convolution.a.slot, products.a.slot, patches).over(inputs);
  INLAY_TRY(prepared.finish(step, products));
  step.add(program, "winograd_output")
      .args(products.y.slot, convolution.bias.slot, convolution.residual.slot, convolution.slopes.slot,
            convolution.y.slot, patches, divisor(patches.columns))
      .over(sums);
  step.algorithm = "winograd, " + step.algorithm;
  return {};
}

}  // namespace inlay::detail::opencl

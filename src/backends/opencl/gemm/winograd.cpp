#include "src/backends/opencl/gemm/winograd.hpp"

#include <algorithm>

#include "src/backends/opencl/gemm/cores.hpp"
#include "src/backends/opencl/gemm/launches.hpp"
#include "src/backends/opencl/gemm/sample.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::int64_t patch = 4;
constexpr std::int64_t points = 36;
// The filter's own taps follow, for patches that must be convolved directly.
constexpr std::int64_t matrices = points + 9;
constexpr std::string_view file = "gemm_winograd.cl";

bool is_plain_three(const WindowAxis& axis) {
  return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
}

Result<Operand> add_filter_transform(LaunchStep& step, const Operand& plain, const op::FilterView& filter) {
  const std::int64_t count = filter.group_inputs * filter.outputs;
  const Operand transformed{step.scratch(matrices * count * sizeof(float)), DataType::f32, matrices * count};
  const cl_int4 strides = {
      {narrow(filter.output_stride), narrow(filter.tap_stride), narrow(filter.input_stride), 0}};
  INLAY_ASSIGN(const Program program, pass_program(step, {.a = plain, .windowed = true}, file));
  step.add(program, "winograd_filter")
      .args(plain.slot, transformed.slot, divisor(filter.outputs), count, strides)
      .over(count);
  return transformed;
}

// `multiply` adds the launches between the two transforms.
Status add_launches(LaunchStep& step, const Gemm& convolution, FunctionRef<Status(const Gemm&)> multiply) {
  Problem patches = with_epilogue(convolution);
  const std::int64_t images = patches.rows / (patches.positions_x * patches.positions_y);
  patches.output_size = pair(patches.positions_x, patches.positions_y);
  patches.positions_x = divide_up(patches.positions_x, patch);
  patches.positions_y = divide_up(patches.positions_y, patch);
  patches.step = pair(patch, patch);
  patches.rows = narrow(images * patches.positions_x * patches.positions_y);

  const std::int64_t inputs = std::int64_t{patches.rows} * patches.depth;
  const std::int64_t sums = std::int64_t{patches.rows} * patches.columns;
  const Gemm products{
      .problem = {.inner_batches = points,
                  .channels = patches.depth,
                  .a_batch_strides = pair(inputs, 0),
                  .b_batch_strides = patches.b_batch_strides,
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
  Launch& input = step.add(program, "winograd_input");
  const std::int64_t team_size = input.group_size(32);
  const std::int64_t teams = divide_up(patches.depth, team_size);
  const Slot ranges = step.scratch(patches.rows * teams * sizeof(cl_float2));
  input.args(convolution.a.slot, products.a.slot, ranges, patches, divisor(teams), divisor(team_size))
      .over(patches.rows * teams * team_size);
  INLAY_TRY(multiply(products));
  step.add(program, "winograd_output")
      .args(products.y.slot, ranges, convolution.a.slot, convolution.b.slot, convolution.bias.slot)
      .args(convolution.residual.slot, convolution.slopes.slot, convolution.y.slot)
      .args(patches, divisor(patches.columns), teams)
      .over(sums);
  return {};
}

// The whole method on a sample, with the program that `middle` has for this tile.
Status add_sample(LaunchStep& step, Gemm sample, const Gemm& middle, const Tile& tile) {
  Problem& problem = sample.problem;
  problem.depth = narrow(problem.channels);
  sample.a_in_chunks = false;  // As it is for the transforms of any layer.
  INLAY_ASSIGN(const Operand transformed,
               add_filter_transform(step, sample.b,
                                    {.outputs = problem.columns,
                                     .group_inputs = problem.depth,
                                     .output_stride = 1,
                                     .tap_stride = problem.channels * problem.columns,
                                     .input_stride = problem.columns}));
  INLAY_ASSIGN(const Packing packing,
               dense_packing(Form::f32, matrices, problem.depth, problem.columns, false));
  sample.b = {step.scratch(packing.count * sizeof(float)), DataType::f32, packing.count};
  INLAY_TRY(add_packing(step, Form::f32, packing, transformed, sample.b.slot));
  problem.packed_columns = narrow(packing.packed_columns);
  problem.b_batch_strides = pair(packing.matrix_stride(), 0);
  return add_launches(step, sample, [&](Gemm products) {
    products.a_in_chunks = middle.a_in_chunks;
    products.aligned_output = middle.aligned_output;
    return add_gemm(step, products, {.tile = tile});
  });
}

}  // namespace

bool winograd_pays(const Lowering& lowering, const WindowGeometry& geometry) {
  const std::int64_t channels = geometry.input_channels;
  const std::int64_t columns = geometry.output_channels;
  if (!is_plain_three(geometry.width) || !is_plain_three(geometry.height) || std::min(channels, columns) < 32)
    return false;
  const DeviceProfile& device = lowering.device();
  const std::int64_t patches =
      geometry.batch * divide_up(geometry.width.output, patch) * divide_up(geometry.height.output, patch);
  const double scratch =
      static_cast<double>(patches) * points * static_cast<double>(channels + columns) * sizeof(float);
  const double weights = static_cast<double>(points * channels * columns) * sizeof(float);
  if (patches == 0 || scratch + weights > std::min(0x1p32, static_cast<double>(spare_scratch_bytes(device))))
    return false;

  const std::vector<Tile> tiles = tiles_for(device, Form::f32, best_core(lowering.setup(), Form::f32));
  const auto predict = [&](std::int64_t batches, std::int64_t rows, std::int64_t depth) {
    const Problem problem{
        .inner_batches = batches, .rows = narrow(rows), .columns = narrow(columns), .depth = narrow(depth)};
    return rank_choices(device, tiles, {.problem = problem}).front().nanoseconds;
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

Result<Packing> pack_for_winograd(Lowering& lowering, PreparedGemm& prepared, const op::FilterView& filter) {
  INLAY_ASSIGN(const Packing packing,
               dense_packing(Form::f32, matrices, filter.group_inputs, filter.outputs, false));
  const auto transform = [&](LaunchStep& step, const Operand& plain) {
    return add_filter_transform(step, plain, filter);
  };
  INLAY_TRY(prepared.pack(lowering, packing,
                          {text(", Winograd from strides ", filter.output_stride, ' ', filter.tap_stride, ' ',
                                filter.input_stride),
                           transform}));
  return packing;
}

Status add_winograd(LaunchStep& step, PreparedGemm& prepared, const Gemm& convolution) {
  Gemm middle;
  Choice choice;
  INLAY_TRY(add_launches(step, convolution, [&](const Gemm& products) -> Status {
    middle = products;
    INLAY_ASSIGN(choice, prepared.settle(step, middle));
    return add_gemm(step, middle, choice);
  }));
  step.algorithm = "winograd, " + step.algorithm;

  const std::shared_ptr<Context>& context = prepared.setup().context;
  return context->programs().verify(pass_source(convolution, file), [&]() -> Result<bool> {
    Gemm model = convolution;
    model.a_in_chunks = model.aligned_output = true;
    INLAY_ASSIGN(SampleGemm sample, SampleGemm::like(context, model));
    return sample.is_right_unpacked([&](LaunchStep& trial, const Gemm& small) {
      return add_sample(trial, small, middle, choice.built_tile());
    });
  });
}

}  // namespace inlay::detail::opencl

#include "src/backends/opencl/ops/products/depthwise_launch.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

const char* name_of(const DepthwiseKernel& kernel) {
  constexpr std::array names = {"depthwise_points", "depthwise_tiles", "depthwise_lines"};
  return names[static_cast<std::size_t>(kernel.method)];
}

// More than a tile of outputs, with padding on both sides.
WindowAxis small_axis(const WindowAxis& axis) {
  return {.input = 6, .output = 5, .kernel = axis.kernel, .stride = axis.stride, .before = axis.kernel / 2};
}

struct Numbers {
  std::vector<float> x, filter, bias, slopes, residual;
};

// From 0 to 4, which every storage type holds.
std::vector<float> whole_numbers(std::int64_t count, unsigned seed) {
  std::vector<float> numbers = made_up_numbers(count, seed, 4);
  for (float& number : numbers) number = std::floor(std::abs(number));
  return numbers;
}

float window_sum(const WindowGeometry& g, const Numbers& numbers, std::int64_t pixel, std::int64_t channel) {
  const std::int64_t input_channel = channel * g.input_channels / g.output_channels;
  float sum = 0;
  for (std::int64_t tap = 0; tap < g.taps(); ++tap) {
    const std::int64_t x = pixel % g.width.output * g.width.stride - g.width.before + tap % g.width.kernel;
    const std::int64_t y = pixel / g.width.output * g.height.stride - g.height.before + tap / g.width.kernel;
    if (x < 0 || x >= g.width.input || y < 0 || y >= g.height.input) continue;
    sum += numbers.x[(y * g.width.input + x) * g.input_channels + input_channel] *
           numbers.filter[tap * g.output_channels + channel];
  }
  return sum;
}

Result<bool> is_right(const std::shared_ptr<Context>& context, const DepthwiseKernel& kernel,
                      const WindowGeometry& layer) {
  const std::int64_t inputs = std::int64_t{3} * kernel.width;
  const std::int64_t channels = inputs * (layer.output_channels / layer.input_channels);
  const WindowGeometry geometry{.input_channels = inputs,
                                .output_channels = channels,
                                .height = small_axis(layer.height),
                                .width = small_axis(layer.width)};
  const std::int64_t count = geometry.height.output * geometry.width.output * channels;
  // No result passes 9, so quantised ones fit a byte of either sign.
  const Numbers numbers{
      whole_numbers(geometry.height.input * geometry.width.input * inputs, 1),
      made_up_numbers(geometry.taps() * channels, 2, 1 / static_cast<float>(geometry.taps())),
      made_up_numbers(channels, 3), made_up_numbers(channels, 4), whole_numbers(count, 5)};
  // Bytes are multiplied by whole weights, of this size.
  const float unit = kernel.bytes ? 1 / static_cast<float>(128 * geometry.taps()) : 1;
  std::vector<float> weights = numbers.filter;
  if (kernel.bytes) {
    for (float& weight : weights) weight = std::round(weight / unit);
  }
  const cl_float2 unscaled{{1, 0}};
  const cl_float2 y_scaling = is_float(kernel.y_type) ? unscaled : cl_float2{{0.15F, 64}};
  const Activation activation = revealing(kernel.activation);
  const float gain = kernel.in_steps ? 1 / y_scaling.s[0] : 1;

  std::vector<float> want(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const float sum = window_sum(geometry, numbers, i / channels, i % channels) + numbers.bias[i % channels];
    auto value = static_cast<float>(activation(sum + (kernel.residual_type ? numbers.residual[i] : 0)));
    if (kernel.has_slope && value < 0) value *= numbers.slopes[i % channels];
    want[i] = value / y_scaling.s[0] + y_scaling.s[1];
  }

  std::vector<float> terms(channels, gain * unit);  // The rows of channel_terms.cl.
  for (const float bias : numbers.bias) terms.push_back(kernel.in_steps ? bias / unit : bias);
  terms.insert(terms.end(), numbers.slopes.begin(), numbers.slopes.end());
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  INLAY_ASSIGN(const Operand x, trial->upload(numbers.x, kernel.x_type));
  std::vector<std::uint32_t> words(kernel.bytes ? kernel.bytes->filter_words(channels) : 0);
  if (kernel.bytes) kernel.bytes->pack(weights, 0, words.data());
  INLAY_ASSIGN(const Memory filter, kernel.bytes ? context->upload(words) : context->upload(weights));
  INLAY_ASSIGN(const Operand table, trial->upload(terms, DataType::f32));
  INLAY_ASSIGN(const Operand residual,
               trial->upload(numbers.residual, kernel.residual_type.value_or(DataType::f32)));
  INLAY_ASSIGN(const Operand y, trial->upload(std::vector<float>(count, 127), kernel.y_type));
  LaunchStep step(trial->stream());
  add_depthwise(step, kernel, geometry,
                {x.slot,
                 unscaled,
                 Slot::fixed(filter.buffer),
                 {unscaled, y_scaling, activation.alpha * gain, activation.beta * gain, narrow(channels)},
                 table.slot,
                 residual.slot,
                 y.slot});
  INLAY_TRY(trial->run(step));
  return trial->agree(y, want, kernel.y_type == DataType::f16 ? 2e-3F : 2e-4F);
}

}  // namespace

void add_depthwise(LaunchStep& step, const DepthwiseKernel& kernel, const WindowGeometry& geometry,
                   const DepthwiseOperands& operands) {
  const DepthwiseTile tile = kernel.tile();
  const std::int64_t vectors = geometry.output_channels / kernel.width;
  const std::int64_t tiles_x = divide_up(geometry.width.output, tile.columns);
  const std::int64_t tiles_y = divide_up(geometry.height.output, tile.rows);
  const std::int64_t items = geometry.batch * tiles_y * tiles_x * vectors;
  Launch& launch = step.add(kernel.program, name_of(kernel));
  launch.args(items, divisor(vectors), divisor(tiles_x), divisor(tiles_y), WindowArgument(geometry))
      .args(operands.x, operands.x_scaling, operands.filter, operands.epilogue, operands.terms)
      .args(operands.residual, operands.y);
  step.algorithm =
      text("depthwise ", tile.rows, "x", tile.columns, "x", kernel.width, kernel.bytes ? " in bytes" : "");
  if (kernel.method == DepthwiseKernel::Method::lines) {
    const std::int64_t group = depthwise_teams * geometry.height.kernel;
    launch.over({divide_up(items, depthwise_teams) * group}, {group});
    step.algorithm += " by lines";
  } else {
    launch.over(items);
  }
}

Status verify_depthwise(const std::shared_ptr<Context>& context, const DepthwiseKernel& kernel,
                        const WindowGeometry& geometry) {
  return context->programs().verify(
      kernel.source, [&] { return is_right(context, kernel, geometry); }, name_of(kernel));
}

}  // namespace inlay::detail::opencl

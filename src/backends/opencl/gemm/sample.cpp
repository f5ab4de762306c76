#include "src/backends/opencl/gemm/sample.hpp"

#include <algorithm>
#include <cmath>

#include "src/backends/opencl/gemm/packing.hpp"

namespace inlay::detail::opencl {
namespace {

// Two images, whose pixels fill no whole number of tiles.
constexpr std::int64_t width = 7;
constexpr std::int64_t height = 5;
constexpr std::int64_t rows = 2 * width * height;

Problem small_problem(const Gemm& model) {
  const int depthwise_taps = model.problem.depthwise_taps;
  const std::int64_t side = model.windowed ? 3 : 1;
  const std::int64_t taps_x = depthwise_taps > 0 ? std::int64_t{model.problem.taps_x} : side;
  const std::int64_t taps = depthwise_taps > 0 ? 1 : side * side;
  // Single elements come in a depth that the shallowest pipeline takes, since unfolding may lead to that.
  const std::int64_t channels = model.a_in_chunks ? 72 / taps : 59 / taps;
  const cl_int columns = model.aligned_output ? 72 : 67;
  Problem problem{.channels = channels,
                  .taps_x = taps_x,
                  .rows = rows,
                  .columns = columns,
                  .depth = narrow(taps * channels),
                  .a_row_stride = narrow(channels),
                  .y_row_stride = columns,
                  .depthwise_taps = depthwise_taps};
  if (!model.windowed) return problem;
  problem.positions_x = width;
  problem.positions_y = height;
  problem.input_size = problem.output_size = pair(width, height);
  problem.pixel_strides = pair(channels, width * channels);
  problem.step = problem.dilation = problem.output_step = problem.padding = pair(1, 1);
  problem.a_row_stride = narrow(width * height * channels);
  return problem;
}

struct Numbers {
  std::vector<float> a, b, bias, residual, slopes, depthwise_filter, depthwise_bias;
};

float input_at(const Problem& p, const Numbers& numbers, std::int64_t row, std::int64_t tap,
               std::int64_t channel) {
  const std::int64_t x = row % width + tap % p.taps_x - p.padding.s[0];
  const std::int64_t y = row / width % height + tap / p.taps_x - p.padding.s[1];
  if (x < 0 || x >= width || y < 0 || y >= height) return 0;
  return numbers.a[((row / (width * height) * height + y) * width + x) * p.channels + channel];
}

float left_at(const Gemm& gemm, const Numbers& numbers, std::int64_t row, std::int64_t k) {
  const Problem& p = gemm.problem;
  if (p.depthwise_taps == 0) return input_at(p, numbers, row, k / p.channels, k % p.channels);
  float sum = numbers.depthwise_bias[k];
  for (std::int64_t tap = 0; tap < p.depthwise_taps; ++tap)
    sum += input_at(p, numbers, row, tap, k) * numbers.depthwise_filter[tap * p.depth + k];
  return static_cast<float>(gemm.depthwise.activation(sum));
}

std::vector<float> answer(const Gemm& gemm, const Numbers& numbers) {
  const std::int64_t columns = gemm.problem.columns;
  std::vector<float> y = numbers.residual;
  for (std::int64_t row = 0; row < rows; ++row) {
    float* const sums = &y[row * columns];
    for (std::int64_t k = 0; k < gemm.problem.depth; ++k) {
      const float left = left_at(gemm, numbers, row, k);
      for (std::int64_t column = 0; column < columns; ++column)
        sums[column] += left * numbers.b[k * columns + column];
    }
    for (std::int64_t column = 0; column < columns; ++column) {
      const auto value = static_cast<float>(gemm.activation(sums[column] + numbers.bias[column]));
      sums[column] = value < 0 && !numbers.slopes.empty() ? value * numbers.slopes[column] : value;
    }
  }
  return y;
}

}  // namespace

Status make_up_operands(Trial& trial, Gemm& gemm) {
  for (Operand* operand : {&gemm.a, &gemm.bias, &gemm.residual, &gemm.slopes, &gemm.y, &gemm.depthwise.filter,
                           &gemm.depthwise.bias}) {
    INLAY_ASSIGN(*operand, trial.random(operand->count, operand->type));
  }
  const float bound = 1 / std::sqrt(static_cast<float>(std::max(gemm.problem.depth, 1)));
  for (Sibling& sibling : gemm.siblings) {
    for (Operand* operand : {&sibling.b, &sibling.bias, &sibling.y}) {
      INLAY_ASSIGN(*operand, trial.random(operand->count, operand->type, bound));
    }
  }
  if (gemm.integers) return {};  // Its terms go with its weights.
  INLAY_ASSIGN(gemm.b, trial.random(gemm.b.count, gemm.b.type, bound));
  return {};
}

Result<SampleGemm> SampleGemm::like(const std::shared_ptr<Context>& context, const Gemm& model) {
  SampleGemm sample;
  INLAY_ASSIGN(sample.trial_, Trial::create(context));
  Gemm& gemm = sample.gemm_ = model;
  const Problem& p = gemm.problem = small_problem(model);
  gemm.y_row_gap = 0;
  gemm.activation = revealing(model.activation);
  gemm.depthwise.activation = revealing(model.depthwise.activation);
  if (model.gaps) gemm.gaps = Gaps{narrow(p.channels), p.columns, pair(3, 3), pair(1, 1)};
  if (model.residual.count == 0) gemm.residual.type = model.y.type;
  gemm.b.type = DataType::f32;

  Numbers numbers;
  unsigned seed = 0;
  const auto make_up = [&](Operand& operand, std::vector<float>& kept, std::int64_t count,
                           float bound = 1) -> Status {
    if (count == 0) return {};
    kept = made_up_numbers(count, ++seed, bound);
    INLAY_ASSIGN(operand, sample.trial_->upload(kept, operand.type));
    return {};
  };
  INLAY_TRY(make_up(gemm.a, numbers.a, rows * p.channels));
  INLAY_TRY(make_up(gemm.b, numbers.b, std::int64_t{p.depth} * p.columns, 0.25F));
  INLAY_TRY(make_up(gemm.bias, numbers.bias, p.columns));
  INLAY_TRY(make_up(gemm.residual, numbers.residual, rows * p.columns));
  INLAY_TRY(make_up(gemm.slopes, numbers.slopes, model.slopes.count > 0 ? p.columns : 0));
  INLAY_TRY(
      make_up(gemm.depthwise.filter, numbers.depthwise_filter, std::int64_t{p.depthwise_taps} * p.depth));
  INLAY_TRY(make_up(gemm.depthwise.bias, numbers.depthwise_bias, p.depthwise_taps > 0 ? p.depth : 0));
  sample.want_ = answer(gemm, numbers);
  return sample;
}

Result<bool> SampleGemm::is_right(FunctionRef<Status(LaunchStep& step, const Gemm& sample)> add) {
  return is_right_unpacked([&](LaunchStep& step, Gemm gemm) -> Status {
    Problem& problem = gemm.problem;
    INLAY_ASSIGN(const Packing packing, dense_packing(gemm.form, 1, problem.depth, problem.columns, false));
    const DataType type = packed_type(gemm.form);
    const Operand packed{step.scratch(packing.count * size_of(type)), type, packing.count};
    INLAY_TRY(add_packing(step, gemm.form, packing, gemm.b, packed.slot));
    gemm.b = packed;
    problem.packed_columns = narrow(packing.packed_columns);
    return add(step, gemm);
  });
}

Result<bool> SampleGemm::is_right_unpacked(FunctionRef<Status(LaunchStep& step, const Gemm& sample)> add) {
  INLAY_ASSIGN(gemm_.y, trial_->upload(std::vector<float>(want_.size(), NAN), gemm_.y.type));
  LaunchStep step(trial_->stream());
  INLAY_TRY(add(step, gemm_));
  INLAY_TRY(trial_->run(step));
  const bool rounds = gemm_.y.type == DataType::f16 || is_tensor(gemm_.form);
  return trial_->agree(gemm_.y, want_, rounds ? 4e-3F : 2e-4F);
}

}  // namespace inlay::detail::opencl

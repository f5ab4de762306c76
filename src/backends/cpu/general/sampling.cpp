#include <algorithm>
#include <atomic>
#include <cmath>

#include <inlay/detail/support/config.hpp>
#include <inlay/ops/sampling.hpp>

#include "kernels/cpu/resample/resample.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

// GridSample and RoiAlign work out weighted cells from their data, and sum them with Resize's kernel.

namespace inlay::detail::cpu {
namespace {

Status check_cell_count(const Shape& image) {
  if (image.count(1, image.rank() - 1) <= std::numeric_limits<std::int32_t>::max()) return {};
  return fail(ErrorCode::limit_exceeded, "an image of the shape ", image, " is too large to sample");
}

// Two neighbouring cells along one axis.
struct CellPair {
  std::int32_t cells[2] = {};
  float weights[2] = {};
};

class GridAxis {
 public:
  GridAxis() = default;
  GridAxis(const op::GridSample& op, std::int64_t size)
      : op_(op),
        last_(static_cast<double>(size - 1)),
        margin_(op.units == op::GridUnits::corner_edges ? 0.5 : 0) {}

  std::int32_t size() const { return static_cast<std::int32_t>(last_) + 1; }

  CellPair operator()(double coordinate) const {
    const double span = last_ + 2 * margin_;
    double at = op_.units == op::GridUnits::cells ? coordinate : (coordinate + 1) / 2 * span - margin_;
    if (std::isnan(at)) return {};
    at = std::clamp(at, -0x1p50, 0x1p50);
    if (op_.interpolation == op::Interpolation::nearest) at = std::nearbyint(static_cast<float>(at));
    if (op_.outside == op::Outside::reflection && span > 0 && (at < -margin_ || at > last_ + margin_))
      at = last_ + margin_ - std::abs(std::fmod(std::abs(at + margin_), 2 * span) - span);
    at = op_.outside == op::Outside::zeros ? std::clamp(at, -1.0, last_ + 1) : std::clamp(at, 0.0, last_);
    const std::int64_t below = static_cast<std::int64_t>(at + 1) - 1;
    const auto beyond = static_cast<float>(at - static_cast<double>(below));
    const std::int64_t last = size() - 1;
    return {{static_cast<std::int32_t>(std::clamp<std::int64_t>(below, 0, last)),
             static_cast<std::int32_t>(std::min(below + 1, last))},
            {below >= 0 && below <= last ? 1 - beyond : 0, below < last ? beyond : 0}};
  }

 private:
  op::GridSample op_;
  double last_ = 0;
  double margin_ = 0;
};

// Writes the taps of one point, whose coordinates start with the innermost axis.
void grid_taps(std::span<const GridAxis> axes, size_t cells_per_axis, const float* coordinates,
               std::int32_t* indices, float* weights) {
  indices[0] = 0;
  weights[0] = 1;
  size_t taps = 1;
  std::int32_t stride = 1;
  for (const GridAxis& axis : axes) {
    const CellPair pair = axis(*coordinates++);
    for (size_t side = cells_per_axis; side-- > 0;) {
      for (size_t tap = 0; tap < taps; ++tap) {
        indices[side * taps + tap] = indices[tap] + pair.cells[side] * stride;
        weights[side * taps + tap] = weights[tap] * pair.weights[side];
      }
    }
    taps *= cells_per_axis;
    stride *= axis.size();
  }
}

INLAY_COLD Planned plan_grid_sample(const NodePlanning& planning) {
  constexpr size_t batch = 64;
  const auto& op = planning.op<op::GridSample>();
  const Shape& x = planning.input(0).shape;
  INLAY_TRY(check_cell_count(x));
  const auto count = static_cast<size_t>(planning.output().count());
  if (x.count() == 0)
    return make_step("zeros", 0, [count](const StepBuffers& buffers) {
      std::fill_n(buffers.outputs[0].host<float>(), count, 0.0F);
    });
  std::vector<GridAxis> axes;
  for (int axis = x.rank() - 2; axis > 0; --axis) axes.emplace_back(op, x[axis]);
  const size_t cells_per_axis = op.interpolation == op::Interpolation::nearest ? 1 : 2;
  const size_t taps = cells_per_axis == 1 ? 1 : size_t{1} << axes.size();
  const auto channels = static_cast<size_t>(x.back());
  const size_t image = count_of(x, 1, x.rank());
  const size_t points = count_of(planning.output().shape, 1, x.rank() - 1);
  const size_t batches = ceil_div(points, batch);
  const size_t tasks = static_cast<size_t>(x[0]) * batches;
  ThreadPool& pool = planning.machine.pool;
  const size_t threads = pool.threads_for(count / channels * taps * (16 + channels / 8));
  const auto interpolate = resample_kernels(planning.machine.isa).interpolate;
  return make_step("weighted cells", 0, [=, &pool](const StepBuffers& buffers) {
    pool.for_each(tasks, threads, [&](size_t task, size_t /*worker*/) {
      std::int32_t indices[batch * 8];
      float weights[batch * 8];
      const size_t first = task / batches * points + task % batches * batch;
      const size_t length = std::min(batch, points - task % batches * batch);
      for (size_t point = 0; point < length; ++point)
        grid_taps(axes, cells_per_axis, buffers.inputs[1].host<float>() + (first + point) * axes.size(),
                  indices + point * taps, weights + point * taps);
      interpolate({taps, channels, indices, weights},
                  buffers.inputs[0].host<float>() + task / batches * image, 0, length,
                  buffers.outputs[0].host<float>() + first * channels);
    });
  });
}

// One axis of a region of interest, cut into bins that each average evenly spaced samples.
class BinAxis {
 public:
  BinAxis(const op::RoiPool& op, double from, double to, std::int64_t bins, size_t size)
      : size_(static_cast<double>(size)),
        start_(from * op.scale - (op.half_pixel ? 0.5 : 0)),
        length_(op.half_pixel ? (to - from) * op.scale : std::max((to - from) * op.scale, 1.0)),
        bin_(length_ / static_cast<double>(bins)),
        samples_(op.samples > 0 ? static_cast<double>(op.samples) : std::ceil(bin_)) {}

  bool is_reasonable() const { return std::isfinite(start_) && std::abs(length_) <= 0x1p20; }

  // Sets the weights of the cells that a bin reads, in an array with an entry per cell. Returns [first, end).
  std::pair<size_t, size_t> weigh(std::int64_t bin, float* weights) const {
    if (size_ == 0) return {};
    const auto position = [&](double sample) {
      return start_ + bin_ * (static_cast<double>(bin) + (sample + 0.5) / samples_);
    };
    const auto inside = [&](double at) { return std::clamp(at, 0.0, size_ - 1); };
    if (samples_ < 1) return {};
    const auto first = static_cast<size_t>(inside(std::min(position(0), position(samples_ - 1))));
    const auto last = static_cast<size_t>(inside(std::max(position(0), position(samples_ - 1)) + 1));
    std::fill(weights + first, weights + last + 1, 0.0F);
    for (std::int64_t sample = 0; static_cast<double>(sample) < samples_; ++sample) {
      const double at = position(static_cast<double>(sample));
      if (at < -1 || at > size_) continue;
      const auto below = static_cast<size_t>(inside(at));
      const double beyond = inside(at) - static_cast<double>(below);
      weights[below] += static_cast<float>((1 - beyond) / samples_);
      weights[std::min(below + 1, last)] += static_cast<float>(beyond / samples_);
    }
    return {first, last + 1};
  }

 private:
  double size_;
  double start_;
  double length_;
  double bin_;
  double samples_;
};

class RoiAlignStep final : public Step {
 public:
  explicit RoiAlignStep(const NodePlanning& planning)
      : op_(planning.op<op::RoiPool>()),
        x_(planning.input(0).shape),
        regions_(static_cast<size_t>(planning.output().shape[0])),
        number_type_(planning.input(2).type),
        pool_(planning.machine.pool),
        threads_(pool_.threads_for(static_cast<size_t>(planning.output().count()))),
        worker_words_(round_up(static_cast<size_t>(x_[1] + x_[2] + 2 * x_[1] * x_[2]), cache_line_floats)),
        interpolate_(resample_kernels(planning.machine.isa).interpolate) {
    algorithm = "weighted cells";
    scratch_bytes = threads_ * worker_words_ * sizeof(float);
  }

  Status run(const StepBuffers& buffers) override {
    std::atomic<bool> valid = true;
    pool_.for_each(regions_, threads_, [&](size_t region, size_t worker) {
      if (!align(buffers, region, buffers.scratch + worker * worker_words_ * sizeof(float))) valid = false;
    });
    return valid ? Status()
                 : fail(ErrorCode::invalid_argument,
                        "a region is in no image of the batch, or is far too large");
  }

 private:
  bool align(const StepBuffers& buffers, size_t region, Buffer scratch) const {
    const auto height = static_cast<size_t>(x_[1]);
    const auto width = static_cast<size_t>(x_[2]);
    const auto channels = static_cast<size_t>(x_[3]);
    const float* edges = buffers.inputs[1].host<float>() + 4 * region;
    const BinAxis across(op_, edges[0], edges[2], op_.width, width);
    const BinAxis down(op_, edges[1], edges[3], op_.height, height);
    const std::int64_t number = element_as_integer(number_type_, buffers.inputs[2].host(), to_signed(region));
    if (number < 0 || number >= x_[0] || !across.is_reasonable() || !down.is_reasonable()) return false;
    const float* image = buffers.inputs[0].host<float>() + number * x_.count(1, 4);
    float* out =
        buffers.outputs[0].host<float>() + region * static_cast<size_t>(op_.height * op_.width) * channels;
    auto* indices = scratch.host<std::int32_t>();
    float* weights = scratch.host<float>() + height * width;
    float* row_weights = weights + height * width;
    float* column_weights = row_weights + height;
    for (std::int64_t bin_row = 0; bin_row < op_.height; ++bin_row) {
      const auto [top, bottom] = down.weigh(bin_row, row_weights);
      for (std::int64_t bin = 0; bin < op_.width; ++bin, out += channels) {
        const auto [left, right] = across.weigh(bin, column_weights);
        size_t taps = 0;
        for (size_t row = top; row < bottom; ++row) {
          for (size_t column = left; column < right; ++column) {
            indices[taps] = static_cast<std::int32_t>(row * width + column);
            weights[taps] = row_weights[row] * column_weights[column];
            if (weights[taps] != 0) ++taps;
          }
        }
        interpolate_({taps, channels, indices, weights}, image, 0, 1, out);
      }
    }
    return true;
  }

  op::RoiPool op_;
  Shape x_;
  size_t regions_;
  DataType number_type_;
  ThreadPool& pool_;
  size_t threads_;
  size_t worker_words_;
  decltype(ResampleKernels::interpolate) interpolate_;
};

Planned plan_roi_align(const NodePlanning& planning) {
  INLAY_TRY(check_cell_count(planning.input(0).shape));
  return std::make_unique<RoiAlignStep>(planning);
}

Status supports_grid_sample(const Graph& graph, const Node& node, const Machine& machine) {
  if (node.op.as<op::GridSample>()->interpolation == op::Interpolation::cubic)
    return fail(ErrorCode::unsupported, "there is no CPU kernel for a cubic GridSample");
  return supports_f32(graph, node, machine);
}

Status supports_roi_align(const Graph& graph, const Node& node, const Machine& machine) {
  if (node.op.as<op::RoiPool>()->function != op::RoiFunction::average_of_samples)
    return fail(ErrorCode::unsupported, "there is no CPU kernel for the maxima of regions");
  return supports_f32(graph, node, machine);
}

}  // namespace

std::span<const Rule> sampling_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::GridSample>, supports_grid_sample, lower_with<plan_grid_sample>},
      {is_one_of<op::RoiPool>, supports_roi_align, lower_with<plan_roi_align>}};
  return rules;
}

}  // namespace inlay::detail::cpu

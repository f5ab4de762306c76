#pragma once

#include <algorithm>

#include <inlay/detail/ops/image-inl.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/sampling.hpp>

namespace inlay::detail {

struct WeightedCell {
  std::int64_t index = 0;
  double weight = 1;
};
using WeightedCells = std::vector<WeightedCell>;

/// sums += weight * row, for one cell's channels.
inline void add_weighted(const TensorInfo& x, std::int64_t cell, double weight, std::vector<double>& sums) {
  if (weight == 0) return;  // The cell is not read, whatever it holds.
  const auto add = [&](const auto* row) {
    for (double& sum : sums) sum += weight * *row++;
  };
  const std::int64_t first = cell * std::ssize(sums);
  x.type == DataType::f32 ? add(x.as<float>() + first) : add(x.as<double>() + first);
}

inline double reflected(double position, double low, double high) {
  const double span = high - low;
  if (span <= 0) return low;
  return high - std::abs(std::fmod(std::abs(position - low), 2 * span) - span);
}

/// The cells that one coordinate of a grid reads, along an axis of `size` cells.
inline void grid_cells(const op::GridSample& op, double coordinate, std::int64_t size, WeightedCells& cells) {
  cells.clear();
  const auto last = static_cast<double>(size - 1);
  const double margin = op.units == op::GridUnits::corner_edges ? 0.5 : 0;
  double position =
      op.units == op::GridUnits::cells ? coordinate : (coordinate + 1) / 2 * (last + 2 * margin) - margin;
  if (size == 0 || std::isnan(position)) return;
  constexpr double far = 0x1p50;
  position = std::clamp(position, -far, far);
  // Ties are decided as they would be in f32.
  if (op.interpolation == op::Interpolation::nearest) position = std::nearbyint(static_cast<float>(position));
  const auto folded = [&](double at) {
    if (op.outside == op::Outside::reflection) return reflected(at, -margin, last + margin);
    return op.outside == op::Outside::border ? std::clamp(at, 0.0, last) : at;
  };
  // PyTorch, which the standard refers to, holds each cubic tap to the border, and not the position.
  const bool folds_taps_only =
      op.interpolation == op::Interpolation::cubic && op.outside == op::Outside::border;
  if (!folds_taps_only && (position < -margin || position > last + margin)) position = folded(position);

  const op::Resize filter{op.interpolation};
  const int taps = op.interpolation == op::Interpolation::nearest  ? 1
                   : op.interpolation == op::Interpolation::linear ? 2
                                                                   : 4;
  const double first = std::floor(position) - (taps == 4 ? 1 : 0);
  for (int tap = 0; tap < taps; ++tap) {
    const double cell = folded(first + tap);
    if (cell < 0 || cell > last) continue;
    cells.push_back({static_cast<std::int64_t>(cell),
                     taps == 1 ? 1 : interpolation_weight(filter, first + tap - position)});
  }
}

/// One axis of a region of interest.
class RegionAxis {
 public:
  RegionAxis(const op::RoiPool& op, double from, double to, std::int64_t bins, std::int64_t size)
      : op_(op), size_(static_cast<double>(size)) {
    if (op.function == op::RoiFunction::max_of_cells) {
      start_ = std::round(from * op.scale);
      length_ = std::max(std::round(to * op.scale) - start_ + 1, 1.0);
    } else {
      start_ = from * op.scale - (op.half_pixel ? 0.5 : 0);
      length_ = op.half_pixel ? (to - from) * op.scale : std::max((to - from) * op.scale, 1.0);
    }
    bins_ = static_cast<double>(bins);
    samples_ = op.samples > 0 ? static_cast<double>(op.samples) : std::ceil(length_ / bins_);
  }

  bool is_reasonable() const { return std::isfinite(start_) && std::abs(length_) <= 0x1p20; }

  /// The cells that bin `bin` reads; the weights of samples are not yet divided by their count.
  WeightedCells cells(std::int64_t bin) const {
    const double low = static_cast<double>(bin) * length_ / bins_;
    const double high = static_cast<double>(bin + 1) * length_ / bins_;
    WeightedCells result;
    if (op_.function == op::RoiFunction::max_of_cells) {
      const auto bound = [&](double at) {
        return static_cast<std::int64_t>(std::clamp(start_ + at, 0.0, size_));
      };
      for (std::int64_t cell = bound(std::floor(low)); cell < bound(std::ceil(high)); ++cell)
        result.push_back({cell});
      return result;
    }
    for (std::int64_t sample = 0; static_cast<double>(sample) < samples_ && size_ > 0; ++sample) {
      const double at = start_ + low + (static_cast<double>(sample) + 0.5) * (high - low) / samples_;
      if (at < -1 || at > size_) {
        if (op_.function == op::RoiFunction::max_of_samples) result.push_back({0, 0});
        continue;
      }
      const double inside = std::clamp(at, 0.0, size_ - 1);
      const double below = std::floor(inside);
      result.push_back({static_cast<std::int64_t>(below), 1 - (inside - below)});
      result.push_back({static_cast<std::int64_t>(std::min(below + 1, size_ - 1)), inside - below});
    }
    return result;
  }

  double samples() const { return std::max(samples_, 1.0); }

 private:
  const op::RoiPool& op_;
  double size_;
  double start_;
  double length_;
  double bins_;
  double samples_;
};

/// The sum, or the largest, of the weighted cells of one bin. An empty bin gives zeros.
inline void pool_bin(const TensorInfo& x, std::int64_t image, const WeightedCells& rows,
                     const WeightedCells& columns, bool largest, std::vector<double>& result) {
  const bool empty = rows.empty() || columns.empty();
  std::fill(result.begin(), result.end(), largest && !empty ? -std::numeric_limits<double>::infinity() : 0);
  for (const WeightedCell& row : rows) {
    for (const WeightedCell& column : columns) {
      const std::int64_t cell = (image * x.shape[1] + row.index) * x.shape[2] + column.index;
      const double weight = row.weight * column.weight;
      if (!largest) add_weighted(x, cell, weight, result);
      for (std::int64_t channel = 0; largest && channel < x.shape[3]; ++channel) {
        result[channel] = std::max(result[channel], weight * x.real(cell * x.shape[3] + channel));
      }
    }
  }
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status GridSample::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_choice("interpolation", interpolation, Interpolation::cubic));
  INLAY_TRY(detail::check_choice("padding mode", outside, Outside::reflection));
  INLAY_TRY(detail::check_choice("grid unit", units, GridUnits::cells));
  INLAY_TRY(detail::check_float("the input", inputs[0]));
  INLAY_TRY(detail::check_float("the grid", inputs[1]));
  const Shape& x = inputs[0].shape;
  INLAY_TRY(detail::check_rank("the input", x, 3, 5));
  Shape shape = Shape::unknown_rank();
  if (x.has_rank()) {
    const int last = x.rank() - 1;
    shape = Shape::filled(x.rank(), unknown_dim);
    shape[0] = x[0];
    shape[last] = x.rank() - 2;
    INLAY_TRY(detail::check_shape("the grid", inputs[1].shape, shape));
    shape = detail::with_rank(inputs[1].shape, x.rank());
    shape[0] = detail::better_known(x[0], shape[0]);
    shape[last] = x[last];
  }
  detail::describe(outputs, 0, inputs[0].type, shape);
  return {};
}

INLAY_INLINE Status GridSample::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  const Shape& shape = outputs[0].shape;
  if (shape.count() == 0) return {};
  const int axes = shape.rank() - 2;
  const std::int64_t points = shape.count(1, axes + 1);
  std::vector<double> sums(shape.back());
  detail::WeightedCells along;
  detail::WeightedCells cells;
  detail::WeightedCells outer;
  for (std::int64_t point = 0; point < shape[0] * points; ++point) {
    cells.assign(1, {point / points});
    for (int axis = 1; axis <= axes; ++axis) {
      detail::grid_cells(*this, inputs[1].real((point + 1) * axes - axis), x.shape[axis], along);
      outer.swap(cells);
      cells.clear();
      for (const detail::WeightedCell& a : outer) {
        for (const detail::WeightedCell& b : along)
          cells.push_back({a.index * x.shape[axis] + b.index, a.weight * b.weight});
      }
    }
    std::fill(sums.begin(), sums.end(), 0);
    for (const detail::WeightedCell& cell : cells) detail::add_weighted(x, cell.index, cell.weight, sums);
    detail::store_run(sums.data(), shape.back(), outputs[0], point * shape.back());
  }
  return {};
}

INLAY_INLINE Status RoiPool::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  constexpr std::int64_t most_samples = 1024;
  INLAY_TRY(detail::check_choice("pooling function", function, RoiFunction::max_of_cells));
  if (height < 1 || width < 1 || samples > most_samples) {
    return detail::invalid("a region cannot have ", height, " by ", width, " bins of ", samples, " samples");
  }
  INLAY_TRY(detail::check_float("the input", inputs[0]));
  INLAY_TRY(detail::check_float("the regions", inputs[1]));
  INLAY_TRY(detail::check_integer("the image numbers", inputs[2]));
  INLAY_TRY(detail::check_rank("the input", inputs[0].shape, 4, 4));
  INLAY_TRY(detail::check_shape("the regions", inputs[1].shape, {unknown_dim, 4}));
  const std::int64_t regions = detail::with_rank(inputs[1].shape, 2)[0];
  INLAY_TRY(detail::check_shape("the image numbers", inputs[2].shape, {regions}));
  detail::describe(outputs, 0, inputs[0].type,
                   {regions, height, width, detail::with_rank(inputs[0].shape, 4)[3]});
  return {};
}

INLAY_INLINE Status RoiPool::run(OpInputs inputs, const OpOutputs& outputs) const {
  if (outputs[0].shape.count() == 0) return {};
  const TensorInfo& x = inputs[0];
  const std::vector<std::int64_t> images = inputs[2].integers();
  const bool average = function == RoiFunction::average_of_samples;
  std::vector<double> result(x.shape[3]);
  for (std::int64_t region = 0; region < std::ssize(images); ++region) {
    const auto edge = [&](int index) { return inputs[1].real(4 * region + index); };
    const detail::RegionAxis across(*this, edge(0), edge(2), width, x.shape[2]);
    const detail::RegionAxis down(*this, edge(1), edge(3), height, x.shape[1]);
    if (images[region] < 0 || images[region] >= x.shape[0] || !across.is_reasonable() ||
        !down.is_reasonable()) {
      return fail(ErrorCode::invalid_argument, "region ", region,
                  " is in no image of the batch, or is far too large");
    }
    for (std::int64_t bin = 0; bin < height * width; ++bin) {
      detail::pool_bin(x, images[region], down.cells(bin / width), across.cells(bin % width), !average,
                       result);
      for (double& sum : result) sum /= average ? down.samples() * across.samples() : 1;
      detail::store_run(result.data(), x.shape[3], outputs[0], (region * height * width + bin) * x.shape[3]);
    }
  }
  return {};
}

}  // namespace inlay::op

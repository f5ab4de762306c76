#pragma once

#include <algorithm>
#include <numeric>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/selection.hpp>

namespace inlay::detail {

/// Gives a dynamic operator's int64 output its shape and elements, if the node has that output.
inline Status emit_integers(const OpOutputs& outputs, int index, const Shape& shape,
                            const std::vector<std::int64_t>& elements) {
  if (index >= outputs.size()) return {};
  INLAY_ASSIGN(void* const memory, outputs.allocate(index, shape));
  std::copy(elements.begin(), elements.end(), static_cast<std::int64_t*>(memory));
  return {};
}

struct DetectionBox {
  float low[2];
  float high[2];

  DetectionBox(const float* numbers, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = centered ? numbers[axis] - numbers[axis + 2] / 2 : numbers[axis];
      const float b = centered ? numbers[axis] + numbers[axis + 2] / 2 : numbers[axis + 2];
      low[axis] = std::min(a, b);
      high[axis] = std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  /// Intersection over union.
  float overlap(const DetectionBox& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis)
      shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status NonZero::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const Shape& x = inputs[0].shape;
  detail::describe(outputs, 0, DataType::i64, {x.has_rank() ? x.rank() : unknown_dim, unknown_dim});
  return {};
}

INLAY_INLINE Status NonZero::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = inputs[0].shape;
  INLAY_ASSIGN(const AnyTensor memory, detail::numbers_of(inputs[0], DataType::boolean));
  const std::span flags(static_cast<const std::uint8_t*>(memory.data()), memory.bytes());
  const std::int64_t count = shape.count() - std::count(flags.begin(), flags.end(), 0);
  INLAY_ASSIGN(void* const result, outputs.allocate(0, {shape.rank(), count}));
  Shape index = Shape::filled(shape.rank(), 0);
  std::int64_t found = 0;
  for (const std::uint8_t flag : flags) {
    if (flag != 0) {
      for (int axis = 0; axis < shape.rank(); ++axis)
        static_cast<std::int64_t*>(result)[axis * count + found] = index[axis];
      ++found;
    }
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
  return {};
}

INLAY_INLINE Status NonMaxSuppression::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_same_type("the boxes", inputs[0], DataType::f32));
  INLAY_TRY(detail::check_same_type("the scores", inputs[1], DataType::f32));
  const Shape boxes = detail::with_rank(inputs[0].shape, 3);
  INLAY_TRY(detail::check_shape("the boxes", boxes, {unknown_dim, unknown_dim, 4}));
  INLAY_TRY(detail::check_shape("the scores", inputs[1].shape, {boxes[0], unknown_dim, boxes[1]}));
  for (int input = 2; input < inputs.size(); ++input) {
    if (!inputs.has(input)) continue;
    const char* what = input == 2 ? "the number of boxes per class" : "a threshold";
    INLAY_TRY(input == 2 ? detail::check_integer(what, inputs[input])
                         : detail::check_float(what, inputs[input]));
    INLAY_TRY(detail::check_one_element(what, inputs[input]));
  }
  detail::describe(outputs, 0, DataType::i64, {unknown_dim, 3});
  return {};
}

INLAY_INLINE Status NonMaxSuppression::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = inputs[1].shape;
  const double most = inputs.has(2) ? inputs[2].real() : 0;
  const double most_overlap = inputs.has(3) ? inputs[3].real() : 0;
  const double least_score = inputs.has(4) ? inputs[4].real() : -std::numeric_limits<double>::infinity();
  std::vector<std::int64_t> selected;
  std::vector<std::int64_t> candidates;
  std::vector<detail::DetectionBox> kept;
  for (std::int64_t row = 0; shape[2] != 0 && row < shape[0] * shape[1]; ++row) {
    const std::int64_t batch = row / shape[1];
    const float* scores = inputs[1].as<float>() + row * shape[2];
    candidates.clear();
    kept.clear();
    for (std::int64_t box = 0; box < shape[2]; ++box) {
      if (scores[box] > least_score) candidates.push_back(box);
    }
    std::sort(candidates.begin(), candidates.end(), [&](std::int64_t a, std::int64_t b) {
      return scores[a] == scores[b] ? a < b : scores[a] > scores[b];
    });
    for (const std::int64_t candidate : candidates) {
      if (static_cast<double>(kept.size()) >= most) break;
      const detail::DetectionBox box(inputs[0].as<float>() + (batch * shape[2] + candidate) * 4,
                                     center_boxes);
      if (std::any_of(kept.begin(), kept.end(),
                      [&](const auto& other) { return box.overlap(other) > most_overlap; }))
        continue;
      kept.push_back(box);
      for (const std::int64_t entry : {batch, row % shape[1], candidate}) selected.push_back(entry);
    }
  }
  return detail::emit_integers(outputs, 0, {static_cast<std::int64_t>(selected.size() / 3), 3}, selected);
}

INLAY_INLINE Status Unique::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  Shape shape = inputs[0].shape;
  std::int64_t slices = unknown_dim;
  if (shape.has_rank()) {
    INLAY_ASSIGN(const int along, detail::check_axis(axis, shape.rank()));
    slices = std::exchange(shape[along], unknown_dim);
  }
  detail::describe(outputs, 0, inputs[0].type, shape);
  detail::describe(outputs, 1, DataType::i64, {unknown_dim});
  detail::describe(outputs, 2, DataType::i64, {slices});
  detail::describe(outputs, 3, DataType::i64, {unknown_dim});
  return {};
}

INLAY_INLINE Status Unique::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  const int along = detail::axis_from_front(axis, x.shape.rank());
  const detail::AxisSplit split(x.shape, along);
  INLAY_ASSIGN(const AnyTensor keys, detail::order_keys(x));
  INLAY_ASSIGN(AnyTensor slices, AnyTensor::create(DataType::i64, {split.size, split.outer, split.inner}));
  detail::copy_strided(keys.data(), {slices.shape(), {split.inner, split.size * split.inner, 1}}, 8,
                       slices.data());
  const auto slice = [&](std::int64_t index) {
    return static_cast<const std::int64_t*>(slices.data()) + index * split.lines();
  };
  const auto less = [&](std::int64_t a, std::int64_t b) {
    return std::lexicographical_compare(slice(a), slice(a + 1), slice(b), slice(b + 1));
  };
  std::vector<std::int64_t> order(static_cast<std::size_t>(split.size));
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](std::int64_t a, std::int64_t b) { return less(a, b) || (a < b && !less(b, a)); });

  // Each slice is first known by the position of the first that equals it.
  std::vector<std::int64_t> firsts;
  std::vector<std::int64_t> inverse(order.size());
  for (const std::int64_t index : order) {
    if (firsts.empty() || less(firsts.back(), index)) firsts.push_back(index);
    inverse[index] = firsts.back();
  }
  if (!sorted) std::sort(firsts.begin(), firsts.end());
  const auto count = static_cast<std::int64_t>(firsts.size());
  std::vector<std::int64_t> place_of(order.size());
  for (std::int64_t place = 0; place < count; ++place) place_of[firsts[place]] = place;
  std::vector<std::int64_t> counts(firsts.size());
  for (std::int64_t& entry : inverse) {
    entry = place_of[entry];
    ++counts[entry];
  }

  Shape shape = x.shape;
  shape[along] = count;
  INLAY_ASSIGN(void* const distinct, outputs.allocate(0, shape));
  detail::take_slices(x.view(), along, firsts, nullptr, distinct);
  INLAY_TRY(detail::emit_integers(outputs, 1, {count}, firsts));
  INLAY_TRY(detail::emit_integers(outputs, 2, {split.size}, inverse));
  return detail::emit_integers(outputs, 3, {count}, counts);
}

}  // namespace inlay::op

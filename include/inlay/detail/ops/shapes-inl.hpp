#pragma once

#include <algorithm>
#include <cmath>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay::detail {

/// The part of a ranked shape that ShapeOf gives.
inline Shape chosen_dims(const op::ShapeOf& op, const Shape& shape) {
  const auto clamped = [&](std::int64_t bound) {
    return static_cast<int>(
        std::clamp<std::int64_t>(bound < 0 ? bound + shape.rank() : bound, 0, shape.rank()));
  };
  return sub_shape(shape, clamped(op.start), clamped(op.end));
}

/// The size that dimension `open` of `target` needs for it to hold as many elements as `source`, if
/// cancelling the names that both have leaves a number or a single name.
inline std::int64_t remaining_dim(Shape source, const Shape& target, int open) {
  if (!source.has_rank()) return unknown_dim;
  std::int64_t divisor = 1;
  for (int axis = 0; axis < target.rank(); ++axis) {
    if (axis == open) continue;
    if (is_number(target[axis])) {
      divisor = multiply_dims(divisor, target[axis]);
      continue;
    }
    auto* const same = std::find(source.begin(), source.end(), target[axis]);
    if (target[axis] == unknown_dim || same == source.end()) return unknown_dim;
    *same = 1;
  }
  std::int64_t numbers = 1;
  std::int64_t names = 1;
  for (const std::int64_t dim : source) {
    std::int64_t& product = is_number(dim) ? numbers : names;
    product = multiply_dims(product, dim);
  }
  if (divisor == 0 || numbers % divisor != 0) return unknown_dim;
  return multiply_dims(numbers / divisor, names);
}

/// The numbers of a list whose every entry is known.
inline std::optional<Shape> known_entries(const std::optional<std::vector<SymbolicElement>>& list) {
  if (!list) return std::nullopt;
  Shape entries;
  for (const SymbolicElement& entry : *list) {
    if (!entry.known) return std::nullopt;
    entries.push_back(entry.value);
  }
  if (entries.too_long()) return std::nullopt;
  return entries;
}

inline Result<std::int64_t> range_length(const TensorInfo& start, const TensorInfo& limit,
                                         const TensorInfo& step) {
  if (step.real() == 0) return invalid("the step of a range is zero");
  if (is_float(start.type)) {
    const double length = std::ceil((limit.real() - start.real()) / step.real());
    if (std::isnan(length)) return invalid("the length of a range is not a number");
    return std::clamp<std::int64_t>(saturated<std::int64_t>(length), 0, oversized);
  }
  const auto integer = [](const TensorInfo& bound) {
    return element_as_integer(bound.type, bound.data.get(), 0);
  };
  const bool rising = step.real() > 0;
  const std::int64_t low = integer(rising ? start : limit);
  const std::int64_t high = integer(rising ? limit : start);
  if (Arithmetic{BinaryFunction::less, start.type}(low, high) == 0) return std::int64_t{0};
  const std::uint64_t distance = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  const auto stride = static_cast<std::uint64_t>(integer(step));
  const std::uint64_t length = (distance - 1) / (rising ? stride : 0 - stride) + 1;
  return static_cast<std::int64_t>(std::min<std::uint64_t>(length, oversized));
}

struct SlicedAxis {
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t size = unknown_dim;
};

inline SlicedAxis slice_axis(std::int64_t dim, SymbolicElement start, SymbolicElement end,
                             SymbolicElement step) {
  if (!start.known || !step.known) return {};
  if (!is_number(dim)) {
    // Exporters write the largest int32 or int64 for "to the end".
    constexpr std::int64_t far = std::numeric_limits<std::int32_t>::max();
    const bool to_end = end.known ? end.value >= far : end.value == dim;
    const bool whole = start.value == 0 && step.value == 1 && to_end;
    const bool reversed = start.value == -1 && step.value == -1 && end.known && end.value <= -far;
    return {.size = whole || reversed ? dim : unknown_dim};
  }
  if (!end.known) return {};
  if (dim == 0) return {.size = 0};
  const std::int64_t stride = std::clamp(step.value, -dim, dim);
  const std::int64_t last = stride > 0 ? dim : dim - 1;
  const std::int64_t from =
      std::clamp<std::int64_t>(start.value < 0 ? start.value + dim : start.value, 0, last);
  const std::int64_t to =
      std::clamp<std::int64_t>(end.value < 0 ? end.value + dim : end.value, last - dim, last);
  const std::int64_t distance = stride > 0 ? to - from : from - to;
  return {from, stride, distance <= 0 ? 0 : (distance - 1) / std::abs(stride) + 1};
}

/// What a Slice takes along each axis of a tensor of the ranked `shape`.
inline Result<std::array<SlicedAxis, max_rank>> sliced_axes(OpInputs inputs, const Shape& shape) {
  INLAY_ASSIGN(const auto starts, check_list("starts", inputs[1]));
  INLAY_ASSIGN(const auto ends, check_list("ends", inputs[2]));
  std::optional<std::vector<SymbolicElement>> listed_axes;
  std::optional<std::vector<SymbolicElement>> steps;
  if (inputs.has(3)) {
    INLAY_ASSIGN(listed_axes, check_list("axes", inputs[3]));
  }
  if (inputs.has(4)) {
    INLAY_ASSIGN(steps, check_list("steps", inputs[4]));
  }
  std::array<SlicedAxis, max_rank> sliced;
  if (!starts || !ends || (inputs.has(4) && !steps)) return sliced;
  const std::size_t count = starts->size();
  if (ends->size() != count || (listed_axes && listed_axes->size() != count) ||
      (steps && steps->size() != count))
    return invalid("starts, ends, axes and steps must be lists of one length");
  if (count > static_cast<std::size_t>(shape.rank()))
    return invalid(count, " axes are sliced in a tensor of rank ", shape.rank());

  Shape axes;
  if (inputs.has(3)) {
    const auto known = known_entries(listed_axes);
    if (!known) return sliced;
    axes = *known;
  } else {
    for (std::size_t axis = 0; axis < count; ++axis) axes.push_back(static_cast<std::int64_t>(axis));
  }
  INLAY_TRY(check_axes(axes, shape.rank()));
  for (int axis = 0; axis < shape.rank(); ++axis) sliced[axis].size = shape[axis];
  for (int entry = 0; entry < axes.rank(); ++entry) {
    const SymbolicElement step = steps ? (*steps)[entry] : SymbolicElement{true, 1};
    if (step.known && step.value == 0) return invalid("the step of a slice is zero");
    const int axis = axis_from_front(axes[entry], shape.rank());
    sliced[axis] = slice_axis(shape[axis], (*starts)[entry], (*ends)[entry], step);
  }
  return sliced;
}

/// One entry of `dims` for each output axis of a Transpose.
inline Shape permuted(const Shape& dims, const std::vector<std::int64_t>& permutation) {
  Shape result = dims;
  if (permutation.empty()) std::reverse(result.begin(), result.end());
  int axis = 0;
  for (const std::int64_t source : permutation) result[axis++] = dims[axis_from_front(source, dims.rank())];
  return result;
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status ShapeOf::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  if (!inputs[0].shape.has_rank()) {
    detail::describe(outputs, 0, DataType::i64, {unknown_dim});
    return {};
  }
  const Shape dims = detail::chosen_dims(*this, inputs[0].shape);
  detail::describe(outputs, 0, DataType::i64, {dims.rank()});
  std::vector<SymbolicElement> elements(dims.rank());
  for (int axis = 0; axis < dims.rank(); ++axis) elements[axis] = {is_number(dims[axis]), dims[axis]};
  return detail::set_elements(outputs[0], std::move(elements));
}

INLAY_INLINE Status ShapeOf::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape dims = detail::chosen_dims(*this, inputs[0].shape);
  detail::store_run(dims.begin(), dims.rank(), outputs[0], 0);
  return {};
}

INLAY_INLINE Status Reshape::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const Shape& source = inputs[0].shape;
  INLAY_ASSIGN(const auto entries, detail::check_list("the new shape", inputs[1]));
  detail::describe(outputs, 0, inputs[0].type, Shape::unknown_rank());
  if (!entries) return {};

  Shape target;
  bool has_open_entry = false;
  bool all_known = source.is_static();
  for (const SymbolicElement& entry : *entries) {
    std::int64_t dim = entry.value;
    all_known = all_known && entry.known;
    if (entry.known && dim < 0) {
      if (dim != -1) return detail::invalid("the new shape has the dimension ", dim);
      if (std::exchange(has_open_entry, true)) return detail::invalid("the new shape has more than one -1");
    } else if (entry.known && dim == 0 && !allow_zero) {
      if (source.has_rank() && target.rank() >= source.rank())
        return detail::invalid("the new shape copies dimension ", target.rank(), ", which ", source,
                               " lacks");
      dim = source.has_rank() ? source[target.rank()] : unknown_dim;
    }
    target.push_back(dim);
  }
  const Shape asked = target;
  if (std::count(target.begin(), target.end(), unknown_dim) == 1) {
    const auto open = static_cast<int>(std::find(target.begin(), target.end(), unknown_dim) - target.begin());
    target[open] = detail::remaining_dim(source, target, open);
  }
  std::int64_t count = 1;
  for (const std::int64_t dim : target) count = detail::multiply_dims(count, dim);
  if (all_known && !target.too_long() && (!target.is_static() || count != source.count()))
    return detail::invalid("the ", source.count(), " elements of ", source, " cannot take the shape ", asked);
  outputs[0].shape = target;
  return {};
}

INLAY_INLINE Status Squeeze::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const Shape& source = inputs[0].shape;
  detail::describe(outputs, 0, inputs[0].type, Shape::unknown_rank());
  std::uint32_t dropped = 0;
  if (inputs.has(1)) {
    INLAY_ASSIGN(const auto list, detail::check_list("axes", inputs[1]));
    if (!list || !source.has_rank()) return {};
    const int rank = source.rank() - static_cast<int>(list->size());
    if (rank < 0) return detail::invalid(list->size(), " axes are squeezed out of ", source);
    outputs[0].shape = Shape::filled(rank, unknown_dim);
    const auto axes = detail::known_entries(list);
    if (!axes) return {};
    INLAY_ASSIGN(dropped, detail::check_axes(*axes, source.rank()));
  } else {
    if (!source.is_static()) return {};
    for (int axis = 0; axis < source.rank(); ++axis) dropped |= source[axis] == 1 ? 1U << axis : 0;
  }
  Shape shape;
  for (int axis = 0; axis < source.rank(); ++axis) {
    if ((dropped >> axis & 1U) == 0) {
      shape.push_back(source[axis]);
    } else if (!detail::may_equal(source[axis], 1)) {
      return detail::invalid("axis ", axis, " of ", source, " cannot be squeezed out, as its size is not 1");
    }
  }
  outputs[0].shape = shape;
  return {};
}

INLAY_INLINE Status Unsqueeze::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const Shape& source = inputs[0].shape;
  INLAY_ASSIGN(const auto list, detail::check_list("axes", inputs[1]));
  detail::describe(outputs, 0, inputs[0].type, Shape::unknown_rank());
  if (!list || !source.has_rank()) return {};
  Shape& shape = outputs[0].shape;
  shape = Shape::filled(source.rank() + static_cast<int>(list->size()), unknown_dim);
  const auto axes = detail::known_entries(list);
  if (!axes || shape.too_long()) return {};
  INLAY_ASSIGN(const std::uint32_t added, detail::check_axes(*axes, shape.rank()));
  for (int axis = 0, next = 0; axis < shape.rank(); ++axis)
    shape[axis] = (added >> axis & 1U) != 0 ? 1 : source[next++];
  return {};
}

INLAY_INLINE Status Range::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const DataType type = inputs[0].type;
  INLAY_TRY(detail::check_numeric("the start", inputs[0]));
  bool constant = true;
  for (int input = 0; input < 3; ++input) {
    INLAY_TRY(detail::check_same_type("each of start, limit and step", inputs[input], type));
    INLAY_TRY(detail::check_one_element("each of start, limit and step", inputs[input]));
    constant = constant && inputs[input].is_constant();
  }
  std::int64_t length = unknown_dim;
  const auto is = [&](int input, double value) {
    return inputs[input].is_constant() && inputs[input].real() == value;
  };
  if (constant) {
    INLAY_ASSIGN(length, detail::range_length(inputs[0], inputs[1], inputs[2]));
  } else if (is(0, 0) && is(2, 1) && inputs[1].elements) {
    length = inputs[1].elements->front().value;
  }
  detail::describe(outputs, 0, type, {length});
  return {};
}

INLAY_INLINE Status Range::run(OpInputs inputs, const OpOutputs& outputs) const {
  const AnyMutableView& y = outputs[0];
  const detail::Arithmetic add{BinaryFunction::add, y.type};
  const detail::Arithmetic multiply{BinaryFunction::mul, y.type};
  detail::visit_wide(y.type, [&]<class Wide>(Wide) {
    Wide start = 0;
    Wide step = 0;
    detail::load_run(inputs[0].view(), 0, 1, 1, &start);
    detail::load_run(inputs[2].view(), 0, 1, 1, &step);
    for (std::int64_t i = 0; i < y.shape[0]; ++i) {
      const Wide element = add(start, multiply(static_cast<Wide>(i), step));
      detail::store_run(&element, 1, y, i);
    }
  });
  return {};
}

INLAY_INLINE Status Transpose::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  Shape shape = inputs[0].shape;
  if (!permutation.empty()) {
    shape = detail::with_rank(shape, static_cast<int>(permutation.size()));
    if (permutation.size() != static_cast<std::size_t>(shape.rank()))
      return detail::invalid("a permutation of ", permutation.size(), " axes does not fit ", shape);
    INLAY_TRY(detail::check_axes(permutation, shape.rank()));
  }
  detail::describe(outputs, 0, inputs[0].type, detail::permuted(shape, permutation));
  return {};
}

INLAY_INLINE Layout Transpose::view(OpInputs /*inputs*/, const Layout& source, const Shape& output) const {
  return {output, detail::permuted(source.strides, permutation), source.offset};
}

INLAY_INLINE Status Slice::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  Shape shape = inputs[0].shape;
  INLAY_ASSIGN(const auto sliced, detail::sliced_axes(inputs, detail::with_rank(shape, max_rank)));
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = sliced[axis].size;
  detail::describe(outputs, 0, inputs[0].type, shape);
  return {};
}

INLAY_INLINE Layout Slice::view(OpInputs inputs, const Layout& source, const Shape& output) const {
  Layout layout{output, source.strides, source.offset};
  const auto sliced = detail::sliced_axes(inputs, source.shape);
  if (!sliced.ok()) return layout;
  for (int axis = 0; axis < output.rank(); ++axis) {
    if (output[axis] > 0) layout.offset += (*sliced)[axis].start * source.strides[axis];
    if (output[axis] > 1) layout.strides[axis] *= (*sliced)[axis].step;
  }
  return layout;
}

INLAY_INLINE Status Expand::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const auto entries, detail::check_list("the new shape", inputs[1]));
  detail::describe(outputs, 0, inputs[0].type, Shape::unknown_rank());
  if (!entries) return {};
  Shape target;
  for (const SymbolicElement& entry : *entries) {
    if (entry.known && entry.value < 0)
      return detail::invalid("the new shape has the dimension ", entry.value);
    target.push_back(entry.value);
  }
  if (target.too_long()) return fail(ErrorCode::unsupported, "a tensor has at most ", max_rank, " axes");
  INLAY_ASSIGN(outputs[0].shape, detail::broadcast_shapes(inputs[0].shape, target));
  return {};
}

INLAY_INLINE Layout Expand::view(OpInputs /*inputs*/, const Layout& source, const Shape& output) const {
  Layout layout{output, Shape::filled(output.rank(), 0), source.offset};
  const int added = output.rank() - source.shape.rank();
  for (int axis = 0; axis < source.shape.rank(); ++axis) {
    if (source.shape[axis] != 1) layout.strides[added + axis] = source.strides[axis];
  }
  return layout;
}

}  // namespace inlay::op

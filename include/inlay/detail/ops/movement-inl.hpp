#pragma once

#include <algorithm>
#include <cstring>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/movement.hpp>

namespace inlay::detail {

/// Makes a negative index count from the front.
inline Status check_index(std::int64_t& index, std::int64_t size) {
  if (index < -size || index >= size) return index_out_of_range(index, size);
  if (index < 0) index += size;
  return {};
}

/// For GatherElements and ScatterElements.
inline Status check_element_indices(const Shape& x, const TensorInfo& indices, std::int64_t listed_axis) {
  INLAY_TRY(check_integer("the indices", indices));
  if (!x.has_rank()) return {};
  INLAY_ASSIGN(const int axis, check_axis(listed_axis, x.rank()));
  INLAY_TRY(check_rank("the tensor of indices", indices.shape, x.rank(), x.rank()));
  for (int other = 0; other < indices.shape.rank(); ++other) {
    if (other != axis && is_number(x[other]) && indices.shape[other] > x[other])
      return invalid("indices of the shape ", indices.shape, " reach outside ", x, " along axis ", other);
  }
  return {};
}

/// Where in x the element lies that each index stands for.
inline Result<AnyTensor> element_offsets(const Shape& x, const TensorInfo& indices,
                                         std::int64_t listed_axis) {
  const int axis = axis_from_front(listed_axis, x.rank());
  INLAY_ASSIGN(AnyTensor offsets, numbers_of(indices, DataType::i64));
  Shape strides = dense_strides(x);
  const std::int64_t axis_stride = std::exchange(strides[axis], 0);
  std::int64_t* offset = offsets.as<std::int64_t>().data();
  for (RunWalk walk(indices.shape, {strides}); !walk.done(); walk.advance()) {
    for (std::int64_t i = 0; i < walk.length; ++i, ++offset) {
      INLAY_TRY(check_index(*offset, x[axis]));
      *offset = *offset * axis_stride + walk.first[0] + i * walk.step[0];
    }
  }
  return offsets;
}

/// For GatherND and ScatterND: the shape of the slices that the indices pick, taken together.
inline Result<Shape> picked_shape(const Shape& x, const TensorInfo& indices, std::int64_t batch_dims) {
  INLAY_TRY(check_integer("the indices", indices));
  if (batch_dims < 0 || batch_dims >= max_rank) return invalid("batch_dims cannot be ", batch_dims);
  const auto batches = static_cast<int>(batch_dims);
  INLAY_TRY(check_rank("the tensor of indices", indices.shape, batches + 1, max_rank));
  INLAY_TRY(check_rank("the data", x, batches, max_rank));
  if (!x.has_rank() || !indices.shape.has_rank() || !is_number(indices.shape.back()))
    return Shape::unknown_rank();
  if (indices.shape.back() > x.rank() - batches)
    return invalid("indices of ", indices.shape.back(), " coordinates do not fit ", x);
  INLAY_TRY(
      check_shape("the batch of indices", sub_shape(indices.shape, 0, batches), sub_shape(x, 0, batches)));
  return joined(sub_shape(indices.shape, 0, indices.shape.rank() - 1),
                sub_shape(x, batches + static_cast<int>(indices.shape.back()), x.rank()));
}

/// Which slice of x each list of coordinates picks, counted row-major.
inline Result<AnyTensor> picked_slices(const Shape& x, const TensorInfo& indices, int batch_dims) {
  const Shape lists = sub_shape(indices.shape, 0, indices.shape.rank() - 1);
  const std::int64_t per_batch = lists.count(batch_dims, lists.rank());
  INLAY_ASSIGN(AnyTensor coordinates, numbers_of(indices, DataType::i64));
  INLAY_ASSIGN(AnyTensor slices, AnyTensor::create(DataType::i64, lists));
  std::int64_t* coordinate = coordinates.as<std::int64_t>().data();
  std::int64_t list = 0;
  for (std::int64_t& slice : slices.as<std::int64_t>()) {
    slice = list++ / per_batch;
    for (int axis = batch_dims; axis < batch_dims + indices.shape.back(); ++axis, ++coordinate) {
      INLAY_TRY(check_index(*coordinate, x[axis]));
      slice = slice * x[axis] + *coordinate;
    }
  }
  return slices;
}

inline std::span<const std::int64_t> integers_in(const AnyTensor& tensor) {
  return {tensor.as<std::int64_t>().data(), tensor.as<std::int64_t>().size()};
}

inline Status check_scatter(OpInputs inputs, op::ScatterFunction function, const Shape& updates) {
  INLAY_TRY(check_choice("scatter function", function, op::ScatterFunction::max));
  INLAY_TRY(check_same_type("the updates", inputs[2], inputs[0].type));
  return check_shape("the updates", inputs[2].shape, updates);
}

/// Copies x to y, then applies the updates to the listed slices of `length` elements.
inline void scatter(OpInputs inputs, op::ScatterFunction function, std::span<const std::int64_t> slices,
                    std::int64_t length, const AnyMutableView& y) {
  convert(inputs[0].view(), y);
  const AnyView updates = inputs[2].view();
  std::int64_t next = 0;
  if (function == op::ScatterFunction::replace) {
    const std::size_t bytes = static_cast<std::size_t>(length) * size_of(y.type);
    for (const std::int64_t slice : slices)
      std::memcpy(static_cast<std::byte*>(y.data) + slice * bytes, inputs[2].as<std::byte>() + next++ * bytes,
                  bytes);
    return;
  }
  constexpr BinaryFunction functions[] = {BinaryFunction::add, BinaryFunction::mul, BinaryFunction::min,
                                          BinaryFunction::max};
  const Arithmetic combine{functions[static_cast<int>(function) - 1], y.type};
  const AnyView current = y;
  visit_wide(y.type, [&]<class Wide>(Wide) {
    for (const std::int64_t slice : slices) {
      for (std::int64_t place = slice * length; place < (slice + 1) * length; ++place) {
        Wide element = 0;
        Wide update = 0;
        load_run(current, place, 1, 1, &element);
        load_run(updates, next++, 1, 1, &update);
        element = combine(element, update);
        store_run(&element, 1, y, place);
      }
    }
  });
}

inline Result<std::int64_t> padded_dim(op::PadMode mode, std::int64_t dim, SymbolicElement before,
                                       SymbolicElement after) {
  if (!before.known || !after.known) return unknown_dim;
  for (const std::int64_t pad : {before.value, after.value}) {
    if (pad < -oversized || pad > oversized) return invalid("a padding of ", pad, " is too large");
  }
  if (!is_number(dim)) return before.value + after.value == 0 ? dim : unknown_dim;
  const std::int64_t size = dim + before.value + after.value;
  const std::int64_t kept =
      dim + std::min<std::int64_t>(before.value, 0) + std::min<std::int64_t>(after.value, 0);
  if (size < 0)
    return invalid("pads of ", before.value, " and ", after.value, " crop more than a size of ", dim);
  if (size > 0 && kept <= 0 && mode != op::PadMode::constant)
    return invalid("an empty axis can only be padded with a constant");
  return size;
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status Concat::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& first = inputs[0];
  Shape shape = Shape::unknown_rank();
  for (int input = 0; input < inputs.size(); ++input) {
    if (!inputs.has(input)) return detail::invalid("input ", input, " is missing");
    const TensorInfo& part = inputs[input];
    INLAY_TRY(detail::check_same_type("every input", part, first.type));
    if (part.quantization != first.quantization &&
        (!part.quantization || !first.quantization || *part.quantization != *first.quantization))
      return detail::invalid("input ", input, " is not quantised like the first");
    if (!shape.has_rank()) shape = part.shape;
  }
  if (shape.has_rank()) {
    INLAY_ASSIGN(const int along, detail::check_axis(axis, shape.rank()));
    std::int64_t total = 0;
    shape[along] = unknown_dim;
    for (int input = 0; input < inputs.size(); ++input) {
      const Shape part = detail::with_rank(inputs[input].shape, shape.rank());
      INLAY_TRY(detail::check_shape("every input", part, shape));
      for (int other = 0; other < shape.rank(); ++other) {
        if (other != along) shape[other] = detail::better_known(shape[other], part[other]);
      }
      if (is_number(total) && is_number(part[along])) {
        total = std::min(total + part[along], detail::oversized);
      } else if (part[along] != 0) {
        total = total == 0 ? part[along] : unknown_dim;
      }
    }
    shape[along] = total;
  }
  detail::describe(outputs, 0, first.type, shape);
  return {};
}

INLAY_INLINE Status Concat::run(OpInputs inputs, const OpOutputs& outputs) const {
  const AnyMutableView& y = outputs[0];
  const int along = detail::axis_from_front(axis, y.shape.rank());
  const detail::AxisSplit split(y.shape, along);
  const std::size_t slice_bytes = static_cast<std::size_t>(split.inner) * size_of(y.type);
  auto* out = static_cast<std::byte*>(y.data);
  for (std::int64_t outer = 0; outer < split.outer; ++outer) {
    for (int input = 0; input < inputs.size(); ++input) {
      const std::size_t bytes = inputs[input].shape[along] * slice_bytes;
      if (bytes != 0) std::memcpy(out, inputs[input].as<std::byte>() + outer * bytes, bytes);
      out += bytes;
    }
  }
  return {};
}

INLAY_INLINE std::vector<std::int64_t> Pad::sources(std::int64_t size, std::int64_t before,
                                                    std::int64_t after) const {
  std::vector<std::int64_t> indices(static_cast<std::size_t>(size + before + after));
  // Cropping comes first, so the modes repeat only what is kept.
  const std::int64_t first = std::max<std::int64_t>(-before, 0);
  const std::int64_t kept = size - first + std::min<std::int64_t>(after, 0);
  const auto cycled = [](std::int64_t index, std::int64_t period) {
    return (index % period + period) % period;
  };
  const auto source_of = [&](std::int64_t index) -> std::int64_t {
    if (index >= 0 && index < kept) return first + index;
    switch (mode) {
      case PadMode::constant: return -1;
      case PadMode::edge: return index < 0 ? first : first + kept - 1;
      case PadMode::reflect:
        index = kept == 1 ? 0 : cycled(index, 2 * kept - 2);
        return first + std::min(index, 2 * kept - 2 - index);
      case PadMode::symmetric:
        index = cycled(index, 2 * kept);
        return first + std::min(index, 2 * kept - 1 - index);
      case PadMode::wrap: break;
    }
    return first + cycled(index, kept);
  };
  std::int64_t index = -before - first;
  for (std::int64_t& source : indices) source = source_of(index++);
  return indices;
}

INLAY_INLINE Status Pad::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_choice("padding mode", mode, PadMode::wrap));
  if (inputs.has(2)) {
    INLAY_TRY(detail::check_same_type("the padding value", inputs[2], inputs[0].type));
    INLAY_TRY(detail::check_one_element("the padding value", inputs[2]));
  }
  INLAY_ASSIGN(const auto pads, detail::check_list("pads", inputs[1]));
  Shape shape = inputs[0].shape;
  if (pads) {
    shape = detail::with_rank(shape, static_cast<int>(pads->size() / 2));
    if (pads->size() != 2 * static_cast<std::size_t>(shape.rank()))
      return detail::invalid("pads has ", pads->size(), " entries, but needs two for each axis of ", shape);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      INLAY_ASSIGN(shape[axis],
                   detail::padded_dim(mode, shape[axis], (*pads)[axis], (*pads)[shape.rank() + axis]));
    }
  } else {
    std::fill(shape.begin(), shape.end(), unknown_dim);
  }
  detail::describe(outputs, 0, inputs[0].type, shape);
  return {};
}

INLAY_INLINE Status Pad::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  INLAY_ASSIGN(AnyTensor fill, detail::zeros(x.type, {}));
  if (inputs.has(2)) {
    detail::convert(inputs[2].view(), fill);
  } else if (x.is_quantized()) {
    detail::convert({DataType::i32, {}, x.quantization->zero_points.data()}, fill);
  }
  INLAY_ASSIGN(const AnyTensor pads, detail::numbers_of(inputs[1], DataType::i64));
  AnyView padded = x.view();
  AnyTensor held;
  for (int axis = 0; axis < x.shape.rank(); ++axis) {
    const std::int64_t before = detail::integers_in(pads)[axis];
    const std::int64_t after = detail::integers_in(pads)[x.shape.rank() + axis];
    if (before == 0 && after == 0) continue;
    Shape shape = padded.shape;
    shape[axis] = outputs[0].shape[axis];
    INLAY_ASSIGN(AnyTensor next, AnyTensor::create(x.type, shape));
    detail::take_slices(padded, axis, sources(x.shape[axis], before, after), fill.data(), next.data());
    held = std::move(next);
    padded = std::as_const(held);
  }
  detail::convert(padded, outputs[0]);
  return {};
}

INLAY_INLINE Status Gather::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const Shape& x = inputs[0].shape;
  INLAY_TRY(detail::check_integer("the indices", inputs[1]));
  detail::describe(outputs, 0, inputs[0].type, Shape::unknown_rank());
  if (!x.has_rank()) return {};
  INLAY_ASSIGN(const int along, detail::check_axis(axis, x.rank()));
  outputs[0].shape = detail::joined(detail::joined(detail::sub_shape(x, 0, along), inputs[1].shape),
                                    detail::sub_shape(x, along + 1, x.rank()));
  return {};
}

INLAY_INLINE Status Gather::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  const int along = detail::axis_from_front(axis, x.shape.rank());
  INLAY_ASSIGN(AnyTensor indices, detail::numbers_of(inputs[1], DataType::i64));
  for (std::int64_t& index : indices.as<std::int64_t>())
    INLAY_TRY(detail::check_index(index, x.shape[along]));
  detail::take_slices(x.view(), along, detail::integers_in(indices), nullptr, outputs[0].data);
  return {};
}

INLAY_INLINE Status GatherElements::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_element_indices(inputs[0].shape, inputs[1], axis));
  detail::describe(outputs, 0, inputs[0].type, inputs[1].shape);
  return {};
}

INLAY_INLINE Status GatherElements::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  INLAY_ASSIGN(const AnyTensor offsets, detail::element_offsets(x.shape, inputs[1], axis));
  detail::take_slices({x.type, {x.shape.count()}, x.data.get()}, 0, detail::integers_in(offsets), nullptr,
                      outputs[0].data);
  return {};
}

INLAY_INLINE Status GatherND::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const Shape shape, detail::picked_shape(inputs[0].shape, inputs[1], batch_dims));
  detail::describe(outputs, 0, inputs[0].type, shape);
  return {};
}

INLAY_INLINE Status GatherND::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  INLAY_ASSIGN(const AnyTensor slices,
               detail::picked_slices(x.shape, inputs[1], static_cast<int>(batch_dims)));
  const auto indexed = static_cast<int>(batch_dims + inputs[1].shape.back());
  const Shape rows{x.shape.count(0, indexed), x.shape.count(indexed, x.shape.rank())};
  detail::take_slices({x.type, rows, x.data.get()}, 0, detail::integers_in(slices), nullptr, outputs[0].data);
  return {};
}

INLAY_INLINE Status ScatterElements::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_element_indices(inputs[0].shape, inputs[1], axis));
  detail::describe(outputs, 0, inputs[0].type, inputs[0].shape);
  return detail::check_scatter(inputs, function, inputs[1].shape);
}

INLAY_INLINE Status ScatterElements::run(OpInputs inputs, const OpOutputs& outputs) const {
  INLAY_ASSIGN(const AnyTensor offsets, detail::element_offsets(inputs[0].shape, inputs[1], axis));
  detail::scatter(inputs, function, detail::integers_in(offsets), 1, outputs[0]);
  return {};
}

INLAY_INLINE Status ScatterND::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const Shape updates, detail::picked_shape(inputs[0].shape, inputs[1], 0));
  detail::describe(outputs, 0, inputs[0].type, inputs[0].shape);
  return detail::check_scatter(inputs, function, updates);
}

INLAY_INLINE Status ScatterND::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& x = inputs[0].shape;
  INLAY_ASSIGN(const AnyTensor slices, detail::picked_slices(x, inputs[1], 0));
  const std::int64_t length = x.count(static_cast<int>(inputs[1].shape.back()), x.rank());
  detail::scatter(inputs, function, detail::integers_in(slices), length, outputs[0]);
  return {};
}

}  // namespace inlay::op

#pragma once

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

// Where the scales of a tensor that is quantised per axis go when an operator moves its elements.

namespace inlay::detail {

/// The dimensions of the array of scales, at the tensor's own rank.
inline Shape scales_shape(const Quantization& quantization, const Shape& tensor) {
  Shape shape = quantization.block > 0 ? tensor : Shape::filled(tensor.rank(), 1);
  const std::int64_t size = tensor[quantization.axis];
  shape[quantization.axis] = quantization.block > 0 && size > 0 ? (size - 1) / quantization.block + 1 : size;
  return shape;
}

/// Keeps the scales and zero points that `layout` describes.
inline void select_scales(Quantization& quantization, const Layout& layout) {
  const Quantization before = quantization;
  quantization.scales.resize(static_cast<std::size_t>(layout.shape.count()));
  quantization.zero_points.resize(quantization.scales.size());
  copy_strided(before.scales.data(), layout, sizeof(float), quantization.scales.data());
  copy_strided(before.zero_points.data(), layout, sizeof(std::int32_t), quantization.zero_points.data());
}

// Each of the following updates `quantization` for the output, or returns false if none can describe it.

inline bool reshape_scales(Quantization& quantization, const Shape& from, const Shape& to) {
  const auto product = [](const Shape& shape, int first, int last) {
    std::int64_t count = 1;
    for (int axis = first; axis < last; ++axis) count = multiply_dims(count, shape[axis]);
    return count;
  };
  const std::int64_t outer = product(from, 0, quantization.axis);
  const std::int64_t inner = product(from, quantization.axis + 1, from.rank());
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (to[axis] == from[quantization.axis] &&
        ((outer != unknown_dim && product(to, 0, axis) == outer) ||
         (inner != unknown_dim && product(to, axis + 1, to.rank()) == inner))) {
      quantization.axis = axis;
      return true;
    }
  }
  return false;
}

inline bool transpose_scales(Quantization& quantization, const Op& op, OpInputs inputs) {
  const Layout scales = Layout::dense(scales_shape(quantization, inputs[0].shape));
  const auto transposed = [&](const Shape& list) { return op.view(inputs, {list, list}, list).strides; };
  Shape marks = Shape::filled(scales.shape.rank(), 0);
  marks[quantization.axis] = 1;
  marks = transposed(marks);
  quantization.axis = static_cast<int>(std::find(marks.begin(), marks.end(), 1) - marks.begin());
  if (quantization.block > 0)
    select_scales(quantization, {transposed(scales.shape), transposed(scales.strides)});
  return true;
}

inline bool slice_scales(Quantization& quantization, const Op& op, OpInputs inputs, const Shape& output) {
  const int axis = quantization.axis;
  if (quantization.block > 0 || output[axis] <= 0) return false;
  for (int input = 1; input < inputs.size(); ++input) {
    if (inputs.has(input) && !inputs[input].is_constant()) return false;
  }
  Layout scales{inputs[0].shape, Shape::filled(output.rank(), 0)};
  scales.strides[axis] = 1;
  scales = op.view(inputs, scales, output);
  select_scales(quantization, {{output[axis]}, {scales.strides[axis]}, scales.offset});
  return true;
}

inline bool gather_scales(Quantization& quantization, const op::Gather& gather, OpInputs inputs) {
  const int along = axis_from_front(gather.axis, inputs[0].shape.rank());
  const TensorInfo& indices = inputs[1];
  if (quantization.block > 0 || !indices.shape.has_rank()) return false;
  if (along < quantization.axis)
    quantization.axis += indices.shape.rank() - 1;
  else if (along == quantization.axis) {
    if (!indices.is_constant() || indices.shape.rank() > 1 || indices.shape.count() == 0) return false;
    Quantization gathered{.axis = along};
    const std::int64_t size = std::ssize(quantization.scales);
    for (std::int64_t i = 0; i < indices.shape.count(); ++i) {
      const std::int64_t index = element_as_integer(indices.type, indices.data.get(), i);
      if (index < -size || index >= size) return false;
      gathered.scales.push_back(quantization.scales[(index + size) % size]);
      gathered.zero_points.push_back(quantization.zero_points[(index + size) % size]);
    }
    quantization = std::move(gathered);
  }
  return true;
}

inline bool move_scales(Quantization& quantization, const Op& op, OpInputs inputs, const Shape& output) {
  const Shape& shape = inputs[0].shape;
  if (!shape.has_rank() || !output.has_rank()) return false;
  if (op.kind() == OpKind::reshape) return reshape_scales(quantization, shape, output);
  if (op.is<op::Transpose>()) return transpose_scales(quantization, op, inputs);
  if (op.is<op::Slice>()) return slice_scales(quantization, op, inputs, output);
  if (const auto* gather = op.as<op::Gather>()) return gather_scales(quantization, *gather, inputs);
  if (quantization.block > 0) return false;
  if (const auto* concat = op.as<op::Concat>())
    return axis_from_front(concat->axis, shape.rank()) != quantization.axis;
  quantization.axis += output.rank() - shape.rank();
  return op.is<op::Expand>();
}

/// Quantises the output of a `moved` operator like its first input.
inline Status follow_quantization(const Op& op, OpInputs inputs, TensorInfo& output) {
  output.quantization = inputs[0].quantization;
  if (!output.is_quantized() || output.quantization->per_tensor()) return {};
  Quantization moved = *output.quantization;
  if (!move_scales(moved, op, inputs, output.shape)) {
    return fail(ErrorCode::unsupported, op.label(),
                " cannot keep the scales of a tensor that is quantised along axis ",
                output.quantization->axis);
  }
  if (moved.per_tensor()) moved.axis = 0;
  output.quantization = std::make_shared<const Quantization>(std::move(moved));
  return {};
}

}  // namespace inlay::detail

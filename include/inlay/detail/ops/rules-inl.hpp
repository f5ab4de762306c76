#pragma once

#include <algorithm>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

INLAY_INLINE void describe(std::span<TensorInfo> outputs, std::size_t index, DataType type,
                           const Shape& shape) {
  if (index >= outputs.size()) return;
  outputs[index].type = type;
  outputs[index].shape = shape;
}

INLAY_INLINE Status check_float(const char* what, const TensorInfo& tensor) {
  if (is_float(tensor.real_type())) return {};
  return invalid(what, " must be floating point or quantised, not plain ", tensor.type);
}

INLAY_INLINE Status check_integer(const char* what, const TensorInfo& tensor) {
  if (is_integer(tensor.real_type())) return {};
  return invalid(what, " must be of an integer type, not ", tensor.real_type());
}

INLAY_INLINE Status check_numeric(const char* what, const TensorInfo& tensor) {
  if (tensor.type != DataType::boolean) return {};
  return invalid(what, " must be numeric, not bool");
}

INLAY_INLINE Status check_same_type(const char* what, const TensorInfo& tensor, DataType type) {
  if (tensor.type == type) return {};
  return invalid(what, " must be ", type, ", not ", tensor.type);
}

INLAY_INLINE Status check_rank(const char* what, const Shape& shape, int least, int most) {
  if (!shape.has_rank() || (shape.rank() >= least && shape.rank() <= most)) return {};
  const std::string ranks = least == most ? text(least) : text(least, " to ", most);
  return invalid(what, " must have rank ", ranks, ", but its shape is ", shape);
}

INLAY_INLINE Status check_shape(const char* what, const Shape& shape, const Shape& expected) {
  if (!shape.has_rank() || !expected.has_rank()) return {};
  if (std::equal(shape.begin(), shape.end(), expected.begin(), expected.end(), may_equal)) return {};
  return invalid(what, " must have the shape ", expected, ", not ", shape);
}

INLAY_INLINE Status check_one_element(const char* what, const TensorInfo& tensor) {
  for (const std::int64_t dim : tensor.shape) {
    if (!may_equal(dim, 1)) return invalid(what, " must be one element, but its shape is ", tensor.shape);
  }
  return {};
}

INLAY_INLINE Status check_fused(const Activation& activation) {
  if (activation.is_fusable()) return {};
  return invalid(activation.label(), " cannot be another operator's activation");
}

INLAY_INLINE Result<int> check_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return invalid("a tensor of rank ", rank, " has no axis ", axis);
  return axis_from_front(axis, rank);
}

INLAY_INLINE Result<std::uint32_t> check_axes(std::span<const std::int64_t> axes, int rank) {
  std::uint32_t mask = 0;
  for (const std::int64_t listed : axes) {
    INLAY_ASSIGN(const int axis, check_axis(listed, rank));
    if ((mask >> axis & 1U) != 0) return invalid("axis ", axis, " is listed twice");
    mask |= 1U << axis;
  }
  return mask;
}

INLAY_INLINE Shape with_rank(const Shape& shape, int rank) {
  return shape.has_rank() ? shape : Shape::filled(rank, unknown_dim);
}

INLAY_INLINE Shape sub_shape(const Shape& shape, int first, int last) {
  return Shape(std::span(shape.begin() + first, shape.begin() + std::max(first, last)));
}

INLAY_INLINE Shape joined(Shape front, const Shape& back) {
  if (!front.has_rank() || !back.has_rank()) return Shape::unknown_rank();
  for (const std::int64_t dim : back) front.push_back(dim);
  return front;
}

INLAY_INLINE Result<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown_rank();
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    std::int64_t& dim = result[result.rank() - shorter.rank() + axis];
    const std::int64_t other = shorter[axis];
    if (other == 1 || other == dim) continue;
    if (dim != 1 && !may_equal(dim, other)) return invalid("the shapes ", a, " and ", b, " do not broadcast");
    if (dim == 1 || is_number(other)) {
      dim = other;
    } else if (!is_number(dim)) {
      dim = unknown_dim;  // Either of the two may turn out to be 1.
    }
  }
  return result;
}

INLAY_INLINE std::optional<std::vector<SymbolicElement>> elements_of(const TensorInfo& tensor) {
  if (!tensor.shape.is_static() || tensor.shape.count() > max_followed_elements) return std::nullopt;
  std::vector<SymbolicElement> elements(static_cast<std::size_t>(tensor.shape.count()));
  if (tensor.is_constant()) {
    std::int64_t index = 0;
    for (SymbolicElement& element : elements)
      element = {true, element_as_integer(tensor.type, tensor.data.get(), index++)};
  } else if (tensor.elements && tensor.elements->size() == elements.size()) {
    elements = *tensor.elements;
  }
  return elements;
}

INLAY_INLINE Result<std::optional<std::vector<SymbolicElement>>> check_list(const char* what,
                                                                            const TensorInfo& tensor) {
  INLAY_TRY(check_integer(what, tensor));
  INLAY_TRY(check_rank(what, tensor.shape, 0, 1));
  if (tensor.shape.is_static() && tensor.shape.count() > max_followed_elements)
    return invalid(what, " has ", tensor.shape.count(), " entries, but a tensor has at most ", max_rank,
                   " axes");
  return elements_of(tensor);
}

INLAY_INLINE Status set_elements(TensorInfo& tensor, std::vector<SymbolicElement> elements) {
  if (!std::all_of(elements.begin(), elements.end(),
                   [](const SymbolicElement& element) { return element.known; })) {
    tensor.elements = std::make_shared<const std::vector<SymbolicElement>>(std::move(elements));
    return {};
  }
  INLAY_ASSIGN(AnyTensor constant, AnyTensor::create(tensor.type, tensor.shape));
  std::int64_t index = 0;
  for (const SymbolicElement& element : elements) store_run(&element.value, 1, constant, index++);
  tensor.data = constant.storage();
  return {};
}

}  // namespace inlay::detail

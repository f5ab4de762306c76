#pragma once

#include <optional>
#include <vector>

#include <inlay/detail/graph/op.hpp>
#include <inlay/ops/functions.hpp>

// What shape rules share. A check passes whenever what is still unknown could turn out right.

namespace inlay::detail {

/// The longest integer tensor whose elements are followed through a graph.
inline constexpr std::int64_t max_followed_elements = 64;

/// Larger than any dimension that a tensor can have, and small enough that sums of a few cannot overflow.
inline constexpr std::int64_t oversized = std::int64_t{1} << 60;

template <class... Pieces>
Status invalid(const Pieces&... pieces) {
  return fail(ErrorCode::invalid_model, pieces...);
}

inline Status index_out_of_range(std::int64_t index, std::int64_t size) {
  return fail(ErrorCode::invalid_argument, "the index ", index, " is out of range for an axis of size ",
              size);
}

/// Refuses a number that is none of an enumeration's, as a damaged file may hold.
template <class Enum>
Status check_choice(const char* what, Enum value, Enum last) {
  if (value <= last) return {};
  return invalid("there is no ", what, " numbered ", static_cast<int>(value));
}

/// Whether two dimensions may be the same size.
constexpr bool may_equal(std::int64_t a, std::int64_t b) { return a == b || !is_number(a) || !is_number(b); }

/// The more telling of two dimensions that are the same size.
constexpr std::int64_t better_known(std::int64_t a, std::int64_t b) {
  return is_number(b) || a == unknown_dim ? b : a;
}

/// The product of two dimensions, at most `oversized`.
constexpr std::int64_t multiply_dims(std::int64_t a, std::int64_t b) {
  if (a == 1 || b == 0) return b;
  if (b == 1 || a == 0) return a;
  if (!is_number(a) || !is_number(b)) return unknown_dim;
  return a > oversized / b ? oversized : a * b;
}

/// An axis that `check_axis` has accepted, counted from the front.
constexpr int axis_from_front(std::int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// Sets output `index`, if the node has that many.
void describe(std::span<TensorInfo> outputs, std::size_t index, DataType type, const Shape& shape);

Status check_float(const char* what, const TensorInfo& tensor);
Status check_integer(const char* what, const TensorInfo& tensor);
Status check_numeric(const char* what, const TensorInfo& tensor);
Status check_same_type(const char* what, const TensorInfo& tensor, DataType type);
Status check_rank(const char* what, const Shape& shape, int least, int most);
Status check_shape(const char* what, const Shape& shape, const Shape& expected);
Status check_one_element(const char* what, const TensorInfo& tensor);
/// For the activation that another operator carries.
Status check_fused(const Activation& activation);
Result<int> check_axis(std::int64_t axis, int rank);
/// Bit i is set for axis i. Refuses an axis that is listed twice.
Result<std::uint32_t> check_axes(std::span<const std::int64_t> axes, int rank);

/// `shape`, or `rank` unknown dimensions if it has no rank.
Shape with_rank(const Shape& shape, int rank);
Shape sub_shape(const Shape& shape, int first, int last);
Shape joined(Shape front, const Shape& back);
Result<Shape> broadcast_shapes(const Shape& a, const Shape& b);

/// What is known of each element of a small integer tensor; nothing if not even their count is.
std::optional<std::vector<SymbolicElement>> elements_of(const TensorInfo& tensor);
/// The same for an input that must be a list of sizes or axes.
Result<std::optional<std::vector<SymbolicElement>>> check_list(const char* what, const TensorInfo& tensor);
/// Records the elements of `tensor`, which becomes a constant if all are known.
Status set_elements(TensorInfo& tensor, std::vector<SymbolicElement> elements);

}  // namespace inlay::detail

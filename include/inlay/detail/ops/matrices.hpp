#pragma once

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>

// The matrix product of the plain kernels.

namespace inlay::detail {

/// `Number` is double, or uint64 for integers, which wrap.
template <class Number>
Number dot(const Number* a, const Number* b, std::int64_t count) {
  // Separate sums do not wait for each other.
  Number sums[4] = {};
  std::int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    sums[0] += a[i] * b[i];
    sums[1] += a[i + 1] * b[i + 1];
    sums[2] += a[i + 2] * b[i + 2];
    sums[3] += a[i + 3] * b[i + 3];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/// The shape of NumPy's matmul.
inline Result<Shape> product_shape(const Shape& a, const Shape& b, bool transpose_b) {
  INLAY_TRY(check_rank("the first operand", a, 1, max_rank));
  INLAY_TRY(check_rank("the second operand", b, 1, max_rank));
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown_rank();
  const int depth_axis = transpose_b || b.rank() == 1 ? b.rank() - 1 : b.rank() - 2;
  if (!may_equal(a.back(), b[depth_axis]))
    return invalid("the inner dimensions of ", a, " and ", b, transpose_b ? " transposed" : "", " differ");
  INLAY_ASSIGN(Shape shape, broadcast_shapes(sub_shape(a, 0, a.rank() - 2), sub_shape(b, 0, b.rank() - 2)));
  if (a.rank() > 1) shape.push_back(a[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b[b.rank() - (transpose_b ? 2 : 1)]);
  return shape;
}

/// Multiplies tensors of `Number` whose shapes `product_shape` has accepted.
template <class Number>
Result<AnyTensor> multiply_matrices(const AnyTensor& a, AnyTensor b, bool transpose_b) {
  INLAY_ASSIGN(const Shape shape, product_shape(a.shape(), b.shape(), transpose_b));
  const int a_rank = a.shape().rank();
  const int b_rank = b.shape().rank();
  if (!transpose_b && b_rank > 1) {
    Layout layout = Layout::dense(b.shape());
    std::swap(layout.shape[b_rank - 1], layout.shape[b_rank - 2]);
    std::swap(layout.strides[b_rank - 1], layout.strides[b_rank - 2]);
    INLAY_ASSIGN(AnyTensor transposed, AnyTensor::create(b.type(), layout.shape));
    copy_strided(b.data(), layout, sizeof(Number), transposed.data());
    b = std::move(transposed);
  }
  const std::int64_t rows = a_rank > 1 ? a.shape()[a_rank - 2] : 1;
  const std::int64_t columns = b_rank > 1 ? b.shape()[b_rank - 2] : 1;
  const std::int64_t depth = a.shape().back();
  const Shape a_batches = sub_shape(a.shape(), 0, a_rank - 2);
  const Shape b_batches = sub_shape(b.shape(), 0, b_rank - 2);
  const Shape batches = sub_shape(shape, 0, std::max(a_batches.rank(), b_batches.rank()));
  INLAY_ASSIGN(AnyTensor product, AnyTensor::create(a.type(), shape));

  // A few columns at a time stay in the cache while the rows go by.
  constexpr std::int64_t band = 32;
  RunWalk walk(batches, {broadcast_strides(a_batches, batches), broadcast_strides(b_batches, batches)}, 1);
  for (; !walk.done(); walk.advance()) {
    const Number* left = static_cast<const Number*>(a.data()) + walk.first[0] * rows * depth;
    const Number* right = static_cast<const Number*>(b.data()) + walk.first[1] * columns * depth;
    Number* out = static_cast<Number*>(product.data()) + walk.position * rows * columns;
    for (std::int64_t first = 0; first < columns; first += band) {
      for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = first; column < std::min(first + band, columns); ++column)
          out[row * columns + column] = dot(left + row * depth, right + column * depth, depth);
      }
    }
  }
  return product;
}

}  // namespace inlay::detail

#pragma once

#include <array>
#include <span>

#include <inlay/detail/graph/op.hpp>
#include <inlay/detail/tensor/saturate.hpp>
#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/ops/functions.hpp>

// What plain kernels share. They compute in two wide types, double for floats and int64 for the rest (uint64
// keeps its bits), so that no function is compiled for every element type.

namespace inlay::detail {

/// How many elements a kernel widens at a time.
inline constexpr std::int64_t run_length = 256;

/// Calls `visitor` with a zero of the wide type that holds `type`.
template <class Visitor>
decltype(auto) visit_wide(DataType type, const Visitor& visitor) {
  return is_float(type) ? visitor(double{}) : visitor(std::int64_t{});
}

/// Widens `count` elements that lie `step` apart. The second form is not for floats.
void load_run(const AnyView& source, std::int64_t first, std::int64_t step, std::int64_t count, double* run);
void load_run(const AnyView& source, std::int64_t first, std::int64_t step, std::int64_t count,
              std::int64_t* run);
/// Narrows `count` elements as Cast does.
void store_run(const double* run, std::int64_t count, const AnyMutableView& target, std::int64_t first);
void store_run(const std::int64_t* run, std::int64_t count, const AnyMutableView& target, std::int64_t first);
/// Copies every element, converting as Cast does.
void convert(const AnyView& source, const AnyMutableView& target);

/// A copy of the numbers that a constant stands for, as `type`, which is f32 or f64 if it is quantised.
Result<AnyTensor> numbers_of(const TensorInfo& constant, DataType type);
/// Stores f32 or f64 numbers in `target`, quantised if `quantization` is set. It overwrites `numbers`.
void store_numbers(AnyTensor& numbers, const AnyMutableView& target, const Quantization* quantization);
/// An int64 for each element, ordered as the elements are, with NaN above everything.
Result<AnyTensor> order_keys(const TensorInfo& constant);
/// A tensor whose bytes are all zero.
Result<AnyTensor> zeros(DataType type, const Shape& shape);

/// The plain definition of a binary function. Integers wrap, and a divisor of zero gives zero.
struct Arithmetic {
  BinaryFunction function;
  DataType type;  ///< Of the operands.

  double operator()(double a, double b) const;
  std::int64_t operator()(std::int64_t a, std::int64_t b) const;
};

/// The sizes before, of and after an axis.
struct AxisSplit {
  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;

  AxisSplit(const Shape& shape, int axis)
      : outer(shape.count(0, axis)), size(shape[axis]), inner(shape.count(axis + 1, shape.rank())) {}

  /// Lines run along the axis, and count row-major over the other axes.
  std::int64_t lines() const { return outer * inner; }
  std::int64_t line_start(std::int64_t line) const { return line / inner * size * inner + line % inner; }
};

/// The strides that read a dense tensor of `shape` as if it were broadcast to `target`.
Shape broadcast_strides(const Shape& shape, const Shape& target);

/// Walks a shape in row-major order, a run of evenly spaced elements at a time, through up to three tensors.
class RunWalk {
 public:
  RunWalk(const Shape& shape, std::initializer_list<Shape> strides, std::int64_t longest = run_length);

  bool done() const { return position == count_; }
  void advance();

  std::int64_t position = 0;  ///< How many elements came before this run.
  std::int64_t length = 0;
  std::array<std::int64_t, 3> first{};  ///< Where the run starts in each tensor.
  std::array<std::int64_t, 3> step{};

 private:
  struct Axis {
    std::int64_t size = 1;
    std::int64_t index = 0;
    std::array<std::int64_t, 3> strides{};
  };

  std::array<Axis, max_rank> axes_;  ///< Innermost first.
  std::int64_t count_;
  std::int64_t longest_;
};

/// Copies the slices along `axis` that `indices` lists; -1 stands for a slice of the element at `fill`.
void take_slices(const AnyView& source, int axis, std::span<const std::int64_t> indices, const void* fill,
                 void* target);

/// Copies the elements that `layout` describes, counted from `base`, to dense memory.
void copy_strided(const void* base, const Layout& layout, std::size_t element_size, void* dense);

}  // namespace inlay::detail

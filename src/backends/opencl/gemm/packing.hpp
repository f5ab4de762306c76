#pragma once

#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// Where the elements of a GEMM's right operand are; gemm_pack.cl explains it.
struct Packing {
  Count packed_columns, packed_depth, inner_batches;
  Count channels, taps_x;
  Count group_channels, group_columns;
  Count phases_x, phases_y;
  Count spacing_x, spacing_y;
  cl_int2 kernel_size = pair(1, 1), batch_strides{}, repeats{};
  cl_int columns = 0, depth = 0, batches = 1;
  cl_int group_stride = 0, column_stride = 0, tap_stride = 0, channel_stride = 0;
  cl_int count = 0;  ///< Stays the last field.

  /// Sets the sizes of the matrices, and of their packed form.
  Status set_sizes(Form form, std::int64_t matrices, std::int64_t matrix_depth, std::int64_t matrix_columns);
  /// The distance between packed matrices.
  std::int64_t matrix_stride() const { return packed_columns * packed_depth; }
};

/// The packing of one dense [depth, columns] matrix after another, or [columns, depth] if `transposed`.
Result<Packing> dense_packing(Form form, std::int64_t matrices, std::int64_t depth, std::int64_t columns,
                              bool transposed);

/// The product of `rows` dense rows with one matrix that is packed so.
Problem dense_problem(std::int64_t rows, const Packing& packing);

/// A name that tells it from every other way to pack the same weights.
std::string layout_of(Form form, const Packing& packing);

/// Adds the launch that packs `from` into `to`.
Status add_packing(LaunchStep& step, Form form, const Packing& packing, const Operand& from, Slot to);

/// Adds launches that turn weights into what is packed in their place.
struct WeightTransform {
  std::string name;  ///< Equal for transforms that do the same.
  std::function<Result<Operand>(LaunchStep& step, const Operand& weights)> apply;
};

/// Packs weights on the device, once for all the nodes that pack them alike.
Result<Memory> pack_constant(Lowering& lowering, ValueId weights, Form form, const Packing& packing,
                             const WeightTransform& transform);

}  // namespace inlay::detail::opencl

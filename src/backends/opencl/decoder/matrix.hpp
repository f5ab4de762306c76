#pragma once

#include <inlay/ops/blocks.hpp>

#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

// The host's side of matrix.cl: weights that keep their width on the device, and are held once for all the
// products and gathers that read them.

namespace inlay::detail::opencl {

/// The kernels' argument.
struct MatrixSizes {
  Count block;
  cl_int depth = 0, row_chunks = 0, blocks = 0, zero_point_bytes = 0;
};

struct MatrixFormat {
  /// As DECODE_* in matrix.cl.
  enum class Decoding : std::uint8_t { centred, packed_zero, float_zero, level };

  std::int64_t depth = 0;
  std::int64_t bits = 32;
  DataType type = DataType::f32;  ///< Of the weights, or of their scales if they are codes.
  std::int64_t block = 0;         ///< Zero for floats.
  Decoding decoding = Decoding::centred;
  bool tensor_layout = false;  ///< It is also the right operand of a GEMM of the form `tensor_f16`.
  std::int64_t term_rows = 1;  ///< How many rows have their scales, and their zero points, interleaved.

  static MatrixFormat of_floats(DataType type, std::int64_t depth);
  static MatrixFormat of_codes(const DeviceProfile& device, const op::BlockMatrix& matrix);

  /// The weights in 16 bytes.
  std::int64_t chunk() const { return 128 / bits; }
  MatrixSizes sizes() const;
  /// In bytes: the distance between rows, where the scales and the zero points or levels start, and the size.
  struct Places {
    std::int64_t pitch = 0, scales = 0, decoding = 0, end = 0;
  };
  Places places(std::int64_t rows) const;
  /// Where a row's scale, zero point or byte of zero points is among all of them.
  std::int64_t term_place(std::int64_t row, std::int64_t index, std::int64_t per_row) const {
    return (row / term_rows * per_row + index) * term_rows + row % term_rows;
  }
  /// Adds matrix.cl and its definitions.
  Source& describe(Source& source) const;
  friend bool operator==(const MatrixFormat&, const MatrixFormat&) = default;
};

struct DeviceMatrix {
  MatrixFormat format;
  std::int64_t rows = 0;
  Memory memory;

  Slot slot() const { return Slot::fixed(memory.buffer); }
};

/// The matrix of a BlockMatMul or a BlockGather.
op::BlockMatrix block_matrix(const Graph& graph, const Node& node, const op::BlockFormat& format);
/// Refuses a matrix that is no constant, or is too large.
Status check_block_matrix(const op::BlockMatrix& matrix);

/// Whether a MatMul reads its weights as a DeviceMatrix: where they are narrow, or the graph is a decoder,
/// whose products have one row at most runs.
bool keeps_weights_as_rows(const Lowering& lowering, const Node& matmul);
/// The type that such weights have on the device.
DataType row_type(const Lowering& lowering, ValueId weights);

/// Puts a constant on the device in `format`. Its last two axes are [rows, depth], or [depth, rows] if
/// `from_columns`, and any others count rows.
Result<DeviceMatrix> place_floats(Lowering& lowering, ValueId weights, const MatrixFormat& format,
                                  bool from_columns);
Result<DeviceMatrix> place_codes(Lowering& lowering, const op::BlockMatrix& matrix);

}  // namespace inlay::detail::opencl

#pragma once

#include "src/backends/opencl/decoder/matrix.hpp"
#include "src/backends/opencl/gemm/prepared.hpp"

namespace inlay::detail::opencl {

/// Multiplies many rows by a DeviceMatrix. Unless a GEMM can read the matrix as it lies, a stripe of it at a
/// time is first expanded into scratch memory.
class MatrixGemm {
 public:
  MatrixGemm(const Setup& setup, DeviceMatrix matrix, Form form, bool rows_vary);

  const Setup& setup() const { return prepared_.setup(); }
  const DeviceMatrix& matrix() const { return matrix_; }
  /// What `add` needs as its `stripe`.
  std::size_t stripe_bytes() const;
  /// `gemm` has its operands but `b`, and its activation. They are dense.
  Status add(LaunchStep& step, Gemm gemm, Slot stripe);
  /// Whether it can share a launch with others that can.
  bool can_join() const;
  /// For another's GEMM, whose caller adds the bias and y.
  Result<Sibling> as_sibling(LaunchStep& step) const;

 private:
  DeviceMatrix matrix_;
  std::int64_t stripe_columns_;
  PreparedGemm prepared_;
};

}  // namespace inlay::detail::opencl

#pragma once

#include <vector>

#include "src/backends/opencl/decoder/matrix.hpp"

namespace inlay::detail::opencl {

/// A made-up matrix for a trial, with the weights that it stands for.
struct SampleMatrix {
  /// Of any format but the tensor layout. No weight is much beyond 1.
  static Result<SampleMatrix> like(Context& context, const MatrixFormat& format, std::int64_t rows);

  DeviceMatrix matrix;
  std::vector<float> weights;  ///< [rows, depth]
};

}  // namespace inlay::detail::opencl

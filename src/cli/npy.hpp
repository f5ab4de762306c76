#pragma once

#include <string>

#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/result.hpp>

namespace inlay::cli {

/// Reads a NumPy array of any format version, byte order or memory order into a dense row-major tensor.
/// bfloat16 is two opaque bytes ("V2"), as ml_dtypes saves it.
Result<AnyTensor> read_npy(const std::string& path);

}  // namespace inlay::cli

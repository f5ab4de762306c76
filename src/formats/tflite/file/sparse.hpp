#pragma once

#include <inlay/detail/tensor/view.hpp>

#include "src/formats/tflite/file/file_model.hpp"

namespace inlay::detail::tflite {

/// Writes the stored `values` of a sparse tensor to their places in `dense`, which starts as zeros.
void densify(const FlatTable& sparsity, Bytes values, const AnyMutableView& dense);

}  // namespace inlay::detail::tflite

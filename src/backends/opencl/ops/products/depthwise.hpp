#pragma once

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// The filter as [tap][channel]: real numbers, or with `whole` the stored ones less their zero points.
Result<Memory> pack_depthwise_filter(const Lowering& lowering, const Value& weights,
                                     const op::FilterView& filter, bool whole);

}  // namespace inlay::detail::opencl

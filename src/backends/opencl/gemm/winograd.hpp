#pragma once

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/prepared.hpp"

namespace inlay::detail::opencl {

/// Whether an fp32 convolution of one group is a 3x3 one that Winograd's method is predicted to speed up.
bool winograd_pays(const Lowering& lowering, const WindowGeometry& geometry);

/// Transforms and packs the filter of such a convolution.
Result<Packing> pack_for_winograd(Lowering& lowering, PreparedGemm& prepared, const op::FilterView& filter);

/// Adds the three launches that compute `convolution`, which is described as for the direct method.
Status add_winograd(LaunchStep& step, PreparedGemm& prepared, const Gemm& convolution);

}  // namespace inlay::detail::opencl

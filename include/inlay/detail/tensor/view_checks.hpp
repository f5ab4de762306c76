#pragma once

// What <inlay/frame.hpp> and <inlay/top_k.hpp> share.

#include <cmath>
#include <optional>

#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/tensor/quantization.hpp>
#include <inlay/detail/tensor/view.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

/// Whether a caller's view can be walked, and its integers read with one scale and zero point.
inline Status check_view(const AnyView& view, const std::optional<Quantization>& quantization) {
  constexpr ErrorCode wrong = ErrorCode::invalid_argument;
  if (view.shape.too_long() || !byte_size(view.type, view.shape))
    return fail(wrong, "a tensor cannot have the shape ", view.shape);
  if (view.data == nullptr && view.shape.count() > 0) return fail(wrong, "the tensor has no memory");
  if (!quantization) return {};
  if (!is_integer(view.type)) return fail(wrong, "a tensor of ", view.type, " cannot be quantised");
  if (!quantization->per_tensor() || quantization->zero_points.size() != 1)
    return fail(wrong, "the quantisation must have one scale and one zero point");
  if (!std::isnormal(quantization->scales[0]) || quantization->scales[0] < 0)
    return fail(wrong, "the quantisation's scale must be above 0, not ", quantization->scales[0]);
  return {};
}

}  // namespace inlay::detail

#pragma once

#include "src/formats/formulas/term.hpp"

namespace inlay::detail::onnx {

/// Cuts x along an axis into `count` parts with the listed sizes.
Terms split_by_sizes(const Term& x, std::int64_t axis, const Term& sizes, std::int64_t count);
/// Cuts x into `count` parts of size `step`; the last takes what is left.
Terms split_by_step(const Term& x, std::int64_t axis, const Term& step, std::int64_t count);

}  // namespace inlay::detail::onnx

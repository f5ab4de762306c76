#pragma once

#include "src/formats/formulas/term.hpp"

namespace inlay::detail::onnx {

/// `cache` with `update` written along an axis, from a start for each batch. With `circular` it wraps around.
Term write_cache(const Term& cache, const Term& update, const Term& starts, std::int64_t axis, bool circular);

}  // namespace inlay::detail::onnx

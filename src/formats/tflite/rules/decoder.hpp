#pragma once

#include <map>
#include <string>

#include "src/formats/tflite/scope.hpp"

namespace inlay::detail::tflite {

/// `cache` with `rows` in place of its slices along `axis` from `start`, a list of one, on. The two are
/// floats that differ in no other axis.
Term append_along(const Term& cache, const Term& rows, int axis, const Term& start);

/// Lowers a STABLEHLO_COMPOSITE that says that it is attention. False if it is any other.
bool lower_attention_composite(Lowering& node);

/// The variables, all zeros, that the file's odml.update_kv_cache operators keep.
std::map<std::string, TensorInfo> internal_caches(Import& import);

}  // namespace inlay::detail::tflite

#pragma once

#include <map>
#include <string>
#include <string_view>

#include <inlay/result.hpp>

namespace inlay::detail {

/// The name of the fastest choice for each GEMM, by a key that describes it and the device.
using Tunings = std::map<std::string, std::string>;

/// Fails as `not_found` if there is no such file, and as `invalid_option` if it is not a tuning file of the
/// back end that has this title.
Result<Tunings> read_tunings(std::string_view backend, const std::string& path);

/// Adds one tuning to a file, which may be new. Readers see the old file or the new, never a part.
Status save_tuning(std::string_view backend, const std::string& path, const std::string& key,
                   const std::string& choice);

}  // namespace inlay::detail

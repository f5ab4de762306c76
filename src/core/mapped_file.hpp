#pragma once

#include <string>

#include <inlay/graph/imported_model.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

/// Maps a regular file for reading. The error names the path and the cause.
Result<SharedBytes> map_file(const std::string& path);

}  // namespace inlay::detail

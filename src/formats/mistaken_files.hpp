#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace inlay::detail {

/// What a download that went wrong has left in place of any binary file, as "a Git LFS pointer"; or nothing.
/// Raw weights are not taken for one.
std::string_view failed_download(std::span<const std::byte> file);

/// What people most often hand over in place of a model; empty if it is none of those.
std::string_view mistaken_for_model(std::span<const std::byte> file);

}  // namespace inlay::detail

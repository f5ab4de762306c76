#pragma once

#include <concepts>
#include <string>
#include <string_view>

namespace inlay::detail {

/// A path that does not become a `std::string` by itself. On Windows, a `std::filesystem::path` is one.
template <class Path>
concept OtherPath = std::same_as<Path, std::string_view> || (!std::convertible_to<const Path&, std::string> &&
                                                             requires(const Path& path) { path.u8string(); });

inline std::string path_text(std::string_view path) { return std::string(path); }

template <OtherPath Path>
  requires(!std::same_as<Path, std::string_view>)
std::string path_text(const Path& path) {
  const auto letters = path.u8string();
  return {letters.begin(), letters.end()};
}

}  // namespace inlay::detail

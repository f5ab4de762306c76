#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "src/platform/file.hpp"

// Files that the user keeps. These errors name the path.

namespace inlay::detail::platform {

/// 32 hexadecimal digits that no other thread or process is likely to choose.
std::string unique_name();

/// Writes the whole file or leaves what was there. With `durable`, it also survives a power cut.
Status replace_file(const std::string& path, std::span<const Bytes> contents, bool durable);
/// The same for a report, which may also go to a pipe or a device.
Status write_file(const std::string& path, std::initializer_list<std::string_view> parts);

/// Tries `make` on each folder on the way to `path`, from the top.
void make_parents(const std::string& path, Result<bool> (*make)(const std::string&));
/// Makes a folder and any missing parents.
Status make_folder(const std::string& path);

}  // namespace inlay::detail::platform

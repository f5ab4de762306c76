#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include <inlay/detail/support/process.hpp>

#include "src/platform/file.hpp"

// A path is a string: UTF-8 on Windows, and the system's own bytes elsewhere. std::filesystem and the file
// streams would take it in another encoding there, limit its length, and not see links.

namespace inlay::detail::platform {

/// All but the file's name, so it is empty or ends in a separator.
inline std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.size() - file_name_of(path).size()));
}

/// Whether it names a root or a drive, and so does not go on from a folder.
bool has_root(const std::string& path);

/// Without "." and, but at its start, "..", and with '/' as the separator. It does not look at the disk.
std::string normal_path(std::string_view path);

/// The path as it is, if there is no working directory.
std::string absolute_path(const std::string& path);

/// The absolute path of something that exists, without links, and with '/' as the separator.
Result<std::string> real_path(const std::string& path);

/// Where a link points, perhaps from the link's folder. Fails for anything else.
Result<std::string> link_target(const std::string& path);

/// Follows links.
Result<FileStatus> status_of(const std::string& path);

/// Makes one folder, with the usual permissions. Gives false if something has the name already.
Result<bool> make_one_folder(const std::string& path);

/// As fopen, for what may be a pipe or a device. system_error() explains a null.
std::FILE* open_stream(const std::string& path, const char* mode);

}  // namespace inlay::detail::platform

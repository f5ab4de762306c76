#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include <inlay/result.hpp>

namespace inlay::detail {

/// "cannot ACTION 'PATH'", with the cause that errno gives.
Status system_failure(const char* action, const std::string& path);

/// Whether the process may write a file of this size; if not, errno says so. Trying would end it with
/// SIGXFSZ.
bool is_allowed_file_size(std::uint64_t bytes);

/// Writes the whole file or leaves what was there. A pipe or a device is written to as it is.
Status write_file(const std::string& path, std::initializer_list<std::string_view> parts);

/// Makes a folder and any missing parents.
Status make_folder(const std::string& path);

}  // namespace inlay::detail

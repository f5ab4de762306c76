#include "src/export/files.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

namespace inlay::detail {

Status system_failure(const char* action, const std::string& path) {
  const int cause = errno;
  return fail(cause == ENOENT ? ErrorCode::not_found : ErrorCode::io, "cannot ", action, " '", path,
              "': ", std::generic_category().message(cause));
}

Status write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::FILE* file = std::fopen(path.c_str(), "wbe");
  if (file == nullptr) return system_failure("create", path);
  const bool written = std::all_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return part.empty() || std::fwrite(part.data(), 1, part.size(), file) == part.size();
  });
  const bool closed = std::fclose(file) == 0;
  return written && closed ? Status() : system_failure("write", path);
}

Status make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return error ? fail(ErrorCode::io, "cannot make the folder '", path, "': ", error.message()) : Status();
}

}  // namespace inlay::detail

#include "src/dump/files.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

#include "src/cache/files.hpp"

namespace inlay::detail {

Status system_failure(const char* action, const std::string& path) {
  const int cause = errno;
  return fail(cause == ENOENT ? ErrorCode::not_found : ErrorCode::io, "cannot ", action, " '", path,
              "': ", std::generic_category().message(cause));
}

bool is_allowed_file_size(std::uint64_t bytes) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

Status write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::error_code error;
  if (!std::filesystem::is_other(path, error)) {
    store::Pieces pieces;
    for (const std::string_view part : parts) pieces.add(SharedBytes{store::bytes_of(part)});
    return store::replace_file(path, pieces, false);
  }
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

#include "src/cli/files.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

namespace inlay::cli {
namespace {

Status system_failure(const char* action, const std::string& path) {
  const ErrorCode code = errno == ENOENT ? ErrorCode::not_found : ErrorCode::io;
  return fail(code, "cannot ", action, " '", path, "': ", std::string(std::strerror(errno)));
}

}  // namespace

Result<InputStream> InputStream::open(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) return system_failure("open", path);
  return InputStream(file, path);
}

Result<std::string> InputStream::read_up_to(std::size_t size) {
  // Grows with what is really there, since `size` may come from a damaged file.
  constexpr std::size_t chunk = 1 << 16;
  std::string bytes;
  while (bytes.size() < size && std::feof(file_.get()) == 0) {
    const std::size_t start = bytes.size();
    bytes.resize(start + std::min(chunk, size - start));
    bytes.resize(start + std::fread(bytes.data() + start, 1, bytes.size() - start, file_.get()));
    if (std::ferror(file_.get()) != 0) return system_failure("read", path_);
  }
  return bytes;
}

Status write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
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

}  // namespace inlay::cli

#include "src/platform/paths.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "src/platform/posix/posix.hpp"

namespace inlay::detail {

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

namespace platform {

bool has_root(const std::string& path) { return path.starts_with('/'); }

std::string normal_path(std::string_view path) { return std::filesystem::path(path).lexically_normal(); }

std::string absolute_path(const std::string& path) {
  std::array<char, PATH_MAX> here{};
  if (path.empty() || has_root(path) || ::getcwd(here.data(), here.size()) == nullptr) return path;
  return text(here.data(), here[1] == '\0' ? "" : "/", path);
}

Result<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> real{};
  if (::realpath(path.c_str(), real.data()) == nullptr) return system_error();
  return std::string(real.data());
}

Result<std::string> link_target(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  if (::readlink(path.c_str(), target.data(), target.size() - 1) < 0) return system_error();
  return std::string(target.data());
}

Result<FileStatus> status_of(const std::string& path) {
  struct stat facts {};
  if (::stat(path.c_str(), &facts) != 0) return system_error();
  return status_from(facts);
}

Result<bool> make_one_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0777) == 0) return true;
  if (errno == EEXIST) return false;
  return system_error();
}

std::FILE* open_stream(const std::string& path, const char* mode) { return std::fopen(path.c_str(), mode); }

}  // namespace platform
}  // namespace inlay::detail

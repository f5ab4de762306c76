#include "src/platform/paths.hpp"

#include <algorithm>
#include <cerrno>
#include <cwchar>
#include <filesystem>
#include <memory>

#include "src/platform/windows/win32.hpp"

namespace inlay::detail {

std::string_view file_name_of(std::string_view path) {
  const bool has_drive = path.size() >= 2 && path[1] == ':';
  return path.substr(std::max<std::size_t>(path.find_last_of("/\\") + 1, has_drive ? 2 : 0));
}

namespace platform {
namespace {

constexpr std::wstring_view long_prefix = LR"(\\?\)";
constexpr std::wstring_view long_share_prefix = LR"(\\?\UNC\)";
constexpr std::wstring_view device_prefix = LR"(\\.\)";

/// `ask` fills a buffer and gives the length, or else the room that it needs. Empty if it fails.
template <class Ask>
std::wstring answer_of(const Ask& ask) {
  std::wstring answer(MAX_PATH, L'\0');
  while (true) {
    const std::size_t room = answer.size();
    answer.resize(ask(answer.data(), static_cast<DWORD>(room)));
    if (answer.size() < room) return answer;
    answer.push_back(L'\0');
  }
}

std::wstring without_long_prefix(const std::wstring& path) {
  if (path.starts_with(long_share_prefix)) return LR"(\\)" + path.substr(long_share_prefix.size());
  const bool has_drive = path.size() > long_prefix.size() + 1 && path[long_prefix.size() + 1] == L':';
  return path.starts_with(long_prefix) && has_drive ? path.substr(long_prefix.size()) : path;
}

std::wstring full_path(std::string_view path) {
  const std::wstring given = to_utf16(path);
  const std::wstring full = answer_of(
      [&](wchar_t* to, DWORD room) { return ::GetFullPathNameW(given.c_str(), room, to, nullptr); });
  return full.empty() ? given : full;
}

/// The kernel's name for an open file, as a long path. Empty if it has none.
std::wstring object_path(HANDLE file) {
  struct Name {
    USHORT bytes, room;
    const wchar_t* start;
    wchar_t letters[1 << 15];
  };
  constexpr int name_information = 1;
  const auto query = find_in_ntdll<LONG NTAPI(HANDLE, int, void*, ULONG, ULONG*)>("NtQueryObject");
  const auto name = std::make_unique<Name>();
  if (query == nullptr || query(file, name_information, name.get(), sizeof(Name), nullptr) < 0) return {};
  std::wstring path(name->start, name->bytes / sizeof(wchar_t));
  if (path.starts_with(LR"(\??\)")) return path.replace(0, long_prefix.size(), long_prefix);
  return path.empty() ? path : LR"(\\?\GLOBALROOT)" + path;
}

std::string with_slashes(std::string path) {
  std::ranges::replace(path, '\\', '/');
  return path;
}

}  // namespace

std::wstring system_path(std::string_view path) {
  // A folder must leave room for a name of 8.3 letters.
  constexpr std::size_t longest_plain = MAX_PATH - 13;
  std::wstring full = full_path(path);
  if (full.size() <= longest_plain || full.starts_with(long_prefix)) return full;
  if (full.starts_with(device_prefix)) return full.replace(0, device_prefix.size(), long_prefix);
  return full.starts_with(LR"(\\)") ? full.replace(0, 2, long_share_prefix) : full.insert(0, long_prefix);
}

Result<std::string> path_of(const File& file) {
  std::wstring path = answer_of([&](wchar_t* to, DWORD room) {
    return ::GetFinalPathNameByHandleW(handle_of(file), to, room, VOLUME_NAME_DOS);
  });
  // Windows does not know the letter of some virtual drives, and Wine gives up on long paths.
  if (path.empty()) path = object_path(handle_of(file));
  if (path.empty()) return windows_error();
  return to_utf8(without_long_prefix(path));
}

bool is_link(const WIN32_FIND_DATAW& found) {
  // Files in the cloud, and compressed ones, are reparse points too.
  return (found.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         IsReparseTagNameSurrogate(found.dwReserved0);
}

bool is_link(const std::string& path) {
  const std::wstring name = system_path(path);
  const DWORD attributes = ::GetFileAttributesW(name.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_REPARSE_POINT) == 0) return false;
  WIN32_FIND_DATAW found{};
  HANDLE search = ::FindFirstFileW(name.c_str(), &found);
  return search != INVALID_HANDLE_VALUE && ::FindClose(search) != FALSE && is_link(found);
}

bool has_root(const std::string& path) {
  return path.starts_with('/') || path.starts_with('\\') || (path.size() >= 2 && path[1] == ':');
}

std::string normal_path(std::string_view path) {
  return with_slashes(to_utf8(std::filesystem::path(to_utf16(path)).lexically_normal().native()));
}

std::string absolute_path(const std::string& path) { return to_utf8(full_path(path)); }

Result<std::string> real_path(const std::string& path) {
  INLAY_ASSIGN(const File file, open_shared(path, FILE_READ_ATTRIBUTES));
  INLAY_ASSIGN(std::string real, path_of(file));
  return with_slashes(std::move(real));
}

// The last of a chain of links, which is all that Windows readily tells.
Result<std::string> link_target(const std::string& path) {
  if (!is_link(path)) return error_from(EINVAL);
  return real_path(path);
}

Result<FileStatus> status_of(const std::string& path) {
  // Opening a pipe would use up its one connection.
  const std::wstring name = system_path(path);
  if (name.starts_with(device_prefix) && name.find(L':') == std::wstring::npos) return FileStatus{};
  INLAY_ASSIGN(const File file, open_shared(path, FILE_READ_ATTRIBUTES));
  return file.status();
}

Result<bool> make_one_folder(const std::string& path) {
  const std::wstring name = system_path(path);
  if (::CreateDirectoryW(name.c_str(), nullptr) != FALSE) return true;
  if (::GetLastError() == ERROR_ALREADY_EXISTS) return false;
  return windows_error();
}

std::FILE* open_stream(const std::string& path, const char* mode) {
  return ::_wfopen(system_path(path).c_str(), to_utf16(mode).c_str());
}

}  // namespace platform
}  // namespace inlay::detail

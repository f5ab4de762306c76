#include "src/platform/folder.hpp"

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <memory>

#include "src/platform/paths.hpp"
#include "src/platform/saving.hpp"
#include "src/platform/windows/access.hpp"
#include "src/platform/windows/win32.hpp"

// On older versions of Windows, and on file systems other than NTFS, a file that someone has open can be
// renamed, but it cannot be replaced, and it keeps its name when deleted. So it is moved aside first.

namespace inlay::detail::platform {
namespace {

/// `name` in an open folder, or from the working directory.
Result<std::string> path_in(const File& folder, const std::string& name) {
  if (!folder) return name;
  INLAY_ASSIGN(const std::string path, path_of(folder));
  return text(path, path.ends_with('\\') ? "" : "\\", name);
}

/// A name that a cache knows for litter, in case it outlasts this process.
std::string aside_from(const std::string& path) {
  return text(folder_of(path), "inlay-", unique_name(), ".purged");
}

Status move_file(const std::string& from, const std::string& to, DWORD flags = 0) {
  const std::wstring source = system_path(from);
  const std::wstring target = system_path(to);
  return outcome_of(::MoveFileExW(source.c_str(), target.c_str(), flags));
}

/// Unlike DeleteFile, this takes a file that is mapped.
Status delete_when_closed(const std::string& path) {
  return open_shared(path, DELETE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT)
      .status();
}

/// In one step, even if the target is open, where the file system can do that.
bool replace_at_once(const std::string& from, const std::string& to) {
  // FileRenameInfoEx and its flags, which the headers name only for programs that give up older systems.
  constexpr int rename_with_flags = 22;
  constexpr DWORD replaces_as_posix_does = 3;
  const Result<File> file = open_shared(from, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  const std::wstring target = system_path(to);
  const std::size_t name_bytes = target.size() * sizeof(wchar_t);
  std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name_bytes);
  std::memcpy(request.data(), &replaces_as_posix_does, sizeof(DWORD));
  std::memcpy(&request[offsetof(FILE_RENAME_INFO, FileName)], target.data(), name_bytes);
  reinterpret_cast<FILE_RENAME_INFO*>(request.data())->FileNameLength = static_cast<DWORD>(name_bytes);
  return file && ::SetFileInformationByHandle(handle_of(*file),
                                              static_cast<FILE_INFO_BY_HANDLE_CLASS>(rename_with_flags),
                                              request.data(), static_cast<DWORD>(request.size())) != FALSE;
}

Status move_over(const std::string& from, const std::string& to) {
  if (replace_at_once(from, to)) return {};
  // Other writers may take the name between the steps.
  constexpr int most_attempts = 16;
  for (int attempt = 1;; ++attempt) {
    Status moved = move_file(from, to, MOVEFILE_REPLACE_EXISTING);
    if (moved || moved.error().code == ErrorCode::not_found || attempt == most_attempts) return moved;
    const DWORD attributes = ::GetFileAttributesW(system_path(to).c_str());
    if (attributes == INVALID_FILE_ATTRIBUTES) continue;
    if ((attributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY)) != 0) return moved;
    const std::string aside = aside_from(to);
    if (Status cleared = move_file(to, aside); !cleared) {
      if (cleared.error().code == ErrorCode::not_found) continue;
      return cleared;
    }
    moved = move_file(from, to);
    if (!moved && move_file(aside, to)) return moved;
    (void)delete_when_closed(aside);
    if (moved) return moved;
  }
}

}  // namespace

Result<Folder> Folder::open(const std::string& path) {
  INLAY_ASSIGN(File opened, open_shared(path, FILE_READ_ATTRIBUTES));
  INLAY_ASSIGN(const FileStatus status, opened.status());
  if (status.kind != FileStatus::Kind::folder) return error_from(ENOTDIR);
  return Folder(std::move(opened));
}

Result<bool> Folder::make_private(const std::string& path) {
  INLAY_ASSIGN(Access access, Access::for_user());
  const std::wstring name = system_path(path);
  if (::CreateDirectoryW(name.c_str(), access.attributes()) != FALSE) return true;
  if (::GetLastError() == ERROR_ALREADY_EXISTS) return false;
  return windows_error();
}

Result<File> Folder::open_file(const std::string& name, bool writes) const {
  INLAY_ASSIGN(const std::string path, path_in(file_, name));
  if (is_link(path)) return fail(ErrorCode::io, "it is a link");
  return open_shared(path, writes ? GENERIC_READ | GENERIC_WRITE : GENERIC_READ);
}

Result<std::vector<Folder::Item>> Folder::list() const {
  INLAY_ASSIGN(const std::string everything, path_in(file_, "*"));
  const std::wstring pattern = system_path(everything);
  std::vector<Item> items;
  WIN32_FIND_DATAW found{};
  HANDLE first = ::FindFirstFileW(pattern.c_str(), &found);
  if (first == INVALID_HANDLE_VALUE && ::GetLastError() == ERROR_FILE_NOT_FOUND) return items;
  if (first == INVALID_HANDLE_VALUE) return windows_error();
  const std::unique_ptr<void, decltype(&::FindClose)> search(first, ::FindClose);
  do {
    if ((found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 || is_link(found)) continue;
    const FILETIME& time = found.ftLastWriteTime;
    items.push_back({to_utf8(found.cFileName),
                     {.kind = FileStatus::Kind::regular,
                      .size = joined(found.nFileSizeHigh, found.nFileSizeLow),
                      .modified = nanoseconds(joined(time.dwHighDateTime, time.dwLowDateTime))}});
  } while (::FindNextFileW(first, &found) != FALSE);
  return items;
}

Status Folder::remove(const std::string& name) const {
  INLAY_ASSIGN(const std::string path, path_in(file_, name));
  if (name.ends_with(".purged")) return delete_when_closed(path);
  const std::string aside = aside_from(path);
  INLAY_TRY(move_file(path, aside));
  return delete_when_closed(aside);
}

Status Folder::rename(const std::string& from, const std::string& to) const {
  INLAY_ASSIGN(const std::string source, path_in(file_, from));
  INLAY_ASSIGN(const std::string target, path_in(file_, to));
  return move_over(source, target);
}

void Folder::touch(const std::string& name) const {
  const Result<std::string> path = path_in(file_, name);
  if (!path) return;
  FILETIME now{};
  ::GetSystemTimePreciseAsFileTime(&now);
  if (const Result<File> file =
          open_shared(*path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT))
    ::SetFileTime(handle_of(*file), nullptr, &now, &now);
}

Status Folder::replace(const Replacement& replacement, std::span<const Bytes> contents) const {
  const auto create = [&]() -> Result<File> {
    INLAY_ASSIGN(const std::string target, path_in(file_, replacement.name));
    INLAY_ASSIGN(const std::string draft, path_in(file_, replacement.draft));
    INLAY_ASSIGN(Access access,
                 replacement.is_private ? Access::for_user() : Result<Access>(Access::like(target)));
    return open_shared(draft, GENERIC_WRITE, CREATE_NEW, 0, access.attributes());
  };
  INLAY_ASSIGN(const File file, cannot(create(), "create a file"));
  const FileLock lock(file, FileLock::Kind::exclusive);
  const auto flush = [&] {
    return replacement.durable ? cannot(outcome_of(::FlushFileBuffers(handle_of(file))), "write") : Status();
  };
  const auto finish = [&]() -> Status {
    INLAY_TRY(cannot(file.write_at(0, contents), "write"));
    INLAY_TRY(flush());
    return cannot(rename(replacement.draft, replacement.name), "rename a file");
  };
  if (Status written = finish(); !written) {
    (void)remove(replacement.draft);
    return written;
  }
  return flush();  // Its new name too.
}

}  // namespace inlay::detail::platform

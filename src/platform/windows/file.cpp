#include <io.h>

#include <cerrno>
#include <cstdlib>

#include "src/platform/windows/access.hpp"
#include "src/platform/windows/win32.hpp"

// It builds on <windows.h>.
#include <fcntl.h>
#include <winternl.h>

namespace inlay::detail::platform {
namespace {

constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// Windows' locks keep readers out, so this one is on a byte that no file has.
constexpr std::uint64_t locked_byte = std::uint64_t{1} << 62;

OVERLAPPED at(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

HANDLE handle_behind(int descriptor) {
  if (descriptor < 0) return INVALID_HANDLE_VALUE;
#if defined(_UCRT)
  // This C library would end the process over a descriptor that is not open.
  const auto usual = ::_set_thread_local_invalid_parameter_handler(
      [](const wchar_t*, const wchar_t*, const wchar_t*, unsigned, std::uintptr_t) {});
#endif
  const std::intptr_t handle = ::_get_osfhandle(descriptor);
#if defined(_UCRT)
  ::_set_thread_local_invalid_parameter_handler(usual);
#endif
  return handle < 0 ? INVALID_HANDLE_VALUE : reinterpret_cast<HANDLE>(handle);
}

Result<File> adopt(HANDLE handle) {
  if (handle == INVALID_HANDLE_VALUE) return windows_error();
  if (File file{::_open_osfhandle(reinterpret_cast<std::intptr_t>(handle), _O_NOINHERIT)}) return file;
  ::CloseHandle(handle);
  return error_from(EMFILE);
}

ACCESS_MASK access_of(HANDLE handle) {
  static const auto query = find_in_ntdll<decltype(::NtQueryObject)>("NtQueryObject");
  PUBLIC_OBJECT_BASIC_INFORMATION facts{};
  return query(handle, ObjectBasicInformation, &facts, sizeof facts, nullptr) >= 0 ? facts.GrantedAccess : 0;
}

}  // namespace

HANDLE handle_of(const File& file) { return handle_behind(file.descriptor()); }

Result<File> open_shared(const std::string& path, DWORD access, DWORD disposition, DWORD flags,
                         SECURITY_ATTRIBUTES* security) {
  const std::wstring name = system_path(path);
  return adopt(::CreateFileW(name.c_str(), access, share_all, security, disposition,
                             flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

File::~File() {
  if (descriptor_ >= 0) ::_close(descriptor_);
}

Result<File> File::open(const std::string& path) { return open_shared(path, GENERIC_READ); }

Result<File> File::duplicate(int descriptor) {
  HANDLE given = handle_behind(descriptor);
  if (given == INVALID_HANDLE_VALUE) return error_from(EBADF);
  // Every read and write moves a position, which a mere copy of the handle would share.
  HANDLE own = ::GetFileType(given) == FILE_TYPE_DISK
                   ? ::ReOpenFile(given, access_of(given), share_all, FILE_FLAG_BACKUP_SEMANTICS)
                   : INVALID_HANDLE_VALUE;
  if (own == INVALID_HANDLE_VALUE) {
    HANDLE self = ::GetCurrentProcess();
    INLAY_TRY(outcome_of(::DuplicateHandle(self, given, self, &own, 0, FALSE, DUPLICATE_SAME_ACCESS)));
  }
  return adopt(own);
}

Result<FileStatus> File::status() const {
  HANDLE handle = handle_of(*this);
  if (handle == INVALID_HANDLE_VALUE) return error_from(EBADF);
  if (::GetFileType(handle) != FILE_TYPE_DISK) return FileStatus{};
  BY_HANDLE_FILE_INFORMATION facts{};
  FILE_BASIC_INFO times{};
  INLAY_TRY(outcome_of(::GetFileInformationByHandle(handle, &facts)));
  INLAY_TRY(outcome_of(::GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times)));
  using enum FileStatus::Kind;
  return FileStatus{(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? folder : regular,
                    joined(facts.nFileSizeHigh, facts.nFileSizeLow),
                    static_cast<std::int64_t>(joined(facts.nFileIndexHigh, facts.nFileIndexLow)),
                    nanoseconds(times.LastWriteTime.QuadPart),
                    nanoseconds(times.ChangeTime.QuadPart),
                    is_protected(handle)};
}

File::Mode File::mode() const {
  const ACCESS_MASK access = *this ? access_of(handle_of(*this)) : 0;
  const bool appends = (access & FILE_APPEND_DATA) != 0;
  const bool overwrites = (access & FILE_WRITE_DATA) != 0;
  return {(access & FILE_READ_DATA) != 0, appends || overwrites, appends && !overwrites};
}

Result<std::size_t> File::read_some(std::uint64_t offset, std::span<std::byte> to) const {
  OVERLAPPED place = at(offset);
  DWORD count = 0;
  if (::ReadFile(handle_of(*this), to.data(), static_cast<DWORD>(to.size()), &count, &place) == FALSE &&
      ::GetLastError() != ERROR_HANDLE_EOF)
    return windows_error();
  return std::size_t{count};
}

Status File::write_all(std::uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    OVERLAPPED place = at(offset);
    DWORD count = 0;
    INLAY_TRY(outcome_of(
        ::WriteFile(handle_of(*this), bytes.data(), static_cast<DWORD>(bytes.size()), &count, &place)));
    if (count == 0) return error_from(ENOSPC);
    offset += count;
    bytes = bytes.subspan(count);
  }
  return {};
}

Status File::resize(std::uint64_t size) const {
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  return outcome_of(::SetFileInformationByHandle(handle_of(*this), FileEndOfFileInfo, &end, sizeof end));
}

FileLock::FileLock(const File& file, Kind kind) : file_(file) {
  OVERLAPPED place = at(locked_byte);
  const DWORD how = LOCKFILE_FAIL_IMMEDIATELY | (kind == Kind::exclusive ? LOCKFILE_EXCLUSIVE_LOCK : 0);
  is_held_ = ::LockFileEx(handle_of(file), how, 0, 1, 0, &place) != FALSE;
  is_busy_ = !is_held_ && ::GetLastError() == ERROR_LOCK_VIOLATION;
}

FileLock::~FileLock() {
  OVERLAPPED place = at(locked_byte);
  if (is_held_) ::UnlockFileEx(handle_of(file_), 0, 1, 0, &place);
}

}  // namespace inlay::detail::platform

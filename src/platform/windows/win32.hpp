#pragma once

// <windows.h> without its worst macros, and what the files of this folder share.

#ifndef NOMINMAX
#define NOMINMAX
#endif
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "src/platform/file.hpp"

namespace inlay::detail::platform {

Status windows_error(DWORD code = ::GetLastError());
inline Status outcome_of(BOOL succeeded) { return succeeded != FALSE ? Status() : windows_error(); }

std::string to_utf8(std::wstring_view letters);
/// Bytes that are not UTF-8 are taken in the system's code page, in which `main` gets its arguments.
std::wstring to_utf16(std::string_view letters);

/// Absolute, and in the form in which Windows takes a path of its length.
std::wstring system_path(std::string_view path);
/// Where an open file or folder is now.
Result<std::string> path_of(const File& file);
/// Whether it is a symbolic link or a junction.
bool is_link(const WIN32_FIND_DATAW& found);
bool is_link(const std::string& path);

HANDLE handle_of(const File& file);
/// Opens a file or a folder, which others may still write, rename and delete.
Result<File> open_shared(const std::string& path, DWORD access, DWORD disposition = OPEN_EXISTING,
                         DWORD flags = 0, SECURITY_ATTRIBUTES* security = nullptr);

inline std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

/// Since 1970, from Windows' tenths of a microsecond since 1601.
inline std::int64_t nanoseconds(std::uint64_t ticks) {
  return static_cast<std::int64_t>((ticks - 116'444'736'000'000'000U) * 100);
}

/// From the system's lowest library, which every process has, so that no program need link it.
template <class Function>
Function* find_in_ntdll(const char* name) {
  return reinterpret_cast<Function*>(
      reinterpret_cast<void*>(::GetProcAddress(::GetModuleHandleW(L"ntdll.dll"), name)));
}

}  // namespace inlay::detail::platform

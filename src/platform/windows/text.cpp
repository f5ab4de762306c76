// Windows' words and errors as Inlay's.

#include <cerrno>
#include <iterator>

#include "src/platform/windows/win32.hpp"

namespace inlay::detail::platform {

Status windows_error(DWORD code) {
  // The common causes read as on other systems.
  switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_DELETE_PENDING: return error_from(ENOENT);
    case ERROR_ACCESS_DENIED: return error_from(EACCES);
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return error_from(ENOMEM);
    case ERROR_BAD_EXE_FORMAT: return fail(ErrorCode::io, "it is not a DLL for this processor");
    default: break;
  }
  wchar_t letters[512];
  std::wstring_view words(
      letters, ::FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr, code, 0,
                                letters, static_cast<DWORD>(std::size(letters)), nullptr));
  words = words.substr(0, words.find_last_not_of(L". \r\n") + 1);
  return words.empty() ? fail(ErrorCode::io, "Windows error ", std::uint32_t{code})
                       : fail(ErrorCode::io, to_utf8(words));
}

std::string to_utf8(std::wstring_view letters) {
  std::string bytes(3 * letters.size(), '\0');
  bytes.resize(::WideCharToMultiByte(CP_UTF8, 0, letters.data(), static_cast<int>(letters.size()),
                                     bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr));
  return bytes;
}

std::wstring to_utf16(std::string_view letters) {
  std::wstring wide(letters.size(), L'\0');
  const int size = static_cast<int>(letters.size());
  const int count =
      ::MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, letters.data(), size, wide.data(), size);
  wide.resize(count != 0 ? count : ::MultiByteToWideChar(CP_ACP, 0, letters.data(), size, wide.data(), size));
  return wide;
}

}  // namespace inlay::detail::platform

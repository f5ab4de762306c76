#include "src/platform/shared_library.hpp"

#include "src/platform/paths.hpp"
#include "src/platform/windows/win32.hpp"

namespace inlay::detail::platform {
namespace {

Result<void*> load(const std::wstring& name, DWORD search) {
  // Or a damaged file would bring up a dialog.
  DWORD usual = 0;
  ::SetThreadErrorMode(SEM_FAILCRITICALERRORS, &usual);
  void* const handle = ::LoadLibraryExW(name.c_str(), nullptr, search);
  const DWORD error = ::GetLastError();
  ::SetThreadErrorMode(usual, nullptr);
  if (handle != nullptr) return handle;
  if (error == ERROR_MOD_NOT_FOUND) return fail(ErrorCode::io, "it, or a DLL that it needs, was not found");
  return windows_error(error);
}

}  // namespace

Result<SharedLibrary> SharedLibrary::open_file(const std::string& path) {
  INLAY_ASSIGN(const FileStatus status, status_of(path));
  if (status.kind != FileStatus::Kind::regular) return fail(ErrorCode::io, "it is not a file");
  // A name without a dot would get ".dll" added. What it needs is looked for beside it first.
  const bool has_dot = file_name_of(path).find('.') != std::string_view::npos;
  INLAY_ASSIGN(void* const handle, load(system_path(path) + (has_dot ? L"" : L"."),
                                        LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS));
  return SharedLibrary({handle, [](void* library) { ::FreeLibrary(static_cast<HMODULE>(library)); }});
}

// Beside the program and in the system's folder, but not in the working directory, which anyone may have
// filled.
Result<SharedLibrary> SharedLibrary::open_installed(const char* name) {
  INLAY_ASSIGN(void* const handle, load(to_utf16(name), LOAD_LIBRARY_SEARCH_DEFAULT_DIRS));
  return SharedLibrary({std::shared_ptr<void>(), handle});
}

// Only its own exports: a DLL that it has linked is found by name instead.
SharedLibrary SharedLibrary::process() {
  return SharedLibrary({std::shared_ptr<void>(), ::GetModuleHandleW(nullptr)});
}

void* SharedLibrary::symbol(const char* name) const {
  return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(handle_.get()), name));
}

}  // namespace inlay::detail::platform

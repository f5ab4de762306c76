// Opens two copies of a DLL that holds Inlay, and closes each while the other is in use. Then it closes one
// whose threads are still there, and exits.

#include <windows.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace {

void expect(bool condition, const char* what) {
  if (condition) return;
  std::printf("expected %s\n", what);
  std::fflush(stdout);
  std::_Exit(1);
}

void call(HMODULE library, const char* name) {
  expect(library != nullptr, "the library to open");
  void* const function = reinterpret_cast<void*>(::GetProcAddress(library, name));
  expect(reinterpret_cast<bool (*)()>(function)(), "its runs to succeed");
}

void open_and_close(const std::filesystem::path& first, const std::filesystem::path& second) {
  const HMODULE a = ::LoadLibraryW(first.c_str());
  const HMODULE b = ::LoadLibraryW(second.c_str());
  call(b, "process");
  call(a, "process");
  ::FreeLibrary(b);
  call(a, "process");
  ::FreeLibrary(a);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const auto original = std::filesystem::absolute(argv[1]).make_preferred();
  const auto copy = std::filesystem::path(original) += '.' + std::to_string(::GetCurrentProcessId());
  std::filesystem::copy_file(original, copy);
  for (int round = 0; round < 10; ++round) {
    open_and_close(original, copy);
    open_and_close(copy, original);
  }
  // It goes when its last thread has.
  for (int tries = 0; ::DeleteFileW(copy.c_str()) == FALSE; ::Sleep(10))
    expect(++tries < 6000, "the library to be gone");
  expect(::GetModuleHandleW(copy.c_str()) == nullptr, "the library to be gone");

  const HMODULE busy = ::LoadLibraryW(original.c_str());
  call(busy, "start_and_leave");
  ::FreeLibrary(busy);
  expect(::GetModuleHandleW(original.c_str()) != nullptr, "the library to stay for its threads");
}

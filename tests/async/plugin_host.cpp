// Opens two copies of a library that holds Inlay, and closes each while the other is in use.

#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace {

void expect(bool condition, const char* what) {
  if (condition) return;
  std::printf("expected %s\n", what);
  std::fflush(stdout);
  std::_Exit(1);
}

void process(void* library) {
  expect(library != nullptr, "the library to open");
  expect(reinterpret_cast<bool (*)()>(::dlsym(library, "process"))(), "its runs to succeed");
}

std::size_t heap_bytes() {
#ifdef __GLIBC__
  return ::mallinfo2().uordblks;
#else
  return 0;
#endif
}

void open_and_close(const std::string& first, const std::string& second, int scope) {
  void* const a = ::dlopen(first.c_str(), RTLD_NOW | scope);
  void* const b = ::dlopen(second.c_str(), RTLD_NOW | scope);
  process(b);
  process(a);
  ::dlclose(b);
  process(a);
  ::dlclose(a);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::string original = std::filesystem::absolute(argv[1]);
  const std::string copy = original + '.' + std::to_string(::getpid());
  std::filesystem::copy_file(original, copy);
  constexpr std::size_t rounds = 20;
  std::size_t settled = 0;
  for (std::size_t round = 0; round < 2 * rounds; ++round) {
    if (round == rounds) settled = heap_bytes();
    open_and_close(original, copy, RTLD_LOCAL);
    open_and_close(copy, original, RTLD_LOCAL);
  }
  const std::size_t used = heap_bytes();
#ifdef __GLIBC__  // musl neither unloads a library nor measures its heap.
  std::printf("The heap held %zu bytes, and %zu after %zu more closes.\n", settled, used, 4 * rounds);
  expect(::dlopen(copy.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr, "the library to be gone");
#endif
  open_and_close(original, copy, RTLD_GLOBAL);
  std::filesystem::remove(copy);
  expect(used < settled + 4 * rounds * 16, "the heap not to grow");
}

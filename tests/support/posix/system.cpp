#include "tests/support/system.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

namespace fs = std::filesystem;

std::ptrdiff_t count_files(const char* folder) { return std::distance(fs::directory_iterator(folder), {}); }

std::string mappings() {
  std::ifstream maps("/proc/self/maps");
  return {std::istreambuf_iterator<char>(maps), {}};
}

}  // namespace

std::string program_path() { return fs::read_symlink("/proc/self/exe"); }

std::string output_of(const std::string& hidden_case, const std::string& word,
                      const std::string& environment) {
  // In a cross build, Meson names the emulator in that variable.
  const std::string command = "INLAY_TEST_WORD='" + word + "' " + environment + " $MESON_EXE_WRAPPER '" +
                              program_path() + "' --out /dev/null '" + hidden_case + "' 2>&1";
  std::FILE* pipe = ::popen(command.c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string printed;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) printed += static_cast<char>(letter);
  INFO(printed);
  CHECK(::pclose(pipe) == 0);
  return printed;
}

std::string child_word() {
  const char* const word = std::getenv("INLAY_TEST_WORD");
  REQUIRE(word != nullptr);
  return word;
}

void forbid_pages(std::span<std::byte> pages) {
  REQUIRE(::mprotect(pages.data(), pages.size(), PROT_NONE) == 0);
}

int set_float_traps([[maybe_unused]] int exceptions) {
#if defined(__GLIBC__)
  const int before = ::fedisableexcept(FE_ALL_EXCEPT);
  return ::feenableexcept(exceptions) < 0 ? -1 : before;
#else
  return -1;
#endif
}

std::ptrdiff_t thread_count() { return count_files("/proc/self/task"); }

bool other_threads_sleep() {
  int awake = 0;
  for (const auto& task : fs::directory_iterator("/proc/self/task")) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    awake += status.find(") R ") != std::string::npos ? 1 : 0;
  }
  return awake == 1;
}

std::ptrdiff_t open_descriptors() { return count_files("/proc/self/fd"); }

std::ptrdiff_t mapping_count() { return std::ranges::count(mappings(), '\n'); }

bool is_loaded(const std::string& library) {
  void* handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD);
  return handle != nullptr && ::dlclose(handle) == 0;
}

bool is_mapped(const std::string& file) { return mappings().find(file) != std::string::npos; }

int open_descriptor(const std::string& path, OpenFor use) {
  constexpr int flags[] = {O_RDONLY, O_WRONLY | O_CREAT, O_RDWR | O_APPEND | O_CREAT, O_RDWR | O_CREAT};
  return ::open(path.c_str(), flags[static_cast<int>(use)], 0600);
}

void open_pipe(int (&ends)[2]) { REQUIRE(::pipe(ends) == 0); }

void remove_tree(const std::string& folder) { fs::remove_all(folder); }

bool is_private(const std::string& path) {
  return fs::status(path).permissions() == fs::perms(fs::is_directory(path) ? 0700 : 0600);
}

void let_everyone_write(const std::string& path) {
  fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
}

}  // namespace inlay::test

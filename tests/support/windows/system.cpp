#include "tests/support/system.hpp"

#include <fcntl.h>
#include <io.h>
#include <xmmintrin.h>

#include <cfenv>
#include <vector>

#include "src/platform/paths.hpp"
#include "src/platform/windows/win32.hpp"
#include "tests/support/catch.hpp"

// They build on <windows.h>.
#include <psapi.h>
#include <tlhelp32.h>

namespace inlay::test {
namespace {

using namespace detail::platform;

constexpr const wchar_t* word_variable = L"INLAY_TEST_WORD";

std::vector<DWORD> thread_ids() {
  HANDLE snapshot = ::CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
  std::vector<DWORD> ids;
  THREADENTRY32 entry{.dwSize = sizeof entry};
  for (BOOL found = ::Thread32First(snapshot, &entry); found != FALSE;
       found = ::Thread32Next(snapshot, &entry)) {
    if (entry.th32OwnerProcessID == ::GetCurrentProcessId()) ids.push_back(entry.th32ThreadID);
  }
  ::CloseHandle(snapshot);
  REQUIRE(!ids.empty());
  return ids;
}

std::uint64_t processor_time() {
  FILETIME made{}, ended{}, kernel{}, user{};
  REQUIRE(::GetProcessTimes(::GetCurrentProcess(), &made, &ended, &kernel, &user));
  return joined(kernel.dwHighDateTime, kernel.dwLowDateTime) +
         joined(user.dwHighDateTime, user.dwLowDateTime);
}

std::vector<MEMORY_BASIC_INFORMATION> allocations() {
  std::vector<MEMORY_BASIC_INFORMATION> found;
  MEMORY_BASIC_INFORMATION region{};
  for (const char* at = nullptr; ::VirtualQuery(at, &region, sizeof region) != 0;
       at = static_cast<const char*>(region.BaseAddress) + region.RegionSize) {
    if (region.State != MEM_FREE && region.BaseAddress == region.AllocationBase) found.push_back(region);
  }
  return found;
}

}  // namespace

std::string program_path() {
  std::wstring path(32768, L'\0');
  path.resize(::GetModuleFileNameW(nullptr, path.data(), static_cast<DWORD>(path.size())));
  return to_utf8(path);
}

std::string output_of(const std::string& hidden_case, const std::string& word,
                      const std::string& /*environment*/) {
  ::SetEnvironmentVariableW(word_variable, to_utf16(word).c_str());
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  HANDLE reading = nullptr;
  HANDLE writing = nullptr;
  REQUIRE(::CreatePipe(&reading, &writing, &inherited, 0));
  STARTUPINFOW start{
      .cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES, .hStdOutput = writing, .hStdError = writing};
  PROCESS_INFORMATION child{};
  std::wstring command = to_utf16('"' + program_path() + "\" --out NUL \"" + hidden_case + '"');
  REQUIRE(
      ::CreateProcessW(nullptr, command.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr, &start, &child));
  ::CloseHandle(writing);
  std::string printed;
  char letter = 0;
  for (DWORD count = 0; ::ReadFile(reading, &letter, 1, &count, nullptr) != FALSE;)
    printed.append(count, letter);
  ::WaitForSingleObject(child.hProcess, INFINITE);
  DWORD status = 1;
  ::GetExitCodeProcess(child.hProcess, &status);
  for (HANDLE handle : {reading, child.hThread, child.hProcess}) ::CloseHandle(handle);
  INFO(printed);
  CHECK(status == 0);
  return printed;
}

std::string child_word() {
  std::wstring word(32768, L'\0');
  word.resize(::GetEnvironmentVariableW(word_variable, word.data(), static_cast<DWORD>(word.size())));
  return to_utf8(word);
}

void forbid_pages(std::span<std::byte> pages) {
  DWORD before = 0;
  REQUIRE(::VirtualProtect(pages.data(), pages.size(), PAGE_NOACCESS, &before));
}

// MinGW's FE_ flags are in the order of the processor's masks.
int set_float_traps(int exceptions) {
  const unsigned mode = _mm_getcsr();
  _mm_setcsr((mode | _MM_MASK_MASK) & ~(exceptions << 7));
  return static_cast<int>(~mode >> 7 & FE_ALL_EXCEPT);
}

std::ptrdiff_t thread_count() { return std::ssize(thread_ids()); }

bool other_threads_sleep() {
  const std::uint64_t before = processor_time();
  ::Sleep(500);
  return processor_time() == before;
}

std::ptrdiff_t open_descriptors() {
  constexpr int most = 2048;
  std::ptrdiff_t count = 0;
  for (int descriptor = 0; descriptor < most; ++descriptor) {
    File file(descriptor);
    count += handle_of(file) != INVALID_HANDLE_VALUE ? 1 : 0;
    file.release();
  }
  return count;
}

std::ptrdiff_t mapping_count() { return std::ssize(allocations()); }

bool is_loaded(const std::string& library) {
  return ::GetModuleHandleW(system_path(library).c_str()) != nullptr;
}

bool is_mapped(const std::string& file) {
  // The system names the drive in another way.
  const std::wstring wanted = system_path(file).substr(2);
  for (const MEMORY_BASIC_INFORMATION& region : allocations()) {
    std::wstring name(1024, L'\0');
    name.resize(::K32GetMappedFileNameW(::GetCurrentProcess(), region.BaseAddress, name.data(), 1024));
    if (name.ends_with(wanted)) return true;
  }
  return false;
}

int open_descriptor(const std::string& path, OpenFor use) {
  constexpr DWORD access[] = {GENERIC_READ, GENERIC_WRITE, GENERIC_READ | FILE_APPEND_DATA,
                              GENERIC_READ | GENERIC_WRITE};
  Result<File> file =
      open_shared(path, access[static_cast<int>(use)], use == OpenFor::reading ? OPEN_EXISTING : OPEN_ALWAYS);
  return file ? file->release() : -1;
}

void open_pipe(int (&ends)[2]) { REQUIRE(::_pipe(ends, 0, _O_BINARY) == 0); }

void remove_tree(const std::string& folder) {
  WIN32_FIND_DATAW found{};
  HANDLE search = ::FindFirstFileW(system_path(folder + "\\*").c_str(), &found);
  for (bool more = search != INVALID_HANDLE_VALUE; more; more = ::FindNextFileW(search, &found) != FALSE) {
    const std::string name = to_utf8(found.cFileName);
    if (name == "." || name == "..") continue;
    if ((found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) remove_tree(folder + '\\' + name);
    ::DeleteFileW(system_path(folder + '\\' + name).c_str());
  }
  ::FindClose(search);
  ::RemoveDirectoryW(system_path(folder).c_str());
}

bool is_private(const std::string& path) {
  std::vector<std::byte> descriptor(4096);
  DWORD size = 0;
  BOOL has_list = FALSE;
  BOOL is_default = FALSE;
  ACL* list = nullptr;
  REQUIRE(::GetFileSecurityW(system_path(path).c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), 4096,
                             &size));
  REQUIRE(::GetSecurityDescriptorDacl(descriptor.data(), &has_list, &list, &is_default));
  if (list == nullptr) return false;
  int users = 0;
  for (DWORD i = 0; i < list->AceCount; ++i) {
    void* rule = nullptr;
    REQUIRE(::GetAce(list, i, &rule));
    // Wine adds a rule for the system.
    users += ::IsWellKnownSid(&static_cast<ACCESS_ALLOWED_ACE*>(rule)->SidStart, WinLocalSystemSid) != FALSE
                 ? 0
                 : 1;
  }
  return users == 1;
}

void let_everyone_write(const std::string& path) {
  alignas(DWORD) std::byte everyone[SECURITY_MAX_SID_SIZE];
  alignas(DWORD) std::byte room[256];
  DWORD size = sizeof everyone;
  auto* const list = reinterpret_cast<ACL*>(room);
  SECURITY_DESCRIPTOR descriptor{};
  REQUIRE(::CreateWellKnownSid(WinWorldSid, nullptr, everyone, &size));
  REQUIRE(::InitializeAcl(list, sizeof room, ACL_REVISION));
  REQUIRE(::AddAccessAllowedAce(list, ACL_REVISION, FILE_ALL_ACCESS, everyone));
  REQUIRE(::InitializeSecurityDescriptor(&descriptor, SECURITY_DESCRIPTOR_REVISION));
  REQUIRE(::SetSecurityDescriptorDacl(&descriptor, TRUE, list, FALSE));
  REQUIRE(::SetFileSecurityW(system_path(path).c_str(), DACL_SECURITY_INFORMATION, &descriptor));
}

}  // namespace inlay::test

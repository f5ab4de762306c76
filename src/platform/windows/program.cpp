#include "src/platform/program.hpp"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <vector>

#include "src/platform/windows/win32.hpp"

namespace {

/// The console belongs to the shell, which gets it back as it was.
const UINT usual_code_page = ::GetConsoleOutputCP();

BOOL WINAPI on_interrupt(DWORD /*event*/) {
  ::SetConsoleOutputCP(usual_code_page);
  return FALSE;  // The process then ends, as it would have.
}

}  // namespace

extern "C" int wmain(int argc, wchar_t** wide_arguments) {
  std::vector<std::string> words;
  for (int i = 0; i < argc; ++i) words.push_back(inlay::detail::platform::to_utf8(wide_arguments[i]));
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  for (std::FILE* const stream : {stdin, stdout, stderr}) {
    if (::_fileno(stream) >= 0) ::_setmode(::_fileno(stream), _O_BINARY);
  }
  ::SetConsoleCtrlHandler(on_interrupt, TRUE);
  ::SetConsoleOutputCP(CP_UTF8);
  const int status = inlay::detail::program_main(argc, arguments.data());
  std::fflush(nullptr);
  ::SetConsoleOutputCP(usual_code_page);
  return status;
}

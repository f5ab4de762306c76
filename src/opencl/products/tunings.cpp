#include "src/opencl/products/tunings.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "src/export/files.hpp"

namespace inlay::detail::opencl {
namespace {

// After this line, each holds a key, a tab and a choice.
constexpr std::string_view heading = "Inlay OpenCL tunings, version 1";

void make_folders_of(const std::string& path) {
  for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), 0777);
  }
}

}  // namespace

Result<Tunings> read_tunings(const std::string& path) {
  std::ifstream file(path);
  if (!file) return fail(ErrorCode::not_found, "cannot open the tuning file '", path, "'");
  std::string line(heading.size() + 1, '\0');
  file.read(line.data(), static_cast<std::streamsize>(line.size()));
  if (line != text(heading, "\n")) {
    return fail(ErrorCode::invalid_option, "'", path, "' is not an OpenCL tuning file of this version");
  }
  Tunings tunings;
  while (std::getline(file, line)) {
    const std::size_t tab = line.rfind('\t');
    if (tab != std::string::npos) tunings[line.substr(0, tab)] = line.substr(tab + 1);
  }
  return tunings;
}

Status save_tuning(const std::string& path, const std::string& key, const std::string& choice) {
  Result<Tunings> stored = read_tunings(path);
  Tunings tunings = stored ? std::move(*stored) : Tunings();
  tunings[key] = choice;
  std::string contents = text(heading, "\n");
  for (const auto& [product, name] : tunings) contents += text(product, "\t", name, "\n");

  make_folders_of(path);
  std::string draft = path + ".XXXXXX";
  const int file = is_allowed_file_size(contents.size()) ? mkstemp(draft.data()) : -1;
  if (file >= 0) {
    const bool written =
        write(file, contents.data(), contents.size()) == static_cast<ssize_t>(contents.size()) &&
        fchmod(file, 0644) == 0;
    if (close(file) == 0 && written && std::rename(draft.c_str(), path.c_str()) == 0) return {};
    std::remove(draft.c_str());
  }
  return fail(ErrorCode::io, "cannot write the tuning file '", path, "'");
}

}  // namespace inlay::detail::opencl

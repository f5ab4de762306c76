#include "src/backends/common/tunings.hpp"

#include <sstream>

#include "src/platform/paths.hpp"
#include "src/platform/saving.hpp"

namespace inlay::detail {
namespace {

// After this line, each holds a key, a tab and a choice.
std::string heading_of(std::string_view backend) { return text("Inlay ", backend, " tunings, version 1\n"); }

}  // namespace

Result<Tunings> read_tunings(std::string_view backend, const std::string& path) {
  const Result<platform::File> file = platform::File::open(path);
  if (!file) return fail(ErrorCode::not_found, "cannot open the tuning file '", path, "'");
  // An editor or git on Windows may have added a byte-order mark and carriage returns.
  const auto read = [&](std::size_t size) {
    std::string letters(size, '\0');
    const Result<std::size_t> count = file->read_at(0, std::as_writable_bytes(std::span(letters)));
    letters.resize(count ? *count : 0);
    std::erase(letters, '\r');
    return letters.erase(0, letters.starts_with("\xef\xbb\xbf") ? 3 : 0);
  };
  const Result<platform::FileStatus> status = file->regular_status();
  const std::string heading = heading_of(backend);
  if (!status || !read(2 * heading.size()).starts_with(heading)) {
    return fail(ErrorCode::invalid_option, "'", path, "' is not a tuning file of this version for ", backend);
  }
  Tunings tunings;
  std::istringstream lines(read(status->size));
  for (std::string line; std::getline(lines, line);) {
    const std::size_t tab = line.rfind('\t');
    if (tab != std::string::npos) tunings[line.substr(0, tab)] = line.substr(tab + 1);
  }
  return tunings;
}

Status save_tuning(std::string_view backend, const std::string& path, const std::string& key,
                   const std::string& choice) {
  Result<Tunings> stored = read_tunings(backend, path);
  // Whatever else lies there is not Inlay's to replace.
  if (!stored && stored.error().code != ErrorCode::not_found) return stored.status();
  Tunings tunings = stored ? std::move(*stored) : Tunings();
  tunings[key] = choice;
  std::string contents = heading_of(backend);
  for (const auto& [gemm, name] : tunings) contents += text(gemm, "\t", name, "\n");

  INLAY_TRY(platform::make_folder(platform::folder_of(path) + '.'));
  return platform::write_file(path, {contents});
}

}  // namespace inlay::detail

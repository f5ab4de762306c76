#include "src/platform/saving.hpp"

#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <vector>

#include <inlay/detail/support/split_mix.hpp>

#include "src/platform/folder.hpp"
#include "src/platform/process.hpp"

namespace inlay::detail::platform {

namespace fs = std::filesystem;

std::string unique_name() {
  static std::atomic<std::uint64_t> count = 0;
  const auto now = static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch().count());
  std::string digits;
  for (const std::uint64_t half : {now, split_mix(process_id(), ++count)}) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[(half >> shift) & 15];
  }
  return digits;
}

Status replace_file(const std::string& path, std::span<const Bytes> contents, bool durable) {
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  const fs::path target = error ? fs::path(path) : resolved;
  const std::string draft = target.parent_path() / ("inlay-" + unique_name() + ".draft");
  const Status written =
      !error && !fs::is_regular_file(target, error)
          ? fail(ErrorCode::io, "it is not a regular file")
          : Folder().replace({.name = target, .draft = draft, .durable = durable}, contents);
  if (written) return {};
  return fail(written.error().code, "'", path, "' was not saved: ", written.error().message);
}

Status write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  if (std::error_code error; fs::is_other(path, error)) {
    std::ofstream stream(path, std::ios::binary);
    for (const std::string_view part : parts) stream << part;
    return stream.flush() ? Status() : cannot(system_error(), "write '", path, '\'');
  }
  std::vector<Bytes> contents;
  for (const std::string_view part : parts) contents.push_back(std::as_bytes(std::span(part)));
  return replace_file(path, contents, false);
}

Status make_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return error ? fail(ErrorCode::io, "cannot make the folder '", path, "': ", error.message()) : Status();
}

}  // namespace inlay::detail::platform

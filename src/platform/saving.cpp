#include "src/platform/saving.hpp"

#include <atomic>
#include <chrono>
#include <vector>

#include <inlay/detail/support/split_mix.hpp>

#include "src/platform/folder.hpp"
#include "src/platform/paths.hpp"

namespace inlay::detail::platform {
namespace {

Status write_stream(const std::string& path, std::initializer_list<std::string_view> parts) {
  std::FILE* const stream = open_stream(path, "wb");
  if (stream == nullptr) return system_error();
  for (const std::string_view part : parts) std::fwrite(part.data(), 1, part.size(), stream);
  const bool has_failed = std::ferror(stream) != 0;
  return std::fclose(stream) != 0 || has_failed ? system_error() : Status();
}

}  // namespace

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
  const Result<std::string> real = real_path(path);
  const std::string& target = real ? *real : path;
  const std::string draft = text(folder_of(target), "inlay-", unique_name(), ".draft");
  const Result<FileStatus> old = status_of(target);
  const Status written =
      old && old->kind != FileStatus::Kind::regular
          ? fail(ErrorCode::io, "it is not a regular file")
          : Folder().replace({.name = target, .draft = draft, .durable = durable}, contents);
  if (written) return {};
  return fail(written.error().code, "'", path, "' was not saved: ", written.error().message);
}

Status write_file(const std::string& path, std::initializer_list<std::string_view> parts) {
  if (const Result<FileStatus> old = status_of(path); old && old->kind == FileStatus::Kind::other)
    return cannot(write_stream(path, parts), "write '", path, '\'');
  std::vector<Bytes> contents;
  for (const std::string_view part : parts) contents.push_back(std::as_bytes(std::span(part)));
  return replace_file(path, contents, false);
}

void make_parents(const std::string& path, Result<bool> (*make)(const std::string&)) {
  for (std::size_t end = 1; end < path.size(); ++end) {
    if (file_name_of(std::string_view(path).substr(end, 1)).empty()) (void)make(path.substr(0, end));
  }
}

Status make_folder(const std::string& path) {
  make_parents(path, make_one_folder);
  const Result<bool> made = make_one_folder(path);
  if (const Result<FileStatus> now = status_of(path); now && now->kind == FileStatus::Kind::folder) return {};
  return fail(ErrorCode::io, "cannot make the folder '", path,
              "': ", made ? "Not a directory" : made.error().message);
}

}  // namespace inlay::detail::platform

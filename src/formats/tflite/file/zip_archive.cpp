#include "src/formats/tflite/file/zip_archive.hpp"

#include <algorithm>
#include <optional>
#include <string_view>

namespace inlay::detail::tflite {
namespace {

constexpr std::string_view end_record_mark = "PK\5\6";
constexpr std::uint32_t directory_entry_mark = 0x02014b50;
constexpr std::uint32_t local_header_mark = 0x04034b50;
constexpr std::size_t end_record_size = 22;
constexpr std::size_t directory_entry_size = 46;
constexpr std::size_t local_header_size = 30;
constexpr std::size_t longest_comment = 0xffff;

bool holds(Bytes file, std::size_t position, std::size_t size) {
  return position <= file.size() && size <= file.size() - position;
}

/// A little-endian number of `width` bytes; 0 past the end.
std::size_t number(Bytes file, std::size_t position, std::size_t width) {
  std::uint32_t value = 0;
  if (holds(file, position, width)) std::memcpy(&value, &file[position], width);
  return value;
}

std::optional<std::size_t> find_end_record(Bytes file) {
  if (file.size() < end_record_size) return std::nullopt;
  const std::size_t last = file.size() - end_record_size;
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  // The last that fits is the one, but a search forwards is many times faster.
  std::optional<std::size_t> found;
  for (std::size_t position = text.find(end_record_mark, last - std::min(last, longest_comment));
       position <= last; position = text.find(end_record_mark, position + 1)) {
    if (number(file, position + 20, 2) == last - position) found = position;
  }
  return found;
}

}  // namespace

std::vector<FileMetadata> zipped_files(Bytes file) {
  const auto end = find_end_record(file);
  if (!end) return {};
  const std::size_t directory_size = number(file, *end + 12, 4);
  const std::size_t directory_offset = number(file, *end + 16, 4);
  if (directory_size > *end || directory_offset > *end - directory_size) return {};
  // Offsets count from the start of the file, or of the archive if that was simply joined on.
  const std::size_t origin = *end - directory_size - directory_offset;

  std::vector<FileMetadata> files;
  std::size_t entry = *end - directory_size;
  while (number(file, entry, 4) == directory_entry_mark) {
    const bool plain = (number(file, entry + 8, 2) & 1) == 0 && number(file, entry + 10, 2) == 0;
    const std::size_t size = number(file, entry + 20, 4);
    const std::size_t name_size = number(file, entry + 28, 2);
    const std::size_t name = entry + directory_entry_size;
    const std::size_t header = origin + number(file, entry + 42, 4);
    const std::size_t data =
        header + local_header_size + number(file, header + 26, 2) + number(file, header + 28, 2);
    if (!holds(file, name, name_size)) break;
    if (plain && number(file, header, 4) == local_header_mark && holds(file, data, size))
      files.push_back(
          {{reinterpret_cast<const char*>(file.data()) + name, name_size}, file.subspan(data, size)});
    entry = name + name_size + number(file, entry + 30, 2) + number(file, entry + 32, 2);
  }
  return files;
}

}  // namespace inlay::detail::tflite

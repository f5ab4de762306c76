#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include <inlay/detail/memory/shared_bytes.hpp>
#include <inlay/result.hpp>

#include "src/formats/common/digest.hpp"

// The frame of a `.inlay` file and of a cache entry: a header, then sections that each check themselves.
// docs/file-format.md describes it.

namespace inlay::detail {
class ModelFile;
}

namespace inlay::detail::store {

static_assert(std::endian::native == std::endian::little, "headers are read as the file stores them");

inline constexpr std::uint32_t format_version = 1;
/// Of headers, sections and the blobs in them.
inline constexpr std::size_t alignment = 64;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

struct FileHeader {
  char magic[8] = {'\x89', 'I', 'N', 'L', 'A', 'Y', '\r', '\n'};
  std::uint32_t version = format_version;
  std::uint32_t unused = 0;
  std::uint64_t size = 0;
  std::uint64_t reserved[3] = {};
  Digest digest;  ///< Of what comes before it.

  static FileHeader of(std::uint64_t file_size);
};

enum class SectionKind : std::uint32_t { about = 1, portable = 2, prepared = 3, addition = 4 };

struct SectionHeader {
  Digest digest;  ///< Of all the rest of the section.
  SectionKind kind{};
  std::uint32_t unused = 0;
  std::uint64_t size = 0;
  /// The FlatBuffers table that says what the blobs before it are. Offsets count from the header's start.
  std::uint64_t index_offset = 0;
  std::uint64_t index_size = 0;
  /// For a prepared section, so that one which does not fit is passed over unread.
  std::uint64_t build = 0;
  std::uint64_t options = 0;
};

static_assert(sizeof(FileHeader) == alignment && sizeof(SectionHeader) == alignment);

/// A section of a file that is being read. It lies within the file; nothing else is known until `read`.
struct Section {
  SectionHeader header;
  std::shared_ptr<ModelFile> file;
  std::uint64_t offset = 0;
  /// Only in what `read` gives.
  SharedBytes contents;

  /// The same section with its contents, which match its hash.
  Result<Section> read() const;
  Bytes index() const { return contents.bytes.subspan(header.index_offset, header.index_size); }
  /// Aligned, and followed by `alignment` bytes that may be read.
  Result<SharedBytes> blob(std::int64_t start, std::int64_t size) const;
};

bool is_container(ModelFile& file);
/// Checks the header and the size.
Result<std::vector<Section>> read_sections(const std::shared_ptr<ModelFile>& file);
/// The same for bytes that start on a boundary of `alignment`.
Result<std::vector<Section>> read_sections(const SharedBytes& file);
/// Null if there is none.
const Section* find_section(std::span<const Section> sections, SectionKind kind);

/// Bytes on their way to a file, most of which still lie where they were made.
class Pieces {
 public:
  void add(SharedBytes piece);
  void add(const Pieces& more);
  void add_copy(Bytes bytes);
  void add_zeros(std::size_t count);

  std::uint64_t size() const { return size_; }
  std::span<const Bytes> list() const { return list_; }

 private:
  std::vector<Bytes> list_;
  std::vector<std::shared_ptr<const void>> owners_;
  std::uint64_t size_ = 0;
};

/// Puts `header`, with its size and digest filled in, before `body`.
Pieces seal_section(SectionHeader header, const Pieces& body);
/// Puts the file's header before its sections.
Pieces seal_file(const Pieces& sections);
/// The digest of a sealed section.
Digest digest_of_section(const Pieces& section);

/// Makes a changed file's hashes right again, so that a test can reach what they guard.
void reseal(std::span<std::byte> file);

}  // namespace inlay::detail::store

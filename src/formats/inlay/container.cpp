#include "src/formats/inlay/container.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "src/formats/common/model_file.hpp"
#include "src/platform/mapped_file.hpp"
#include "src/platform/private_pages.hpp"

namespace inlay::detail::store {
namespace {

template <class Header>
Bytes header_bytes(const Header& header) {
  return std::as_bytes(std::span(&header, 1));
}

template <class Header>
Header header_at(Bytes bytes) {
  Header header;
  std::memcpy(static_cast<void*>(&header), bytes.data(), sizeof header);
  return header;
}

Digest own_digest(const FileHeader& header) {
  return digest_of(header_bytes(header).first(sizeof header - sizeof(Digest)));
}

/// Nothing if the section that `start` begins does not fit in the `room` that is left.
std::optional<SectionHeader> next_header(Bytes start, std::uint64_t room) {
  if (start.size() < sizeof(SectionHeader)) return std::nullopt;
  const auto header = header_at<SectionHeader>(start);
  const bool fits = header.size <= room && header.size % alignment == 0 &&
                    header.index_offset >= 2 * alignment && header.index_offset % alignment == 0 &&
                    header.index_offset < header.size &&
                    header.index_size <= header.size - header.index_offset;
  return fits ? std::optional(header) : std::nullopt;
}

Status damaged(std::string_view how) { return fail(ErrorCode::invalid_model, "the file is damaged: ", how); }

}  // namespace

FileHeader FileHeader::of(std::uint64_t file_size) {
  FileHeader header{.size = file_size};
  header.digest = own_digest(header);
  return header;
}

Result<Section> Section::read() const {
  Section whole = *this;
  INLAY_ASSIGN(whole.contents, file->read_unchecked(offset, header.size));
  will_read(whole.contents);
  if (digest_of(whole.contents.bytes.subspan(sizeof(Digest))) == header.digest) return whole;
  INLAY_TRY(file->check_unchanged());
  return damaged("a section does not match its hash");
}

Result<SharedBytes> Section::blob(std::int64_t start, std::int64_t size) const {
  const auto end = static_cast<std::int64_t>(header.index_offset - alignment);
  if (start < std::int64_t{alignment} || start % alignment != 0 || start > end || size < 0 ||
      size > end - start)
    return damaged("some data lies outside its section");
  return part_of(contents, contents.bytes.subspan(start, size));
}

bool is_container(ModelFile& file) {
  constexpr FileHeader expected;
  if (file.size() < sizeof expected.magic) return false;
  const Result<SharedBytes> start = file.read(0, sizeof expected.magic);
  return start && std::memcmp(start->bytes.data(), expected.magic, sizeof expected.magic) == 0;
}

Result<std::vector<Section>> read_sections(const std::shared_ptr<ModelFile>& file) {
  const std::uint64_t size = file->size();
  if (size < sizeof(FileHeader))
    return fail(ErrorCode::invalid_model, "the file is cut short: it has ", size, " bytes");
  INLAY_ASSIGN(const SharedBytes first, file->read(0, sizeof(FileHeader)));
  const auto header = header_at<FileHeader>(first.bytes);
  if (!is_container(*file) || header.digest != own_digest(header))
    return damaged("its header does not match its hash");
  if (header.version == 0 || header.version > format_version) {
    return fail(ErrorCode::unsupported, "the file has version ", header.version,
                " of the format, and this Inlay reads up to version ", format_version);
  }
  if (header.size != size) {
    return fail(ErrorCode::invalid_model, "the file is ", header.size > size ? "cut short" : "damaged",
                ": it has ", size, " bytes and should have ", header.size);
  }
  std::vector<Section> sections;
  for (std::uint64_t offset = sizeof header; offset < size; offset += sections.back().header.size) {
    INLAY_ASSIGN(const SharedBytes start,
                 file->read(offset, std::min<std::uint64_t>(sizeof(SectionHeader), size - offset)));
    const std::optional<SectionHeader> next = next_header(start.bytes, size - offset);
    if (!next) return damaged("a section has an impossible size");
    sections.push_back({*next, file, offset});
  }
  return sections;
}

Result<std::vector<Section>> read_sections(const SharedBytes& file) {
  return read_sections(ModelFile::of(file));
}

const Section* find_section(std::span<const Section> sections, SectionKind kind) {
  const auto found = std::find_if(sections.begin(), sections.end(),
                                  [&](const Section& section) { return section.header.kind == kind; });
  return found != sections.end() ? &*found : nullptr;
}

void Pieces::add(SharedBytes piece) {
  if (piece.bytes.empty()) return;
  list_.push_back(piece.bytes);
  size_ += piece.bytes.size();
  if (piece.owner) owners_.push_back(std::move(piece.owner));
}

void Pieces::add(const Pieces& more) {
  list_.insert(list_.end(), more.list_.begin(), more.list_.end());
  owners_.insert(owners_.end(), more.owners_.begin(), more.owners_.end());
  size_ += more.size_;
}

void Pieces::add_copy(Bytes bytes) {
  const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  add(SharedBytes{*copy, copy});
}

void Pieces::add_zeros(std::size_t count) {
  static constexpr std::byte zeros[alignment] = {};
  for (; count > 0; count -= std::min(count, alignment))
    add(SharedBytes{Bytes(zeros, std::min(count, alignment))});
}

Pieces seal_section(SectionHeader header, const Pieces& body) {
  header.size = sizeof header + body.size();
  std::vector<Bytes> hashed = {header_bytes(header).subspan(sizeof(Digest))};
  hashed.insert(hashed.end(), body.list().begin(), body.list().end());
  header.digest = digest_of(hashed);
  Pieces section;
  section.add_copy(header_bytes(header));
  section.add(body);
  return section;
}

Pieces seal_file(const Pieces& sections) {
  Pieces file;
  file.add_copy(header_bytes(FileHeader::of(sizeof(FileHeader) + sections.size())));
  file.add(sections);
  return file;
}

Digest digest_of_section(const Pieces& section) {
  return header_at<SectionHeader>(section.list().front()).digest;
}

void reseal(std::span<std::byte> file) {
  if (file.size() < sizeof(FileHeader)) return;
  auto header = header_at<FileHeader>(file);
  header.size = file.size();
  header.digest = own_digest(header);
  std::memcpy(file.data(), &header, sizeof header);
  std::span<std::byte> rest = file.subspan(sizeof header);
  while (const std::optional<SectionHeader> next = next_header(rest, rest.size())) {
    const Digest digest = digest_of(rest.first(next->size).subspan(sizeof(Digest)));
    std::memcpy(rest.data(), &digest, sizeof digest);
    rest = rest.subspan(next->size);
  }
}

}  // namespace inlay::detail::store

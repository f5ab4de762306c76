#include "src/formats/inlay/section_io.hpp"

#include <algorithm>
#include <cstring>

#include <flatbuffers/flatbuffer_builder.h>

namespace inlay::detail::store {
namespace {

using Offset = flatbuffers::Offset<void>;

// Half of what FlatBuffers' offsets reach.
constexpr std::size_t longest_index = std::size_t{1} << 30;

flatbuffers::voffset_t slot_of(int id) {
  return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(id));
}

std::size_t padding_of(std::size_t size) { return (alignment - size % alignment) % alignment; }

}  // namespace

struct SectionWriter::Index : flatbuffers::FlatBufferBuilder {};

SectionWriter::SectionWriter() : index_(std::make_unique<Index>()) {
  // A float of -0 compares equal to its default.
  index_->ForceDefaults(true);
}
SectionWriter::~SectionWriter() = default;

bool SectionWriter::has_room(std::size_t bytes) {
  overflowed_ = overflowed_ || index_->GetSize() + bytes > longest_index;
  return !overflowed_;
}

SectionWriter::Table& SectionWriter::Table::set(Scalar<std::int64_t> field, std::int64_t number) {
  if (number != field.fallback) integers_.emplace_back(field.id, number);
  return *this;
}

SectionWriter::Table& SectionWriter::Table::set(Scalar<float> field, float number) {
  reals_.emplace_back(field.id, number);
  return *this;
}

SectionWriter::Table& SectionWriter::Table::set(Text field, std::string_view text) {
  if (!text.empty() && section_.has_room(text.size()))
    references_.emplace_back(field.id, section_.index_->CreateString(text.data(), text.size()).o);
  return *this;
}

SectionWriter::Table& SectionWriter::Table::set(Child field, Reference table) {
  references_.emplace_back(field.id, table);
  return *this;
}

SectionWriter::Table& SectionWriter::Table::set(Children field, const std::vector<Reference>& tables) {
  const std::vector<Offset> offsets(tables.begin(), tables.end());
  if (!tables.empty() && section_.has_room(tables.size() * sizeof(Reference)))
    references_.emplace_back(field.id, section_.index_->CreateVector(offsets).o);
  return *this;
}

SectionWriter::Table& SectionWriter::Table::set_list(int id, Bytes elements, std::size_t element_size) {
  if (elements.empty() || !section_.has_room(elements.size())) return *this;
  // Only the typed form of this call is the same in every version of FlatBuffers.
  const auto write = [&]<class Word>(Word* to) {
    references_.emplace_back(
        id, section_.index_->CreateUninitializedVector(elements.size() / sizeof(Word), &to).o);
    std::memcpy(to, elements.data(), elements.size());
  };
  switch (element_size) {
    case 8: write(static_cast<std::uint64_t*>(nullptr)); break;
    case 4: write(static_cast<std::uint32_t*>(nullptr)); break;
    case 2: write(static_cast<std::uint16_t*>(nullptr)); break;
    default: write(static_cast<std::uint8_t*>(nullptr));
  }
  return *this;
}

Reference SectionWriter::Table::finish() {
  if (!section_.has_room(0)) return 0;
  Index& index = *section_.index_;
  const flatbuffers::uoffset_t start = index.StartTable();
  for (const auto& [id, number] : integers_) index.AddElement<std::int64_t>(slot_of(id), number, 0);
  for (const auto& [id, number] : reals_) index.AddElement<float>(slot_of(id), number, 0);
  for (const auto& [id, reference] : references_) index.AddOffset(slot_of(id), Offset(reference));
  return index.EndTable(start);
}

std::int64_t SectionWriter::add(const SharedBytes& blob) {
  constexpr std::size_t hashed_bytes = 1024;
  const Bytes bytes = blob.bytes;
  const std::pair key(bytes.size(), digest_of(bytes.first(std::min(bytes.size(), hashed_bytes))).low);
  // More comparisons would let blobs that start alike take quadratic time.
  int comparisons = 8;
  for (auto [earlier, end] = blobs_.equal_range(key); earlier != end && comparisons-- > 0; ++earlier) {
    const auto [start, offset] = earlier->second;
    if (start == bytes.data() || bytes.empty() || std::memcmp(start, bytes.data(), bytes.size()) == 0)
      return offset;
  }
  const auto offset = static_cast<std::int64_t>(sizeof(SectionHeader) + body_.size());
  blobs_.emplace(key, std::pair(bytes.data(), offset));
  body_.add(blob);
  body_.add_zeros(padding_of(bytes.size()));
  return offset;
}

std::vector<Reference> SectionWriter::add(const TextPairs& pairs) {
  std::vector<Reference> tables;
  for (const auto& [key, value] : pairs)
    tables.push_back(table().set(schema::pair::key, key).set(schema::pair::value, value).finish());
  return tables;
}

std::vector<Reference> SectionWriter::add(const NamedBlobs& blobs) {
  std::vector<Reference> tables;
  for (const auto& [name, blob] : blobs) {
    tables.push_back(table()
                         .set(schema::blob::name, name)
                         .set(schema::blob::offset, add(blob))
                         .set(schema::blob::size, std::ssize(blob.bytes))
                         .finish());
  }
  return tables;
}

Result<Pieces> SectionWriter::finish(SectionHeader header, Reference root) {
  if (overflowed_)
    return fail(ErrorCode::limit_exceeded, "the model takes more than ", longest_index, " bytes to describe");
  index_->Finish(Offset(root));
  body_.add_zeros(alignment);
  header.index_offset = sizeof header + body_.size();
  header.index_size = index_->GetSize();
  body_.add_copy(std::as_bytes(std::span(index_->GetBufferPointer(), index_->GetSize())));
  body_.add_zeros(padding_of(header.index_size));
  return seal_section(header, body_);
}

TextPairs SectionReader::pairs(const std::vector<FlatTable>& tables) {
  TextPairs pairs;
  for (const FlatTable& table : tables)
    pairs.emplace_back(table[schema::pair::key], table[schema::pair::value]);
  return pairs;
}

Result<NamedBlobs> SectionReader::blobs(const std::vector<FlatTable>& tables) const {
  NamedBlobs blobs;
  for (const FlatTable& table : tables) {
    INLAY_ASSIGN(SharedBytes blob, section_.blob(table[schema::blob::offset], table[schema::blob::size]));
    blobs.emplace_back(table[schema::blob::name], std::move(blob));
  }
  return blobs;
}

Status SectionReader::status() const {
  if (!index_.damaged()) return {};
  return fail(ErrorCode::invalid_model, "the file is damaged: a section's index fails verification");
}

}  // namespace inlay::detail::store

#include "src/formats/inlay/section_io.hpp"

#include <algorithm>
#include <cstring>

namespace inlay::detail::store {
namespace {

std::size_t padding_of(std::size_t size) { return (alignment - size % alignment) % alignment; }

}  // namespace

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
  INLAY_ASSIGN(const Bytes index, FlatWriter::finish(root));
  body_.add_zeros(alignment);
  header.index_offset = sizeof header + body_.size();
  header.index_size = index.size();
  body_.add_copy(index);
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

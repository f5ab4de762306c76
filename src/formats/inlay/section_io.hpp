#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "src/formats/flat/flat_writer.hpp"
#include "src/formats/inlay/container.hpp"
#include "src/formats/inlay/schema_fields.hpp"

namespace inlay::detail::store {

using namespace flat;

using TextPairs = std::vector<std::pair<std::string, std::string>>;
using NamedBlobs = std::vector<std::pair<std::string, SharedBytes>>;

/// Makes one section: blobs, which are not copied, and the tables of its index.
class SectionWriter : public FlatWriter {
 public:
  /// Gives the blob's offset. Equal blobs are stored once.
  std::int64_t add(const SharedBytes& blob);
  std::vector<Reference> add(const TextPairs& pairs);
  std::vector<Reference> add(const NamedBlobs& blobs);

  /// `header` gives the kind, and for a prepared section what it fits.
  Result<Pieces> finish(SectionHeader header, Reference root);

 private:
  Pieces body_;
  /// The blobs so far with their offsets, by size and a hash of their first bytes.
  std::multimap<std::pair<std::size_t, std::uint64_t>, std::pair<const std::byte*, std::int64_t>> blobs_;
};

/// Reads one section, whose hash has been checked. Each field is verified as it is read, and one that fails
/// reads as absent until `status` is asked.
class SectionReader {
 public:
  explicit SectionReader(const Section& section) : section_(section), index_(section.index()) {}

  const Section& section() const { return section_; }
  FlatTable root() { return index_.root(); }
  static TextPairs pairs(const std::vector<FlatTable>& tables);
  Result<NamedBlobs> blobs(const std::vector<FlatTable>& tables) const;
  Status status() const;

 private:
  const Section& section_;
  FlatBuffer index_;
};

}  // namespace inlay::detail::store

#include "src/formats/flat/flat_table.hpp"

#include <algorithm>
#include <limits>

#include <flatbuffers/table.h>
#include <flatbuffers/verifier.h>

namespace inlay::detail::flat {
namespace {

using flatbuffers::uoffset_t;

/// Offsets reach no further. A longer file keeps its weights behind the buffer.
constexpr std::size_t longest_buffer = std::numeric_limits<std::int32_t>::max() - 1;
constexpr std::size_t base_allowance = std::size_t{32} << 20;
constexpr std::size_t table_cost = 64;

}  // namespace

struct FlatBuffer::Verifier {
  Verifier(const std::uint8_t* data, std::size_t size)
      : checks(data, size, /*max_depth=*/1, /*max_tables=*/std::numeric_limits<uoffset_t>::max()) {}
  flatbuffers::Verifier checks;
};

FlatBuffer::FlatBuffer(Bytes bytes)
    : bytes_(bytes.first(std::min(bytes.size(), longest_buffer))),
      verifier_(std::make_unique<Verifier>(at(0), bytes_.size())),
      allowance_(base_allowance + 8 * bytes_.size()) {}

FlatBuffer::~FlatBuffer() = default;

FlatTable FlatBuffer::root() { return table_at(follow(0)); }

bool FlatBuffer::check(bool ok) {
  damaged_ = damaged_ || !ok;
  return ok;
}

bool FlatBuffer::spend(std::size_t cost) {
  if (!check(cost <= allowance_)) return false;
  allowance_ -= cost;
  return true;
}

std::size_t FlatBuffer::follow(std::size_t offset_position) {
  const std::size_t offset = verifier_->checks.VerifyOffset(offset_position);
  return check(offset != 0) ? offset_position + offset : 0;
}

FlatTable FlatBuffer::table_at(std::size_t position) {
  if (position == 0 || damaged_ || !check(verifier_->checks.VerifyTableStart(at(position)))) return {};
  verifier_->checks.EndTable();
  return {this, position};
}

const std::uint8_t* FlatBuffer::at(std::size_t position) const {
  return reinterpret_cast<const std::uint8_t*>(bytes_.data()) + position;
}

std::size_t FlatTable::position_of(int id) const {
  if (buffer_ == nullptr) return 0;
  // A vtable starts with its own size and the table's.
  const auto slot = static_cast<flatbuffers::voffset_t>((id + 2) * sizeof(flatbuffers::voffset_t));
  const auto* table = reinterpret_cast<const flatbuffers::Table*>(buffer_->at(position_));
  const std::size_t offset = table->GetOptionalFieldOffset(slot);
  return offset == 0 ? 0 : position_ + offset;
}

std::size_t FlatTable::target_of(int id) const {
  const std::size_t position = position_of(id);
  return position == 0 ? 0 : buffer_->follow(position);
}

const std::byte* FlatTable::scalar(int id, std::size_t size) const {
  const std::size_t position = position_of(id);
  if (position == 0 || !buffer_->check(buffer_->verifier_->checks.Verify(position, size))) return nullptr;
  return &buffer_->bytes_[position];
}

Bytes FlatTable::vector(int id, std::size_t element_size) const {
  const std::size_t position = target_of(id);
  if (position == 0) return {};
  std::size_t end = 0;
  if (!buffer_->check(
          buffer_->verifier_->checks.VerifyVectorOrString(buffer_->at(position), element_size, &end)))
    return {};
  return buffer_->bytes_.first(end).subspan(position + sizeof(uoffset_t));
}

Bytes FlatTable::list(int id, std::size_t element_size) const {
  const Bytes stored = vector(id, element_size);
  return !stored.empty() && buffer_->spend(stored.size()) ? stored : Bytes();
}

std::string_view FlatTable::operator[](Text field) const {
  const Bytes stored = list(field.id, 1);
  return {reinterpret_cast<const char*>(stored.data()), stored.size()};
}

FlatTable FlatTable::operator[](Child field) const {
  return buffer_ == nullptr ? FlatTable() : buffer_->table_at(target_of(field.id));
}

std::vector<FlatTable> FlatTable::operator[](Children field) const {
  const Bytes offsets = vector(field.id, sizeof(uoffset_t));
  const std::size_t count = offsets.size() / sizeof(uoffset_t);
  if (count == 0 || !buffer_->spend(count * table_cost)) return {};
  const auto first = static_cast<std::size_t>(offsets.data() - buffer_->bytes_.data());
  std::vector<FlatTable> tables(count);
  for (std::size_t i = 0; i < count; ++i) {
    tables[i] = buffer_->table_at(buffer_->follow(first + i * sizeof(uoffset_t)));
  }
  return tables;
}

}  // namespace inlay::detail::flat

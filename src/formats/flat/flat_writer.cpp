#include "src/formats/flat/flat_writer.hpp"

#include <flatbuffers/flatbuffer_builder.h>

namespace inlay::detail::flat {
namespace {

using Offset = flatbuffers::Offset<void>;

// Half of what FlatBuffers' offsets reach.
constexpr std::size_t longest = std::size_t{1} << 30;

flatbuffers::voffset_t slot_of(int id) {
  return flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(id));
}

}  // namespace

struct FlatWriter::Builder : flatbuffers::FlatBufferBuilder {};

FlatWriter::FlatWriter() : builder_(std::make_unique<Builder>()) { builder_->ForceDefaults(true); }
FlatWriter::~FlatWriter() = default;

bool FlatWriter::has_room(std::size_t bytes) {
  overflowed_ = overflowed_ || builder_->GetSize() + bytes > longest;
  return !overflowed_;
}

FlatWriter::Table& FlatWriter::Table::set_scalar(int id, std::uint64_t bits, std::uint32_t size) {
  numbers_.push_back({id, size, bits});
  return *this;
}

FlatWriter::Table& FlatWriter::Table::set(Text field, std::string_view text) {
  if (!text.empty() && writer_.has_room(text.size()))
    references_.emplace_back(field.id, writer_.builder_->CreateString(text.data(), text.size()).o);
  return *this;
}

FlatWriter::Table& FlatWriter::Table::set(Child field, Reference table) {
  references_.emplace_back(field.id, table);
  return *this;
}

FlatWriter::Table& FlatWriter::Table::set(Children field, const std::vector<Reference>& tables) {
  const std::vector<Offset> offsets(tables.begin(), tables.end());
  if (!tables.empty() && writer_.has_room(tables.size() * sizeof(Reference)))
    references_.emplace_back(field.id, writer_.builder_->CreateVector(offsets).o);
  return *this;
}

FlatWriter::Table& FlatWriter::Table::set_list(int id, Bytes elements, std::size_t element_size) {
  if (elements.empty() || !writer_.has_room(elements.size())) return *this;
  // Only the typed form of this call is the same in every version of FlatBuffers.
  const auto write = [&]<class Word>(Word* to) {
    references_.emplace_back(
        id, writer_.builder_->CreateUninitializedVector(elements.size() / sizeof(Word), &to).o);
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

Reference FlatWriter::Table::finish() {
  if (!writer_.has_room(0)) return 0;
  Builder& builder = *writer_.builder_;
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (const auto& [id, size, bits] : numbers_) {
    switch (size) {
      case 8: builder.AddElement<std::uint64_t>(slot_of(id), bits, 0); break;
      case 4: builder.AddElement<std::uint32_t>(slot_of(id), static_cast<std::uint32_t>(bits), 0); break;
      case 2: builder.AddElement<std::uint16_t>(slot_of(id), static_cast<std::uint16_t>(bits), 0); break;
      default: builder.AddElement<std::uint8_t>(slot_of(id), static_cast<std::uint8_t>(bits), 0);
    }
  }
  for (const auto& [id, reference] : references_) builder.AddOffset(slot_of(id), Offset(reference));
  return builder.EndTable(start);
}

Result<Bytes> FlatWriter::finish(Reference root) {
  if (overflowed_)
    return fail(ErrorCode::limit_exceeded, "the model takes more than ", longest, " bytes to describe");
  builder_->Finish(Offset(root));
  return std::as_bytes(std::span(builder_->GetBufferPointer(), builder_->GetSize()));
}

}  // namespace inlay::detail::flat

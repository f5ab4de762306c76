#pragma once

#include <memory>
#include <utility>
#include <vector>

#include <inlay/result.hpp>

#include "src/formats/flat/flat_table.hpp"

namespace inlay::detail::flat {

/// A finished table, string or list.
using Reference = std::uint32_t;

/// Writes a FlatBuffer through the fields that FlatTable reads.
class FlatWriter {
 public:
  /// The fields of one table. Other tables may be made while it is being filled in.
  class Table {
   public:
    explicit Table(FlatWriter& writer) : writer_(writer) {}

    template <class T>
    Table& set(Scalar<T> field, std::type_identity_t<T> value) {
      // A float of -0 compares equal to its default.
      if (value == field.fallback && !std::is_floating_point_v<T>) return *this;
      std::uint64_t bits = 0;
      std::memcpy(&bits, &value, sizeof value);
      return set_scalar(field.id, bits, sizeof value);
    }
    Table& set(Text field, std::string_view text);
    Table& set(Blob field, Bytes bytes) { return set_list(field.id, bytes, 1); }
    Table& set(Child field, Reference table);
    Table& set(Children field, const std::vector<Reference>& tables);
    template <class T>
    Table& set(List<T> field, std::type_identity_t<std::span<const T>> list) {
      return set_list(field.id, std::as_bytes(list), sizeof(T));
    }
    Reference finish();

   private:
    struct Number {
      int id;
      std::uint32_t size;
      std::uint64_t bits;
    };

    Table& set_scalar(int id, std::uint64_t bits, std::uint32_t size);
    Table& set_list(int id, Bytes elements, std::size_t element_size);

    FlatWriter& writer_;
    std::vector<Number> numbers_;
    std::vector<std::pair<int, Reference>> references_;
  };

  FlatWriter();
  ~FlatWriter();

  Table table() { return Table(*this); }
  /// The bytes last as long as the writer.
  Result<Bytes> finish(Reference root);

 private:
  struct Builder;

  bool has_room(std::size_t bytes);

  std::unique_ptr<Builder> builder_;
  bool overflowed_ = false;
};

}  // namespace inlay::detail::flat

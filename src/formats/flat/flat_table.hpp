#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace inlay::detail::flat {

static_assert(std::endian::native == std::endian::little, "numbers are read as the file stores them");

using Bytes = std::span<const std::byte>;

// A field of a table, by its number in the schema.
template <class T>
struct Scalar {
  int id;
  T fallback{};
};
template <class T>
struct List {
  int id;
};
struct Blob {
  int id;
};
struct Text {
  int id;
};
struct Child {
  int id;
};
struct Children {
  int id;
};

class FlatBuffer;

/// A table that verifies each field as it is read. A field that is absent, or fails, reads as its default.
class FlatTable {
 public:
  /// A table with no fields.
  FlatTable() = default;
  explicit operator bool() const { return buffer_ != nullptr; }

  template <class T>
  T operator[](Scalar<T> field) const {
    const std::byte* stored = scalar(field.id, sizeof(T));
    if (stored == nullptr) return field.fallback;
    if constexpr (std::is_same_v<T, bool>) {
      return *stored != std::byte{0};
    } else {
      T value;
      std::memcpy(&value, stored, sizeof(T));
      return value;
    }
  }
  template <class T>
  std::vector<T> operator[](List<T> field) const {
    const Bytes stored = list(field.id, sizeof(T));
    std::vector<T> elements(stored.size() / sizeof(T));
    if (!stored.empty()) std::memcpy(elements.data(), stored.data(), stored.size());
    return elements;
  }
  Bytes operator[](Blob field) const { return vector(field.id, 1); }
  std::string_view operator[](Text field) const;
  FlatTable operator[](Child field) const;
  std::vector<FlatTable> operator[](Children field) const;

 private:
  friend class FlatBuffer;
  FlatTable(FlatBuffer* buffer, std::size_t position) : buffer_(buffer), position_(position) {}

  /// Positions count from the start of the buffer, and 0 means absent.
  std::size_t position_of(int id) const;
  std::size_t target_of(int id) const;
  const std::byte* scalar(int id, std::size_t size) const;
  Bytes vector(int id, std::size_t element_size) const;
  /// A vector that is about to be copied.
  Bytes list(int id, std::size_t element_size) const;

  FlatBuffer* buffer_ = nullptr;
  std::size_t position_ = 0;
};

/// The FlatBuffers verifier over one file. It must outlive its tables.
class FlatBuffer {
 public:
  explicit FlatBuffer(Bytes bytes);
  ~FlatBuffer();

  FlatTable root();
  /// Whether anything read so far has failed verification.
  bool damaged() const { return damaged_; }

 private:
  friend class FlatTable;
  struct Verifier;

  bool check(bool ok);
  bool spend(std::size_t cost);
  std::size_t follow(std::size_t offset_position);
  FlatTable table_at(std::size_t position);
  const std::uint8_t* at(std::size_t position) const;

  Bytes bytes_;
  std::unique_ptr<Verifier> verifier_;
  /// Any number of tables may point at one long list, so what is copied out is bounded by the file's size.
  std::size_t allowance_;
  bool damaged_ = false;
};

}  // namespace inlay::detail::flat

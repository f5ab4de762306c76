#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <inlay/detail/tensor/data_type.hpp>

namespace inlay {

inline constexpr int max_rank = 12;

/// A dimension is a number (0 or more), unknown (-1), or a name (below -1). Two equal names are the same
/// size.
inline constexpr std::int64_t unknown_dim = -1;
constexpr bool is_number(std::int64_t dim) { return dim >= 0; }

namespace detail {
template <class List>
concept IntegerList = std::integral<typename List::value_type> && sizeof(typename List::value_type) >= 4;
}

/// Dimensions, or strides, held in place. A list longer than `max_rank` is marked too_long() and refused
/// wherever it is handed in.
class Shape {
 public:
  /// A scalar.
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const std::int64_t> dims) {
    for (const std::int64_t dim : dims) push_back(dim);
  }
  template <std::same_as<std::vector<std::int64_t>> Dims>
  Shape(const Dims& dims) : Shape(std::span(dims)) {}
  /// From any other list of integers.
  template <detail::IntegerList Dims>
    requires(!std::same_as<Dims, std::vector<std::int64_t>> && !std::same_as<Dims, Shape>)
  explicit Shape(const Dims& dims) {
    for (const auto dim : dims) push_back(static_cast<std::int64_t>(dim));
  }
  static Shape filled(int rank, std::int64_t dim) {
    Shape shape;
    for (int axis = 0; axis < rank && !shape.too_long_; ++axis) shape.push_back(dim);
    return shape;
  }
  static Shape unknown_rank() {
    Shape shape;
    shape.has_rank_ = false;
    return shape;
  }

  bool has_rank() const { return has_rank_; }
  bool too_long() const { return too_long_; }
  /// 0 where the rank is unknown.
  int rank() const { return rank_; }

  std::int64_t& operator[](int axis) { return dims_[axis]; }
  std::int64_t operator[](int axis) const { return dims_[axis]; }
  std::int64_t back() const { return dims_[rank_ - 1]; }
  std::int64_t* begin() { return dims_; }
  std::int64_t* end() { return dims_ + rank_; }
  const std::int64_t* begin() const { return dims_; }
  const std::int64_t* end() const { return dims_ + rank_; }

  void push_back(std::int64_t dim) {
    if (rank_ == max_rank) {
      too_long_ = true;
    } else {
      dims_[rank_++] = dim;
    }
  }

  /// Whether the rank and every dimension are numbers.
  bool is_static() const {
    for (const std::int64_t dim : *this) {
      if (!is_number(dim)) return false;
    }
    return has_rank_;
  }

  /// The product of dimensions [first, last), of a static shape whose size byte_size() has accepted.
  std::int64_t count(int first, int last) const {
    std::int64_t product = 1;
    for (int axis = first; axis < last; ++axis) product *= dims_[axis];
    return product;
  }
  std::int64_t count() const { return count(0, rank_); }

  /// Compares the lists; two unknown dimensions compare equal though their sizes may differ.
  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_ || a.has_rank_ != b.has_rank_ || a.too_long_ != b.too_long_) return false;
    for (int axis = 0; axis < a.rank_; ++axis) {
      if (a.dims_[axis] != b.dims_[axis]) return false;
    }
    return true;
  }

 private:
  std::int64_t dims_[max_rank] = {};
  std::int8_t rank_ = 0;
  bool has_rank_ = true;
  bool too_long_ = false;
};

/// As "[1, ?, 3]".
std::string to_string(const Shape& shape);

/// The size of a dense tensor; nothing if the shape is not static or its non-zero dimensions multiply past
/// 2^56.
std::optional<std::size_t> byte_size(DataType type, const Shape& shape);

}  // namespace inlay

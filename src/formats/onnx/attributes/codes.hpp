#pragma once

#include <inlay/ops/blocks.hpp>

#include "src/formats/onnx/call.hpp"

// Brings constant matrices of small integers into the packed form of <inlay/ops/blocks.hpp>, never widening
// them.

namespace inlay::detail::onnx {

/// A constant input that holds integers of up to 8 bits.
class StoredIntegers {
 public:
  /// Nothing if the input is anything else. With `floats`, the codes of an unread initialiser of small floats
  /// count too.
  static std::optional<StoredIntegers> at(const Call& call, int input, bool floats = false);

  const Shape& shape() const { return shape_; }
  int bits() const { return bits_; }
  bool is_signed() const { return is_signed_; }
  /// Takes each byte of a matrix as numbers of `bits`, lowest first.
  void split_bytes(int bits);

  /// The rows, or the columns if `transposed`, of a matrix as rows of `row_bytes`. Half the range is added to
  /// signed numbers.
  Term codes(bool transposed, std::int64_t row_bytes) const;
  /// The [rows, row_bytes] that `write` makes of the stored bytes, over zeros. Equal `how`s share a result.
  Term recoded(std::string_view how, std::int64_t rows, std::int64_t row_bytes,
               FunctionRef<void(const std::uint8_t* from, std::uint8_t* to)> write) const;

 private:
  StoredIntegers(const Call& call, int input) : call_(&call), input_(input) {}

  const Call* call_;
  int input_;
  TensorInfo bytes_;
  Shape shape_;
  int bits_ = 8;
  /// The room that each number takes in `bytes_`.
  int stored_bits_ = 8;
  bool is_signed_ = false;
};

/// The inputs of the operators in blocks.hpp.
struct BlockTerms {
  op::BlockFormat format;
  Term codes;
  Term scales;
  Term zero_points;
  Term levels;

  /// From integers that have blocks of `block` along `axis`, and the scales and zero
  /// points at `first_scale` and after. Nothing if they are not all constants of such a matrix.
  static std::optional<BlockTerms> of(const Call& call, const StoredIntegers& integers, int first_scale,
                                      std::int64_t axis, std::int64_t block);

  Term times(const Term& x, std::int64_t accuracy_level = 0, const Term& bias = {}) const;
  Term rows(const Term& indices) const;
  Term all_rows() const;
};

/// What `make` gives; or, for weights that many nodes read, the constant that it gave for the first.
Term once(const Call& call, std::string_view how, std::span<const TensorInfo> sources,
          FunctionRef<Term()> make);

}  // namespace inlay::detail::onnx

#pragma once

#include <span>

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/packing.hpp"

// The right operand and the terms of a GEMM of bytes; see gemm_integer_sums.cl.

namespace inlay::detail::opencl {

/// Weights of one byte each, and how they lie in the GEMM.
struct IntegerWeights {
  static constexpr std::int64_t widest_tile = 256;

  const std::uint8_t* bytes = nullptr;
  bool is_signed = true;
  int zero_point = 0;
  op::FilterView filter;
  Packing packing;  ///< Its groups may have more channels than the filter's.

  /// The cores take signed weights.
  int signed_zero_point() const { return is_signed ? zero_point : zero_point - 128; }
  int signed_weight(std::int64_t at) const {
    return is_signed ? static_cast<std::int8_t>(bytes[at]) : bytes[at] - 128;
  }

  /// Writes `packing.count` bytes. What is no weight is the zero point, and so counts for nothing.
  void pack(Form form, std::int8_t* to) const;

  std::int64_t term_words() const { return 4 + 3 * (packing.packed_columns * packing.batches + widest_tile); }
  /// Both lists go by output channel, or are empty. `padding` is the zero point of the other operand.
  void write_terms(int padding, std::span<const float> biases, std::span<const float> scales,
                   std::int32_t* to) const;
};

}  // namespace inlay::detail::opencl

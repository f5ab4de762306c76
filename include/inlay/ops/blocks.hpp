#pragma once

#include <inlay/ops/products.hpp>

// Operators on a matrix of N rows and K columns that is quantised in blocks along each row, and stays packed:
//
//     w[n, k] = (code[n, k] - zero_point[n, k / block]) * scale[n, k / block]
//
//     codes        uint8 [N, blocks * block * bits / 8]: unsigned, lowest bits first, in whole blocks
//     scales       float32, float16 or bfloat16 [N, blocks]
//     zero points  uint8 [N, ceil(blocks * bits / 8)], packed like the codes, or floats [N, blocks].
//                  Without them, every zero point is 2^(bits - 1).
//     levels       float32 [2^bits], in place of zero points: w = levels[code] * scale

namespace inlay::op {

/// Where both operators have the matrix. The inputs between the codes and the scales are ProductInput's.
enum BlockInput : std::uint8_t {
  block_codes = product_weights,
  block_scales = product_slope + 1,
  block_zero_points,
  block_levels
};

struct BlockFormat {
  std::int64_t bits = 4;    ///< 2, 4 or 8.
  std::int64_t block = 32;  ///< A multiple of `least_block`.
  std::int64_t depth = 0;   ///< K, which is at least 1.

  static constexpr std::int64_t least_block = 16;

  std::int64_t blocks() const { return (depth + block - 1) / block; }
  std::int64_t row_bytes() const { return blocks() * block * bits / 8; }
  std::int64_t zero_point_bytes() const { return (blocks() * bits + 7) / 8; }

  void fields(FieldVisitor& visit) {
    visit("bits", bits);
    visit("block", block);
    visit("depth", depth);
  }
  /// Checks the format alone, after which its sizes cannot overflow.
  Status check() const;
  friend bool operator==(const BlockFormat&, const BlockFormat&) = default;
};

/// Reads such a matrix, for code where speed matters little. The optional tensors may be null.
struct BlockMatrix {
  BlockFormat format;
  const TensorInfo* codes = nullptr;
  const TensorInfo* scales = nullptr;
  const TensorInfo* zero_points = nullptr;
  const TensorInfo* levels = nullptr;

  static BlockMatrix of(const BlockFormat& format, OpInputs inputs);

  /// Checks the types and shapes, and gives N.
  Result<std::int64_t> check() const;

  /// Number `index` among those of `bits` that `bytes` holds.
  static int unpack(const std::uint8_t* bytes, std::int64_t index, std::int64_t bits) {
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
  }
  float scale(std::int64_t row, std::int64_t block) const;
  float zero_point(std::int64_t row, std::int64_t block) const;
  /// Writes the K weights of a row.
  void read_row(std::int64_t row, float* weights) const;
};

/// (x [..., K], codes, bias?, residual?, slope?, scales, zero points?, levels?) -> [..., N]: x times the
/// transposed matrix, with MatMul's epilogue.
struct BlockMatMul {
  static constexpr OpTraits traits{.name = "MatMulNBits",
                                   .kind = OpKind::product,
                                   .numbers = Numbers::stored,
                                   .min_inputs = 2,
                                   .max_inputs = 8};
  BlockFormat format;
  /// The least precision that x may be rounded to: 0 or 1 for float32, 2 for float16, 3 for bfloat16, and 4
  /// for 8-bit integers with a scale per block.
  std::int64_t accuracy_level = 0;
  Activation activation;

  bool allows_bytes() const { return accuracy_level == 4; }

  void fields(FieldVisitor& visit) {
    visit("format", format);
    visit("accuracy_level", accuracy_level);
    visit("activation", activation);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

/// (indices, codes, -, -, -, scales, zero points?, levels?) -> float32 [indices..., K]: rows of the matrix.
/// A negative index counts from the end.
struct BlockGather {
  static constexpr OpTraits traits{
      .name = "GatherBlockQuantized", .numbers = Numbers::stored, .min_inputs = 2, .max_inputs = 8};
  BlockFormat format;

  void fields(FieldVisitor& visit) { visit("format", format); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

}  // namespace inlay::op

#pragma once

#include <inlay/ops/blocks.hpp>

namespace inlay::op {

/// Where ExpertMatMul has its choices. Its other inputs are where BlockMatMul has them.
inline constexpr int expert_choices = product_residual;

/// (x [T, 1 or C, K], weights, bias? [experts, N], choices int64 [T, C], -, scales?, zero points?, levels?)
/// -> [T, C, N]: for each token and each of its choices, x times the transposed matrix of the chosen expert.
/// x, the bias and the result are float32. The matrices of the other experts are not read.
///
/// The experts' matrices lie one after another, as experts * N rows. With scales they are the codes of a
/// BlockMatrix. Without, they are float32, float16 or bfloat16 [experts * N, K], and `format` means nothing.
struct ExpertMatMul {
  static constexpr OpTraits traits{.name = "ExpertMatMul",
                                   .kind = OpKind::product,
                                   .numbers = Numbers::stored,
                                   .min_inputs = 2,
                                   .max_inputs = 8};
  std::int64_t experts = 1;
  BlockFormat format;
  /// As in BlockMatMul.
  std::int64_t accuracy_level = 0;

  void fields(FieldVisitor& visit) {
    visit("experts", experts);
    visit("format", format);
    visit("accuracy_level", accuracy_level);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

}  // namespace inlay::op

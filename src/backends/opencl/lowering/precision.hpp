#pragma once

#include <unordered_set>

#include <inlay/detail/backend/region.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay::detail::opencl {

/// The activation of a Conv, ConvTranspose, MatMul or BlockMatMul; null for any other operator.
const Activation* product_activation(const Op& op);
/// Whether it is Attention or GroupQueryAttention, whose first inputs are q, k and v.
bool is_attention(const Op& op);
bool is_norm(const Op& op);

/// Decides which of a region's values "precision": "fp16" stores as half.
class StoragePolicy {
 public:
  /// Without `allow_half`, every value is stored as its own type.
  StoragePolicy(const Region& region, bool allow_half);

  DataType storage(ValueId value) const {
    return halves_.contains(value) ? DataType::f16 : graph_[value].type;
  }
  /// Whether a product of the region may round this operand to half, wherever it is stored.
  bool fits_half(ValueId value) const { return roundable_.contains(value); }

 private:
  const Graph& graph_;
  std::unordered_set<ValueId> halves_;
  std::unordered_set<ValueId> roundable_;
};

}  // namespace inlay::detail::opencl

#pragma once

#include <cstdint>
#include <unordered_map>

#include <inlay/backend/region.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay::detail::opencl {

/// What can be said of a float value's size without seeing data, from least to most demanding.
enum class Magnitude : std::uint8_t {
  small,     ///< Bounded well inside half's range: a sigmoid, say, or a modest constant.
  ordinary,  ///< A network's activation, which "fp16" takes to fit in half.
  precise,   ///< Also taken to fit, but kept in fp32: graph inputs and the results of reductions.
  extreme,   ///< May overflow half or vanish in it: masks, squares, quotients.
};

/// The activation of a Conv, ConvTranspose or MatMul; null for any other operator.
const Activation* product_activation(const Op& op);

/// Decides which of a region's values "precision": "fp16" stores as half.
class StoragePolicy {
 public:
  /// Without `allow_half`, every value is stored as its own type.
  StoragePolicy(const Region& region, bool allow_half);

  DataType storage(ValueId value) const;
  /// Whether a product may round this operand to half, wherever it is stored.
  bool fits_half(ValueId value) const;

 private:
  Magnitude magnitude(ValueId value) const;
  Magnitude of_result(const Node& node) const;
  Magnitude of_binary(const Node& node) const;
  Magnitude largest_of_inputs(const Node& node) const;
  bool is_needed_wide(ValueId value) const;

  const Region& region_;
  const Graph& graph_;
  bool allow_half_;
  mutable std::unordered_map<ValueId, Magnitude> magnitudes_;  ///< Constants are measured on first use.
  std::unordered_map<ValueId, DataType> storage_;
};

}  // namespace inlay::detail::opencl

#pragma once

#include <optional>

#include "src/backends/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// A depthwise convolution with the one before it, the pointwise one or the pool after it, or both.
struct ConvBlock {
  NodeId expand = no_node;
  NodeId depthwise = no_node;
  NodeId project = no_node;
  NodeId pool = no_node;
};

std::optional<ConvBlock> find_block(NodeId first, const Lowering& lowering);
Result<Unit> lower_block(const ConvBlock& block, Lowering& lowering);

}  // namespace inlay::detail::cpu

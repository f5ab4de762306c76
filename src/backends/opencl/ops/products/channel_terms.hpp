#pragma once

#include <cstdint>

#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

// The host's side of channel_terms.cl: the epilogue of depthwise and quantised GEMMs.

namespace inlay::detail::opencl {

struct ChannelTerms {
  ChannelEpilogue argument;
  Memory table;
  bool in_steps = false;  ///< See ProductTerms.
};

/// Whether the weights are quantised, with at most one scale per output channel.
bool has_channel_scales(const Value& weights, int output_axis, std::size_t most_bytes);
/// The same, and x is quantised too, with one scale.
bool has_whole_operands(const Graph& graph, const Node& node, int output_axis, std::size_t most_bytes);
/// Refuses a GEMM whose bias or slope is not constant, or whose residual or output is not real.
Status check_channel_terms(const Graph& graph, const Node& node);

/// Packs the terms of `channels` output channels, or of 1 where all channels are alike, and adds the
/// epilogue to `source`. With `whole_sums` the kernel multiplies stored integers, and the terms scale them.
Result<ChannelTerms> prepare_channel_terms(const Lowering& lowering, const Node& node,
                                           const Activation& activation, std::int64_t channels,
                                           bool whole_sums, Source& source);

}  // namespace inlay::detail::opencl

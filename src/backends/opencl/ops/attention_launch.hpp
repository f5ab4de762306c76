#pragma once

#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

// The host's side of kernels/opencl/attention, for Attention and GroupQueryAttention.

namespace inlay::detail::opencl {

/// The kernel's argument; attention_problem.cl explains it. Launching fills in what depends on the tile.
struct AttentionProblem {
  Count query_tiles, heads, group, splits;
  cl_int4 q_strides{}, k_strides{}, v_strides{}, mask_strides{};
  cl_int queries = 0, keys = 0, key_width = 0, value_width = 0;
  float scale = 1;
  float empty_row = 0;
  cl_int zero_nan_rows = 0;
  // The rest is for a decoder's attention.
  float softcap = 0;
  cl_int causal = 0, window = 0;
  cl_int mask_keys = INT32_MAX;
  cl_int has_starts = 0, starts_stride = 0, has_sinks = 0;
  cl_int fault_code = 0;
};

struct Attention {
  AttentionProblem problem;
  std::int64_t batch = 1;
  Operand q, k, v, mask, y;
  bool masked = false;
  bool grouped = false;  ///< Whether it is a decoder's.
  Slot starts = Slot::fixed(), sinks = Slot::fixed(), fault = Slot::fixed();
  /// Flags at the mask's offsets, for a decoder's attention that replaces scores.
  std::optional<Slot> replaced;
};

/// The strides of the last four axes, of which a tensor may lack the first. Broadcast axes do not move.
cl_int4 strides_of(const Argument& argument);

/// Refuses keys or values, inputs 1 and 2, whose heads are too wide.
Status check_head_sizes(const Graph& graph, const Node& node);

/// A GroupQueryAttention on these operands, whose fault it adds to `step`.
Result<Attention> describe_grouped(const Node& node, std::span<const Placed> inputs, const Placed& result,
                                   LaunchStep& step);

/// Chooses a kernel, and adds its launches.
Status add_attention(const Setup& setup, LaunchStep& step, const Attention& attention, bool sizes_are_fixed);

}  // namespace inlay::detail::opencl

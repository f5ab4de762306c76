#pragma once

#include <inlay/detail/graph/op.hpp>

namespace inlay::op {

enum LinearAttentionInput : std::uint8_t {
  linear_queries,
  linear_keys,
  linear_values,
  linear_state,
  linear_decay,
  linear_beta
};

/// (q [B, S, Q, D], k [B, S, G, D], v [B, S, H, E], state [B, H, D, E], decay? [B, S, H, 1 or D],
/// beta? [B, S, H]) -> (y [B, S, max(Q, H), E], the final state), all float32. For each token in turn:
///
///     state = exp(decay) * state                          if there is a decay, which scales its rows
///     state = state + k (beta * (v - state^T k))^T        if there is a beta, and otherwise state + k v^T
///     y = state^T q
///
/// G divides H, and one of Q and H divides the other. Where there are fewer heads, each serves a run of
/// neighbours.
struct LinearAttention {
  static constexpr OpTraits traits{
      .name = "LinearAttention", .kind = OpKind::product, .min_inputs = 4, .max_inputs = 6, .max_outputs = 2};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

}  // namespace inlay::op

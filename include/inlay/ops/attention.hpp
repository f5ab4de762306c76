#pragma once

#include <inlay/detail/graph/op.hpp>

// The operators of a decoder. New tokens have their heads as [batch, tokens, heads, size], and a cache as
// [batch, heads, capacity, size]. `starts` is int64, [batch] or [1], and holds the position of the first new
// token. It is data and not a shape, so one plan serves a cache of any length.

namespace inlay::op {

/// (x [B, S, H, D], cos [B or 1, S, R], sin as cos), with 2R <= D. Turns each pair (a, b) among the first 2R
/// elements of a head into (a cos - b sin, a sin + b cos). Pair i is elements i and R + i, or 2i and 2i + 1
/// if `interleaved`.
struct Rotary {
  static constexpr OpTraits traits{.name = "RotaryEmbedding", .min_inputs = 3, .max_inputs = 3};
  bool interleaved = false;

  void fields(FieldVisitor& visit) { visit("interleaved", interleaved); }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
};

/// (cache [B, H, C, D], rows [B, S, H, D], starts) -> the cache with the rows from `starts` on replaced. The
/// rows are rounded to the cache's type, and must fit. If the result is given the cache's own memory, nothing
/// else is touched.
struct CacheAppend {
  static constexpr OpTraits traits{
      .name = "CacheAppend", .numbers = Numbers::stored, .min_inputs = 3, .max_inputs = 3};

  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs /*inputs*/, const Shape& /*output*/) const { return 0; }
};

enum AttentionInput : std::uint8_t {
  attention_queries,
  attention_keys,
  attention_values,
  attention_starts,
  attention_mask,
  attention_sinks,
  attention_replaced
};

/// (q [B, S, H, D], k [B, G, C, D], v [B, G, C, E], starts?, mask?, sinks?, replaced?) -> [B, S, H, E]:
/// softmax(cap(scale * q k^T) + mask) v, where each run of H / G query heads shares a head of k and v. Those
/// two have one type, which may be narrower than q's.
///
/// Query s is at position starts + s, with -S <= starts <= C - S; without `starts` that is C - S. The keys
/// from starts + S on, and those that `causal` or `window` hide, may hold anything. The mask is f32 and
/// broadcasts to [B, H, S, T]; unless T is 1, it hides the keys from T on. `sinks` is f32 [H]: one more score
/// for each head, whose value is zero. A query that is left no key gives zeros, and the last two attributes
/// are as in Attention. `replaced` is boolean, in the mask's shape: where it is set, the mask takes the place
/// of the score, even of a NaN, and is not added to it.
struct GroupQueryAttention {
  static constexpr OpTraits traits{
      .name = "GroupQueryAttention", .kind = OpKind::product, .min_inputs = 3, .max_inputs = 7};
  float scale = 1;
  /// Above zero, cap(x) is softcap * tanh(x / softcap).
  float softcap = 0;
  /// Hides the keys after a query's position.
  bool causal = false;
  /// Above zero, hides the keys that lie this many positions or more before it.
  std::int64_t window = 0;
  bool zero_masked_rows = true;
  bool zero_nan_rows = false;

  void fields(FieldVisitor& visit) {
    visit("scale", scale);
    visit("softcap", softcap);
    visit("causal", causal);
    visit("window", window);
    visit("zero_masked_rows", zero_masked_rows);
    visit("zero_nan_rows", zero_nan_rows);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

}  // namespace inlay::op

#pragma once

#include <optional>

#include "src/formats/formulas/term.hpp"

// The steps that attention operators share. Heads are held as [batch, sequence, heads, size].

namespace inlay::detail::onnx {

/// From [batch, sequence, heads * size].
Term split_heads(const Term& x, const Operand& heads);
Term merge_heads(const Term& x);
/// To and from [batch, heads, sequence, size], the layout of caches.
Term swap_heads(const Term& x);

/// Whether an axis is sure to have one size in both.
bool have_same_size(const Term& a, const Term& b, int axis);

/// [queries, keys]: how far each key lies after each query, with the first query at `first_position`.
/// The latter may be a column per batch, [batch, 1, 1, 1].
Term key_distances(const Term& queries, const Term& key_count, const Operand& first_position);

/// A list with an entry per batch, shaped to broadcast against scores.
Term per_batch(const Term& list);

/// softmax(cap(scale * q k^T) + mask) v, where there may be fewer key and value heads than query heads.
/// A query that the mask leaves no key gives zeros.
struct Attend {
  Term q;
  Term k;
  Term v;
  /// By default, 1 / sqrt(size).
  std::optional<float> scale;
  /// f32, to add to the scores [batch, heads, queries, keys]. May be absent.
  Term mask;
  float softcap = 0;
  /// int64, [batch] or [1]: how many of the keys count. By default all do. For the next two, the queries are
  /// at the positions of the last keys that count.
  Term lengths;
  bool causal = false;
  /// Above zero, hides the keys that lie this many positions or more before a query.
  std::int64_t window = 0;
  /// Whether the keys and values are those of a cache.
  bool cached = false;

  void add_to_mask(const Term& addend);
  /// Adds `penalty` wherever `allowed` is false.
  void allow_only(const Term& allowed, float penalty = -infinity);

  Term result() const;
  /// The result, then the scores as they are scaled, capped, masked and normalised.
  Terms stages() const;
};

}  // namespace inlay::detail::onnx

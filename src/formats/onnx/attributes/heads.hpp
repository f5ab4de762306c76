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

/// [queries, keys]: how far each key lies after each query, with the first query at `first_position`.
/// The latter may be a column per batch, [batch, 1, 1, 1].
Term key_distances(const Term& queries, const Term& keys, const Operand& first_position);

/// Rotates the first 2 * `half` elements of each head by angles given as [batch, sequence, half].
Term rotate(const Term& x, const Term& cos, const Term& sin, const Term& half, bool interleaved);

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

  void add_to_mask(const Term& addend);
  /// Adds `penalty` wherever `allowed` is false.
  void allow_only(const Term& allowed, float penalty = -infinity);

  Term result() const;
  /// The result, then the scores as they are scaled, capped, masked and normalised.
  Terms stages() const;
};

}  // namespace inlay::detail::onnx

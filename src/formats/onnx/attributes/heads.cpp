#include "src/formats/onnx/attributes/heads.hpp"

#include <cmath>

#include <inlay/ops/products.hpp>

namespace inlay::detail::onnx {
namespace {

/// Repeats each key or value head for the query heads that share it.
Term for_each_query_head(const Term& x, const Term& q) {
  if (x.size(2) == 1 || (is_number(x.size(2)) && x.size(2) == q.size(2))) return x;
  const Term repeated = expand(unsqueeze(x, {3}), {dim(q, 2) / dim(x, 2), 1});
  return reshape(repeated, {dims(x, 0, 2), dim(q, 2), dim(x, 3)});
}

/// The queries, and the number that their scores are still to be multiplied by.
std::pair<Term, float> scaled_queries(const Term& q, std::optional<float> scale) {
  if (scale) return {q, *scale};
  if (is_number(q.size(3)))
    return {q, 1 / std::sqrt(static_cast<float>(std::max<std::int64_t>(q.size(3), 1)))};
  return {q * unary(UnaryFunction::rsqrt, cast(dim(q, 3), q.type())), 1};
}

}  // namespace

Term split_heads(const Term& x, const Operand& heads) {
  x.expect_rank(3, "an input with joined heads");
  return reshape(x, {dims(x, 0, 2), heads, dim(x, 2) / heads});
}

Term merge_heads(const Term& x) { return reshape(x, {dims(x, 0, 2), dim(x, 2) * dim(x, 3)}); }

Term swap_heads(const Term& x) { return transpose(x, {0, 2, 1, 3}); }

Term key_distances(const Term& queries, const Term& keys, const Operand& first_position) {
  return range(dim(keys, 1)) - (unsqueeze(range(dim(queries, 1)), {1}) + first_position);
}

Term rotate(const Term& x, const Term& cos, const Term& sin, const Term& half, bool interleaved) {
  const Term end = half * 2;
  const Term first = interleaved ? slice(x, 3, 0, end, 2) : slice(x, 3, 0, half);
  const Term second = interleaved ? slice(x, 3, 1, end, 2) : slice(x, 3, half, end);
  const Term c = unsqueeze(slice(cos, -1, 0, half), {-2});
  const Term s = unsqueeze(slice(sin, -1, 0, half), {-2});
  Terms parts{first * c - second * s, first * s + second * c};
  if (interleaved) {
    parts = {reshape(concat({unsqueeze(parts[0], {4}), unsqueeze(parts[1], {4})}, 4), {dims(x, 0, 3), end})};
  }
  const Term rest = slice(x, 3, end, to_end);
  if (rest.size(3) != 0) parts.push_back(rest);
  return concat(parts, 3);
}

void Attend::add_to_mask(const Term& addend) {
  if (addend) mask = plus_optional(cast(addend, DataType::f32), mask);
}

void Attend::allow_only(const Term& allowed, float penalty) {
  add_to_mask(where(allowed, allowed.number(DataType::f32, 0), penalty));
}

Term Attend::result() const {
  if (softcap > 0 || q.type() == DataType::f64) return stages()[0];
  const auto [queries, factor] = scaled_queries(q, scale);
  return emit(op::Attention{.scale = factor, .zero_masked_rows = true},
              {queries, for_each_query_head(k, q), for_each_query_head(cast(v, q.type()), q), mask});
}

Terms Attend::stages() const {
  const auto [queries, factor] = scaled_queries(widened(q), scale);
  const auto operand = [&](const Term& x) {
    return swap_heads(for_each_query_head(cast(x, widened(q).type()), q));
  };
  const Term scores = scaled(matmul(swap_heads(queries), operand(k), true), factor);
  const Term capped = softcap > 0 ? unary(UnaryFunction::tanh, scores / softcap) * softcap : scores;
  const Term masked = mask ? capped + cast(mask, scores.type()) : capped;
  Term weights = emit(op::Softmax{}, {masked});
  if (mask) weights = where(equal(largest_along(expand(mask, {1}), -1), -infinity), 0, weights);
  Terms all{swap_heads(matmul(weights, operand(v))), scores, capped, masked, weights};
  for (Term& stage : all) stage = cast(stage, q.type());
  return all;
}

}  // namespace inlay::detail::onnx

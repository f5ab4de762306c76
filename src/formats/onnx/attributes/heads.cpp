#include "src/formats/onnx/attributes/heads.hpp"

#include <cmath>

#include <inlay/ops/attention.hpp>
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

bool have_same_size(const Term& a, const Term& b, int axis) {
  return a.shape().rank() > axis && b.shape().rank() > axis && a.shape()[axis] == b.shape()[axis];
}

Term key_distances(const Term& queries, const Term& key_count, const Operand& first_position) {
  return range(key_count) - (unsqueeze(range(dim(queries, 1)), {1}) + first_position);
}

Term per_batch(const Term& list) { return reshape(cast(list, DataType::i64), {-1, 1, 1, 1}); }

void Attend::add_to_mask(const Term& addend) {
  if (addend) mask = plus_optional(cast(addend, DataType::f32), mask);
}

void Attend::allow_only(const Term& allowed, float penalty) {
  add_to_mask(where(allowed, allowed.number(DataType::f32, 0), penalty));
}

Term Attend::result() const {
  if (q.type() == DataType::f64) return stages()[0];
  const auto [queries, factor] = scaled_queries(q, scale);
  const Term values = cast(v, q.type());
  const bool grouped = is_number(q.size(2)) ? q.size(2) != k.size(2) : !have_same_size(q, k, 2);
  if (!grouped && !cached && !lengths && !causal && window == 0 && !(softcap > 0))
    return emit(op::Attention{.scale = factor, .zero_masked_rows = true}, {queries, k, values, mask});
  // With lengths a mask may stop short of the keys, and otherwise it may not.
  const bool may_be_short =
      mask && !lengths && !(mask.has_rank() && (mask.rank() == 0 || mask.size(-1) == 1));
  const op::GroupQueryAttention op{factor, softcap > 0 ? softcap : 0, causal, window};
  return emit(op, {queries, swap_heads(k), swap_heads(values), lengths ? lengths - dim(q, 1) : Term(),
                   may_be_short ? expand(mask, {dim(k, 1)}) : mask});
}

Terms Attend::stages() const {
  if (lengths || causal || window > 0) {
    Attend masked{q, k, v, scale, mask, softcap};
    const Term end = lengths ? per_batch(lengths) : dim(k, 1);
    const Term distances = key_distances(q, dim(k, 1), end - dim(q, 1));
    masked.allow_only(causal ? less_equal(distances, 0) : less(range(dim(k, 1)), end));
    if (window > 0) masked.allow_only(less(-window, distances));
    return masked.stages();
  }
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

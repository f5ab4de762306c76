#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include <inlay/detail/ops/products/products-inl.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/attention.hpp>

namespace inlay::detail {

/// The shape of a float tensor of heads.
inline Result<Shape> check_heads(const char* what, const TensorInfo& heads) {
  INLAY_TRY(check_float(what, heads));
  INLAY_TRY(check_rank(what, heads.shape, 4, 4));
  return with_rank(heads.shape, 4);
}

/// What a dimension that may be broadcast to `size` has to be.
constexpr std::int64_t one_or(std::int64_t given, std::int64_t size) { return given == 1 ? 1 : size; }

inline Status check_starts(const TensorInfo& starts, std::int64_t batch) {
  INLAY_TRY(check_same_type("the starts", starts, DataType::i64));
  INLAY_TRY(check_rank("the starts", starts.shape, 1, 1));
  return check_shape("the starts", starts.shape, {one_or(with_rank(starts.shape, 1)[0], batch)});
}

inline Result<std::int64_t> start_of(const TensorInfo& starts, std::int64_t batch, std::int64_t least,
                                     std::int64_t tokens, std::int64_t capacity) {
  const std::int64_t start = starts.as<std::int64_t>()[starts.shape[0] == 1 ? 0 : batch];
  if (start >= least && start <= capacity - tokens) return start;
  return fail(ErrorCode::invalid_argument, tokens, " tokens from position ", start,
              " on do not fit a cache of ", capacity);
}

/// The operands of GroupQueryAttention, widened.
class GroupedHeads {
 public:
  explicit GroupedHeads(OpInputs inputs) : inputs_(inputs) {
    if (!inputs.has(op::attention_mask)) return;
    const Shape& mask = inputs[op::attention_mask].shape;
    mask_strides_ = broadcast_strides(mask, joined(Shape::filled(4 - mask.rank(), 1), mask));
    if (mask.rank() != 0 && mask.back() != 1) masked_from = mask.back();
  }

  /// The last axis of q, k or v.
  const double* row(int input, std::int64_t i, std::int64_t j, std::int64_t k) {
    const Shape& shape = inputs_[input].shape;
    rows_[input].resize(static_cast<std::size_t>(shape[3]));
    load_run(inputs_[input].view(), ((i * shape[1] + j) * shape[2] + k) * shape[3], 1, shape[3],
             rows_[input].data());
    return rows_[input].data();
  }

  double masked(double score, const std::array<std::int64_t, 4>& at) const {
    if (!inputs_.has(op::attention_mask)) return score;
    std::int64_t offset = 0;
    for (int axis = 0; axis < 4; ++axis) offset += at[axis] * mask_strides_[axis];
    if (inputs_.has(op::attention_replaced) && inputs_[op::attention_replaced].real(offset) != 0) score = 0;
    // The sum is rounded as the separate operators would: the lowest float swallows any score.
    return static_cast<float>(score + inputs_[op::attention_mask].real(offset));
  }

  std::int64_t masked_from = oversized;

 private:
  OpInputs inputs_;
  std::vector<double> rows_[3];
  Shape mask_strides_;
};

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status Rotary::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const Shape x, detail::check_heads("the input", inputs[0]));
  INLAY_TRY(detail::check_rank("the cosines", inputs[1].shape, 3, 3));
  const Shape angles = detail::with_rank(inputs[1].shape, 3);
  INLAY_TRY(detail::check_same_type("the cosines", inputs[1], inputs[0].type));
  INLAY_TRY(detail::check_same_type("the sines", inputs[2], inputs[0].type));
  INLAY_TRY(detail::check_shape("the cosines", angles, {detail::one_or(angles[0], x[0]), x[1], angles[2]}));
  INLAY_TRY(detail::check_shape("the sines", inputs[2].shape, angles));
  if (is_number(x[3]) && angles[2] > x[3] / 2)
    return detail::invalid("a head of size ", x[3], " has fewer than ", angles[2], " pairs to turn");
  detail::describe(outputs, 0, inputs[0].type, x);
  return {};
}

INLAY_INLINE Status Rotary::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = outputs[0].shape;
  const std::int64_t pairs = inputs[1].shape[2];
  INLAY_ASSIGN(AnyTensor result, detail::numbers_of(inputs[0], DataType::f64));
  auto* x = static_cast<double*>(result.data());
  for (std::int64_t head = 0; head < shape.count(0, 3); ++head, x += shape[3]) {
    const std::int64_t angles = head / shape[2] % inputs[1].shape.count(0, 2) * pairs;
    for (std::int64_t i = 0; i < pairs; ++i) {
      const double cos = inputs[1].real(angles + i);
      const double sin = inputs[2].real(angles + i);
      double& a = x[interleaved ? 2 * i : i];
      double& b = x[interleaved ? 2 * i + 1 : pairs + i];
      b = std::exchange(a, a * cos - b * sin) * sin + b * cos;
    }
  }
  detail::store_numbers(result, outputs[0], nullptr);
  return {};
}

INLAY_INLINE Status CacheAppend::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const Shape cache, detail::check_heads("the cache", inputs[0]));
  INLAY_ASSIGN(const Shape rows, detail::check_heads("the rows", inputs[1]));
  if (inputs[0].is_quantized() || inputs[1].is_quantized())
    return fail(ErrorCode::unsupported, "a cache cannot be quantised");
  INLAY_TRY(detail::check_shape("the rows", rows, {cache[0], rows[1], cache[1], cache[3]}));
  INLAY_TRY(detail::check_starts(inputs[2], cache[0]));
  if (is_number(cache[2]) && rows[1] > cache[2])
    return detail::invalid(rows[1], " tokens do not fit a cache of ", cache[2]);
  detail::describe(outputs, 0, inputs[0].type,
                   {detail::better_known(cache[0], rows[0]), detail::better_known(cache[1], rows[2]),
                    cache[2], detail::better_known(cache[3], rows[3])});
  return {};
}

INLAY_INLINE Status CacheAppend::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& cache = outputs[0].shape;
  const std::int64_t tokens = inputs[1].shape[1];
  if (outputs[0].data != inputs[0].data.get())
    std::memcpy(outputs[0].data, inputs[0].data.get(), outputs[0].bytes());
  std::vector<double> head(static_cast<std::size_t>(cache[3]));
  for (std::int64_t row = 0; row < inputs[1].shape.count(0, 3); ++row) {
    const std::int64_t batch = row / (tokens * cache[1]);
    INLAY_ASSIGN(const std::int64_t start, detail::start_of(inputs[2], batch, 0, tokens, cache[2]));
    const std::int64_t place =
        (batch * cache[1] + row % cache[1]) * cache[2] + start + row / cache[1] % tokens;
    detail::load_run(inputs[1].view(), row * cache[3], 1, cache[3], head.data());
    detail::store_run(head.data(), cache[3], outputs[0], place * cache[3]);
  }
  return {};
}

INLAY_INLINE Status GroupQueryAttention::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const Shape q, detail::check_heads("the queries", inputs[attention_queries]));
  INLAY_ASSIGN(const Shape k, detail::check_heads("the keys", inputs[attention_keys]));
  INLAY_ASSIGN(const Shape v, detail::check_heads("the values", inputs[attention_values]));
  INLAY_TRY(detail::check_same_type("the values", inputs[attention_values], inputs[attention_keys].type));
  INLAY_TRY(detail::check_shape("the keys", k, {q[0], k[1], k[2], q[3]}));
  INLAY_TRY(detail::check_shape("the values", v, {k[0], k[1], k[2], v[3]}));
  if (is_number(q[2]) && is_number(k[1]) && (k[1] == 0 || q[2] % k[1] != 0))
    return detail::invalid(q[2], " query heads cannot share ", k[1], " key heads");
  if (window < 0 || window > detail::oversized || !(softcap >= 0))
    return detail::invalid("the window cannot be ", window, " with a cap of ", softcap);
  if (inputs.has(attention_starts)) INLAY_TRY(detail::check_starts(inputs[attention_starts], q[0]));
  if (inputs.has(attention_mask)) {
    const TensorInfo& mask = inputs[attention_mask];
    INLAY_TRY(detail::check_same_type("the mask", mask, DataType::f32));
    const Shape scores{q[0], q[2], q[1], mask.shape.rank() > 0 ? mask.shape.back() : 1};
    INLAY_ASSIGN(const Shape masked, detail::broadcast_shapes(mask.shape, scores));
    INLAY_TRY(detail::check_shape("the broadcast mask", masked, scores));
  }
  if (inputs.has(attention_replaced)) {
    if (!inputs.has(attention_mask)) return detail::invalid("scores cannot be replaced without a mask");
    const TensorInfo& replaced = inputs[attention_replaced];
    INLAY_TRY(detail::check_same_type("the flags", replaced, DataType::boolean));
    if (const Shape& mask = inputs[attention_mask].shape; mask.has_rank())
      INLAY_TRY(detail::check_shape("the flags", replaced.shape, mask));
  }
  if (inputs.has(attention_sinks)) {
    INLAY_TRY(detail::check_same_type("the sinks", inputs[attention_sinks], DataType::f32));
    INLAY_TRY(detail::check_shape("the sinks", inputs[attention_sinks].shape, {q[2]}));
  }
  detail::describe(outputs, 0, inputs[attention_queries].type, {q[0], q[1], q[2], v[3]});
  return {};
}

INLAY_INLINE Status GroupQueryAttention::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = outputs[0].shape;
  const Shape& keys = inputs[attention_keys].shape;
  detail::GroupedHeads heads(inputs);
  INLAY_ASSIGN(AnyTensor result, detail::zeros(DataType::f64, shape));
  std::vector<double> scores;
  auto* y = static_cast<double*>(result.data());
  for (std::int64_t row = 0; row < shape.count(0, 3); ++row, y += shape[3]) {
    const std::int64_t batch = row / (shape[1] * shape[2]);
    const std::int64_t query = row / shape[2] % shape[1];
    const std::int64_t head = row % shape[2];
    const std::int64_t group = head / (shape[2] / keys[1]);
    std::int64_t start = keys[2] - shape[1];
    if (inputs.has(attention_starts)) {
      INLAY_ASSIGN(start, detail::start_of(inputs[attention_starts], batch, -shape[1], shape[1], keys[2]));
    }
    const std::int64_t first = window > 0 ? std::max<std::int64_t>(0, start + query + 1 - window) : 0;
    const std::int64_t end = std::min(start + (causal ? query + 1 : shape[1]), heads.masked_from);
    if (first >= end) continue;
    const double* q = heads.row(attention_queries, batch, query, head);
    scores.clear();
    for (std::int64_t key = first; key < end; ++key) {
      const double score = scale * detail::dot(q, heads.row(attention_keys, batch, group, key), keys[3]);
      scores.push_back(heads.masked(softcap > 0 ? softcap * std::tanh(score / softcap) : score,
                                    {batch, head, query, key}));
    }
    if (inputs.has(attention_sinks)) scores.push_back(inputs[attention_sinks].real(head));
    detail::attention_weights(scores, zero_masked_rows);
    if (zero_nan_rows && std::isnan(scores[0])) std::fill(scores.begin(), scores.end(), 0);
    for (std::int64_t key = first; key < end; ++key) {
      const double* value = heads.row(attention_values, batch, group, key);
      for (std::int64_t i = 0; i < shape[3]; ++i) y[i] += scores[key - first] * value[i];
    }
  }
  detail::store_numbers(result, outputs[0], nullptr);
  return {};
}

/// For a full cache, since its length is not a shape.
INLAY_INLINE double GroupQueryAttention::operations(OpInputs inputs, const Shape& output) const {
  const Shape& keys = inputs[attention_keys].shape;
  const std::int64_t seen = window > 0 ? std::min(window, keys[2]) : keys[2];
  return 2 * static_cast<double>(output.count(0, 3)) * static_cast<double>(seen) *
         static_cast<double>(keys[3] + output[3]);
}

}  // namespace inlay::op

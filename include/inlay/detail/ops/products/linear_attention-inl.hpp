#pragma once

#include <algorithm>
#include <cmath>

#include <inlay/detail/ops/attention-inl.hpp>
#include <inlay/ops/linear_attention.hpp>

namespace inlay::detail {

/// Whether `part` heads may each serve the same number of `whole`.
constexpr bool may_share(std::int64_t part, std::int64_t whole) {
  return !is_number(part) || !is_number(whole) || (part > 0 && whole > 0 && whole % part == 0);
}

/// Takes one head's state [D, E] past a token. `head` counts over the batch, the tokens and H.
inline void advance_state(OpInputs inputs, std::int64_t head, double* state) {
  const Shape& shape = inputs[op::linear_state].shape;
  const std::int64_t sharers = shape[1] / inputs[op::linear_keys].shape[2];
  const float* k = inputs[op::linear_keys].as<float>() + head / sharers * shape[2];
  for (std::int64_t row = 0; row < shape[2] && inputs.has(op::linear_decay); ++row) {
    const TensorInfo& decay = inputs[op::linear_decay];
    const double factor = std::exp(decay.real(decay.shape[3] == 1 ? head : head * shape[2] + row));
    for (std::int64_t column = 0; column < shape[3]; ++column) state[row * shape[3] + column] *= factor;
  }
  for (std::int64_t column = 0; column < shape[3]; ++column) {
    double change = inputs[op::linear_values].real(head * shape[3] + column);
    if (inputs.has(op::linear_beta)) {
      for (std::int64_t row = 0; row < shape[2]; ++row) change -= k[row] * state[row * shape[3] + column];
      change *= inputs[op::linear_beta].real(head);
    }
    for (std::int64_t row = 0; row < shape[2]; ++row) state[row * shape[3] + column] += k[row] * change;
  }
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status LinearAttention::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  for (int input = 0; input <= linear_beta; ++input) {
    if (inputs.has(input)) INLAY_TRY(detail::check_same_type("each input", inputs[input], DataType::f32));
  }
  INLAY_ASSIGN(const Shape q, detail::check_heads("the queries", inputs[linear_queries]));
  INLAY_ASSIGN(const Shape k, detail::check_heads("the keys", inputs[linear_keys]));
  INLAY_ASSIGN(const Shape v, detail::check_heads("the values", inputs[linear_values]));
  INLAY_TRY(detail::check_shape("the keys", k, {q[0], q[1], k[2], q[3]}));
  INLAY_TRY(detail::check_shape("the values", v, {q[0], q[1], v[2], v[3]}));
  const Shape state{q[0], v[2], q[3], v[3]};
  INLAY_TRY(detail::check_shape("the state", inputs[linear_state].shape, state));
  if (!detail::may_share(k[2], v[2]) || !(detail::may_share(q[2], v[2]) || detail::may_share(v[2], q[2])))
    return detail::invalid(q[2], " query heads and ", k[2], " key heads do not go with ", v[2],
                           " value heads");
  if (inputs.has(linear_decay)) {
    INLAY_ASSIGN(const Shape decay, detail::check_heads("the decay", inputs[linear_decay]));
    INLAY_TRY(detail::check_shape("the decay", decay, {q[0], q[1], v[2], detail::one_or(decay[3], q[3])}));
  }
  if (inputs.has(linear_beta))
    INLAY_TRY(detail::check_shape("beta", inputs[linear_beta].shape, {q[0], q[1], v[2]}));
  const std::int64_t heads = is_number(q[2]) && is_number(v[2]) ? std::max(q[2], v[2]) : unknown_dim;
  detail::describe(outputs, 0, DataType::f32, {q[0], q[1], heads, v[3]});
  detail::describe(outputs, 1, DataType::f32, state);
  return {};
}

INLAY_INLINE Status LinearAttention::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = outputs[0].shape;
  const Shape& queries = inputs[linear_queries].shape;
  const std::int64_t heads = inputs[linear_values].shape[2];
  INLAY_ASSIGN(AnyTensor states, detail::numbers_of(inputs[linear_state], DataType::f64));
  auto* y = static_cast<float*>(outputs[0].data);
  for (std::int64_t row = 0; row < shape.count(0, 3); ++row) {
    const std::int64_t head = row / (shape[2] / heads);
    double* state = static_cast<double*>(states.data()) +
                    (head / (heads * shape[1]) * heads + head % heads) * queries[3] * shape[3];
    if (row % (shape[2] / heads) == 0) detail::advance_state(inputs, head, state);
    const float* q = inputs[linear_queries].as<float>() + row / (shape[2] / queries[2]) * queries[3];
    for (std::int64_t column = 0; column < shape[3]; ++column) {
      double sum = 0;
      for (std::int64_t i = 0; i < queries[3]; ++i) sum += q[i] * state[i * shape[3] + column];
      *y++ = static_cast<float>(sum);
    }
  }
  if (outputs.size() > 1) detail::store_numbers(states, outputs[1], nullptr);
  return {};
}

INLAY_INLINE double LinearAttention::operations(OpInputs inputs, const Shape& output) const {
  return 7 * static_cast<double>(output.count()) * static_cast<double>(inputs[linear_queries].shape[3]);
}

}  // namespace inlay::op

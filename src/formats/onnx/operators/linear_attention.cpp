#include <cmath>

#include <inlay/ops/linear_attention.hpp>
#include <inlay/ops/products.hpp>

#include "src/formats/formulas/indexing.hpp"
#include "src/formats/onnx/attributes/heads.hpp"
#include "src/formats/onnx/call.hpp"

// The layers that carry a state of a fixed size in place of a cache, and their gates.

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;

Term as_f32(const Term& x) { return x ? cast(x, DataType::f32) : x; }

Term zeros(const Term& like, const std::vector<Operand>& sizes) { return expand(like.number(0), sizes); }

/// Refuses the attributes that serve only speculative decoding, or only one of ONNX Runtime's providers.
void forbid_attributes(const Call& call, std::initializer_list<std::string_view> attributes) {
  for (const std::string_view attribute : attributes) {
    if (call.integer(attribute, 0) != 0) unsupported(attribute);
  }
}

Terms causal_conv_with_state(const Call& call) {
  forbid_attributes(call, {"input_channel_offset", "input_channels", "state_length", "state_update_capacity",
                           "state_window"});
  if (call.integer("ndim", 1) != 1) unsupported("more than one spatial axis");
  const bool channels_last = call.flag("channels_last");
  const std::int64_t state_layout = call.integer("state_channels_last", -1);
  if (state_layout != -1 && (state_layout != 0) != channels_last) unsupported("state_channels_last");
  const Term input = call.input(0);
  const Term filter = call.input(1);
  filter.expect_rank(3, "the weight");
  if (!is_number(filter.size(0))) unsupported("a number of channels that is not known until the model runs");
  const std::int64_t dilation = call.positive("dilation", 1);

  const auto rows = [&](const Term& x) {
    return channels_last ? reshape(x, {dims(x, 0, 2), dim(filter, 0)}) : transpose(x, {0, 2, 1});
  };
  const auto restored = [&](const Term& x) {
    return channels_last ? reshape(x, {dims(x, 0, 2), dims(input, 2)}) : transpose(x, {0, 2, 1});
  };
  const Term x = rows(input);
  const Term held = (dim(filter, 2) - 1) * dilation;
  const std::vector<Operand> past_sizes{dim(x, 0), held, dim(filter, 0)};
  const Term past = call.optional(3) ? reshape(rows(call.input(3)), past_sizes) : zeros(x, past_sizes);
  const Term all = concat({past, x}, 1);
  const op::Conv conv{{.dilations = {dilation}}, filter.size(0), op::FilterLayout::oihw};
  Term y = x.size(1) == 0 ? x : reshape(emit(conv, {all, filter, call.optional(2)}), {dims(x)});
  if (call.choice("activation", {"none", "silu", "swish"}) != 0) y = unary(U::silu, y);
  return {restored(y), restored(reshape(slice(all, 1, dim(x, 1), to_end), past_sizes))};
}

/// Which of the optional terms a recurrence has.
struct UpdateRule {
  explicit UpdateRule(const Call& call) {
    const int rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    decays = rule <= 1;
    corrects = rule % 2 == 0;
  }

  bool decays;
  bool corrects;
};

/// The operands are those of op::LinearAttention, in f32. The state may be absent.
Terms recur(const Call& call, Terms operands) {
  Term& q = operands[op::linear_queries];
  const Term v = operands[op::linear_values];
  if (!operands[op::linear_state])
    operands[op::linear_state] = zeros(v, {dim(v, 0), dim(v, 2), dim(q, 3), dim(v, 3)});
  const float scale = call.real("scale", 0);
  q = scale != 0 ? scaled(q, scale) : q * unary(U::rsqrt, as_f32(dim(q, 3)));
  return emit_many(op::LinearAttention{}, operands, 2);
}

Terms linear_attention(const Call& call) {
  forbid_attributes(call, {"state_window"});
  const UpdateRule rule(call);
  const std::int64_t heads =
      call.positive(call.integer("v_num_heads", 0) != 0 ? "v_num_heads" : "kv_num_heads");
  const Term q = split_heads(as_f32(call.input(0)), call.positive("q_num_heads"));
  const Term k = split_heads(as_f32(call.input(1)), dim(call.input(1), 2) / dim(q, 3));
  const Term v = split_heads(as_f32(call.input(2)), heads);
  const Term past = call.optional(3);
  const Term decay = rule.decays ? split_heads(as_f32(call.input(4)), heads) : Term();
  const Term beta = rule.corrects ? expand(as_f32(call.input(5)), {heads}) : Term();
  const Terms results = recur(call, {q, k, v, as_f32(past), decay, beta});
  const DataType type = call.input(0).type();
  const DataType state_type = past ? past.type() : type;
  Terms outputs{cast(merge_heads(results[0]), type), cast(results[1], state_type)};
  if (!call.wants(2)) return outputs;
  // Unit vectors as queries read each token's state, row by row.
  const Term size = dim(q, 3);
  const Term units = expand(as_f32(identity_mask(size)), {dims(v, 0, 3), size, size});
  const Term start = past ? as_f32(past) : zeros(v, {dims(results[1])});
  const Terms rows =
      emit_many(op::LinearAttention{},
                {reshape(units, {dims(v, 0, 2), size * heads, size}), k, v, start, decay, beta}, 2);
  outputs.push_back(cast(reshape(rows[0], {dims(v, 0, 3), size, dim(v, 3)}), state_type));
  return outputs;
}

/// The logarithm of GatedDeltaNet's decay, from its input as [batch, tokens, heads, 1 or size].
Term activated_decay(const Call& call, const Term& raw) {
  const int function = call.choice("gate_activation", {"none", "softplus", "qwen", "sigmoid", "kda"});
  if (function == 0) return raw;
  const Term rate = unsqueeze(unary(U::exp, call.input(7)), {1});
  const Term x = raw + reshape(call.input(8), {dim(raw, 2), product(dims(call.input(8))) / dim(raw, 2)});
  if (function <= 2) return unary(U::softplus, x) * unary(U::neg, rate);
  return unary(U::sigmoid, x * rate) * call.real("gate_lower_bound", -5);
}

Terms gated_delta_net(const Call& call) {
  forbid_attributes(call, {"state_update_capacity"});
  call.forbid_input(3, "cu_seqlens");
  const UpdateRule rule(call);
  const Term input = call.input(0);
  const bool packed = !call.optional(1);
  // The tokens of all sequences may share one axis, and then only the state tells how many there are.
  const int token_axes = input.rank() - (packed ? 1 : 2);
  require(token_axes == 1 || token_axes == 2, "the query cannot have the shape ", input.shape());
  const auto batched = [&](int index) {
    const Term x = as_f32(call.input(index));
    if (token_axes == 2) return x;
    const Term batch = dim(call.input(6), 0);
    return reshape(x, {batch, dim(x, 0) / batch, dims(x, 1)});
  };
  const Term state = call.optional(6) ? transpose(call.input(6), {0, 1, 3, 2}) : Term();
  Terms operands{batched(0), {}, {}, state, {}, {}};
  if (packed) {
    const Term all = operands[0];
    const Term width = (dim(all, 2) - dim(state, 1) * dim(state, 3)) / 2;
    operands[0] = split_heads(slice(all, 2, 0, width), width / dim(state, 2));
    operands[1] = split_heads(slice(all, 2, width, width * 2), width / dim(state, 2));
    operands[2] = split_heads(slice(all, 2, width * 2, to_end), dim(state, 1));
  } else {
    operands[1] = batched(1);
    operands[2] = batched(2);
  }
  for (int index = 0; index < 2 && call.flag("qk_l2_norm"); ++index) {
    Term& x = operands[index];
    x = x * unary(U::rsqrt, sum_along(unary(U::square, x), -1) + 1e-12);
  }
  if (rule.decays) {
    const Term raw = batched(4);
    operands[op::linear_decay] = activated_decay(call, raw.rank() == 3 ? unsqueeze(raw, {3}) : raw);
  }
  if (rule.corrects) {
    const bool squashed = call.choice("beta_activation", {"none", "sigmoid"}) != 0;
    operands[op::linear_beta] = squashed ? unary(U::sigmoid, batched(5)) : batched(5);
  }
  const Terms results = recur(call, operands);
  const Term y = reshape(results[0], {dims(input, 0, token_axes), dims(results[0], 2)});
  return {cast(y, input.type()), transpose(results[1], {0, 1, 3, 2})};
}

Terms linear_attention_gate(const Call& call) {
  const Term a = call.input(0);
  const Term decay = unary(U::softplus, as_f32(a) + call.input(1)) * call.input(2);
  return {cast(decay, a.type()), call.wants(1) ? unary(U::sigmoid, call.input(3)) : Term()};
}

Terms gated_rms_norm(const Call& call) {
  const Term x = call.input(0);
  const Term size = dim(call.input(1), 0);
  const Term groups = reshape(as_f32(x), {dims(x, 0, -1), dim(x, -1) / size, size});
  const Term y = emit(op::Normalize{-1, call.real("epsilon", 1e-5F), true}, {groups, as_f32(call.input(1))});
  const U gate = call.choice("activation", {"silu", "swish", "sigmoid"}) == 2 ? U::sigmoid : U::silu;
  return {cast(reshape(y, {dims(x)}) * unary(gate, as_f32(call.input(2))), x.type())};
}

constexpr Operator table[] = {
    {"CausalConvWithState", 27, 4, "activation dilation", causal_conv_with_state},
    {"LinearAttention", 27, 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
     linear_attention},
    {"CausalConvWithState", 1, 4,
     "activation channels_last dilation input_channel_offset input_channels ndim state_channels_last "
     "state_length state_update_capacity state_window",
     causal_conv_with_state, microsoft},
    {"GatedDeltaNet", 1, 11,
     "beta_activation chunk_size gate_activation gate_lower_bound qk_l2_norm scale state_update_capacity "
     "update_rule",
     gated_delta_net, microsoft},
    {"GatedRMSNorm", 1, 3, "activation epsilon", gated_rms_norm, microsoft},
    {"LinearAttention", 1, 6, "chunk_size kv_num_heads q_num_heads scale state_window update_rule",
     linear_attention, microsoft},
    {"LinearAttentionGate", 1, 4, "", linear_attention_gate, microsoft},
};

}  // namespace

std::span<const Operator> linear_attention_operators() { return table; }

}  // namespace inlay::detail::onnx

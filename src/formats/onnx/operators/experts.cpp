#include <inlay/ops/experts.hpp>
#include <inlay/ops/movement.hpp>

#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/tensors.hpp"

// ONNX Runtime's mixtures of experts. Routing and activations are formulas around op::ExpertMatMul.

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;

/// The experts that each token goes to, and their shares of its result. Both are [tokens, k].
struct Routing {
  Term choices;
  Term shares;
};

/// Phi-3.5-MoE's: each of two experts competes only with those whose logits are within 2% of its own.
Term sparse_mixer_shares(const Term& logits, const Terms& best) {
  const Term all = unsqueeze(logits, {1});
  const Term own = unsqueeze(best[0], {2});
  const Term far = less(maximum(unary(U::abs, all), own) * 0.02, own - all);
  const Term first = equal(range(dim(logits, 1)), unsqueeze(slice(best[1], 1, 0, 1), {2}));
  const Term taken = both(first, equal(unsqueeze(logits.list({0, 1}), {1}), 1));
  const Term odds = where(far, 0, where(taken, 0, unary(U::exp, all - own)));
  return 1 / squeeze(sum_along(odds, 2), {2});
}

Routing route(const Call& call, const Term& given_shares) {
  const Term given = call.input(1);
  given.expect_rank(2, "router_probs");
  const Term logits = reshape(cast(given, DataType::f32), {dim(given, 0), dim(call.input(2), 0)});
  const std::int64_t count = call.positive("k", 1);
  const Terms best = emit_many(op::TopK{}, {logits, logits.list({count})}, 2);
  const bool normalized = call.flag("normalize_routing_weights");
  const auto chosen = [&](const Term& all) { return emit(op::GatherElements{1}, {all, best[1]}); };
  if (call.flag("use_sparse_mixer")) {
    require(count == 2, "the sparse mixer chooses two experts, not ", count);
    return {best[1], sparse_mixer_shares(logits, best)};
  }
  if (given_shares) {
    const Term shares = chosen(cast(given_shares, DataType::f32));
    if (!normalized) return {best[1], shares};
    const Term sum = sum_along(shares, 1);
    return {best[1], where(equal(sum, 0), 0, shares / sum)};
  }
  return {best[1], normalized ? emit(op::Softmax{}, {best[0]}) : chosen(emit(op::Softmax{}, {logits}))};
}

/// One of the three layers of all the experts, without its input and choices. May be absent.
struct Layer {
  op::ExpertMatMul op;
  Term weights;
  Term bias;
  Term scales;
  Term zero_points;

  Term operator()(const Term& x, const Term& choices) const {
    const Term wide_bias = bias ? cast(bias, DataType::f32) : bias;
    return emit(op, {x, weights, wide_bias, choices, {}, scales, zero_points});
  }
};

Layer float_layer(const Term& weights, const Term& bias) {
  if (!weights) return {};
  weights.expect_rank(3, "the experts' weights");
  if (!weights.shape().is_static()) unsupported("experts whose size is not known until the model runs");
  return {{.experts = weights.size(0)}, flatten(weights, 2), bias};
}

/// `number` is 1, 2 or 3.
Layer quantized_layer(const Call& call, int number) {
  Layer layer = float_layer(call.optional(3 * number - 1), call.optional(3 * number + 1));
  if (!layer.weights) return layer;
  op::BlockFormat& format = layer.op.format;
  format.bits =
      call.integer(text("fc", number, "_expert_weight_bits"), call.integer("expert_weight_bits", 4));
  if (format.bits != 2 && format.bits != 4 && format.bits != 8)
    unsupported("weights of ", format.bits, " bits");
  const std::int64_t rows = layer.weights.size(0);
  const std::int64_t row_bytes = layer.weights.size(1);
  format.depth = row_bytes * 8 / format.bits;
  const Term scales = call.input(3 * number);
  const bool blocked = scales.rank() == 3;
  constexpr std::int64_t least = op::BlockFormat::least_block;
  format.block = blocked
                     ? call.positive("block_size", format.depth / std::max<std::int64_t>(scales.size(2), 1))
                     : (format.depth + least - 1) / least * least;
  unwrap(format.check());
  if (row_bytes < format.row_bytes())
    layer.weights = pad_axis(layer.weights, 1, 0, format.row_bytes() - row_bytes);
  layer.op.accuracy_level = call.integer("accuracy_level", 0) == 4 ? 4 : 0;
  layer.scales = reshape(scales, {rows, format.blocks()});

  const Term zeros = call.optional(10 + number);
  if (!zeros) return layer;
  if (blocked) {
    layer.zero_points = reshape(zeros, {rows, format.zero_point_bytes()});
    return layer;
  }
  // With one scale for each row, the zero points of neighbouring rows share a byte.
  if (!zeros.is_constant()) unsupported("zero points that are not constant");
  const std::int64_t columns = call.input(3 * number - 1).size(1);
  const std::int64_t bytes = (columns * format.bits + 7) / 8;
  require(zeros.type() == DataType::u8 && zeros.shape() == Shape{layer.op.experts, bytes},
          "the zero points cannot have the shape ", zeros.shape());
  const ElementType narrow{DataType::u8, static_cast<int>(format.bits)};
  const Term unpacked =
      format.bits == 8
          ? zeros
          : call.constant(unpack_rows(zeros.info().data.get(), narrow, layer.op.experts, columns, bytes));
  layer.zero_points = reshape(unpacked, {rows, 1});
  return layer;
}

Term swiglu(const Call& call, Term gate, Term linear) {
  const float limit = call.real("swiglu_limit", infinity);
  const float alpha = call.real("activation_alpha", 1);
  const bool limited_late = call.flag("swiglu_limit_after_activation");
  if (limit < infinity) linear = activated(linear, Activation::clamp(-limit, limit));
  if (limit < infinity && !limited_late) gate = minimum(gate, limit);
  gate = alpha == 1 ? unary(U::silu, gate) : gate * unary(U::sigmoid, gate * alpha);
  if (limit < infinity && limited_late) gate = minimum(gate, limit);
  return gate * (linear + call.real("activation_beta", 0));
}

/// What goes into the second layer, from the results of the first, and of the third if there is one.
Term activate(const Call& call, Term first, Term third) {
  enum Function : std::uint8_t { relu, gelu, silu, identity, relu2, gated_silu, gated_gelu };
  const int function =
      call.choice("activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"});
  const std::int64_t fusion = call.integer("swiglu_fusion", 0);
  require(fusion >= 0 && fusion <= 2, "swiglu_fusion cannot be ", fusion);
  if (function >= gated_silu && !third) {
    // Files from before swiglu_fusion existed are interleaved.
    const std::int64_t half = first.size(2) / 2;
    third = fusion == 2 ? slice(first, 2, half, to_end) : slice(first, 2, 1, to_end, 2);
    first = fusion == 2 ? slice(first, 2, 0, half) : slice(first, 2, 0, to_end, 2);
  }
  if (function == gated_silu) return swiglu(call, first, third);
  if (function == relu || function == relu2) first = activated(first, Activation::relu());
  if (function == relu2) first = unary(U::square, first);
  if (function == silu) first = unary(U::silu, first);
  if (function == gelu || function == gated_gelu) first = unary(U::gelu_tanh, first);
  return third ? first * third : first;
}

Term mix(const Call& call, const Routing& routing, const Layer& first, const Layer& second,
         const Layer& third) {
  const Term input = call.input(0);
  const Term& choices = routing.choices;
  const Term x = reshape(cast(input, DataType::f32), {dim(choices, 0), 1, dim(input, -1)});
  const Term hidden = activate(call, first(x, choices), third.weights ? third(x, choices) : Term());
  const Term sum = sum_along(second(hidden, choices) * unsqueeze(routing.shares, {2}), 1);
  return cast(reshape(sum, {dims(input)}), input.type());
}

Terms mixture(const Call& call) {
  return {mix(call, route(call, {}), float_layer(call.input(2), call.optional(3)),
              float_layer(call.input(4), call.optional(5)), float_layer(call.optional(6), call.optional(7)))};
}

Terms quantized_mixture(const Call& call) {
  if (call.text("quant_type", "int") != "int") unsupported("weights of the type ", call.text("quant_type"));
  if (call.integer("weights_prepacked", -1) > 0) unsupported("weights that are packed for one provider");
  for (int index = 15; index < call.input_count(); ++index)
    call.forbid_input(index, "a global or activation scale");
  require(call.optional(2) && call.optional(5), "the experts lack their weights");
  return {mix(call, route(call, call.optional(14)), quantized_layer(call, 1), quantized_layer(call, 2),
              quantized_layer(call, 3))};
}

/// Adds a shared expert's result.
Terms gated_add(const Call& call) {
  const Term projection = call.optional(3);
  const Term gate = projection ? unary(U::sigmoid, matmul(call.input(2), projection)) : call.input(2);
  return {call.input(0) + call.input(1) * gate};
}

constexpr Operator table[] = {
    {"GatedAdd", 1, 4, "", gated_add, microsoft},
    {"MoE", 1, 8,
     "activation_alpha activation_beta activation_type k normalize_routing_weights swiglu_fusion "
     "swiglu_limit "
     "swiglu_limit_after_activation use_sparse_mixer",
     mixture, microsoft},
    {"QMoE", 1, 21,
     "accuracy_level activation_alpha activation_beta activation_type block_size expert_weight_bits "
     "fc1_expert_weight_bits fc2_expert_weight_bits fc3_expert_weight_bits k normalize_routing_weights "
     "quant_type swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer weights_prepacked",
     quantized_mixture, microsoft},
};

}  // namespace

std::span<const Operator> expert_operators() { return table; }

}  // namespace inlay::detail::onnx

#include "src/formats/formulas/norms.hpp"
#include "src/formats/onnx/attributes/scaling.hpp"
#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/tensors.hpp"

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;
using R = op::ReduceFunction;

/// x * scale + bias, with lists that have an entry per index of axis 1.
Term per_channel(const Term& x, const Term& scale, const Term& bias) {
  const auto spread = [&](const Term& list) {
    return along_axis(cast(reshape(list, {dim(x, 1)}), x.type()), x, 1);
  };
  return x * spread(scale) + spread(bias);
}

/// On the batch's own statistics. Also gives the running mean and variance, and then the batch's.
Terms train_batch_normalization(const Call& call) {
  const Term input = call.input(0);
  const bool is_list = input.has_rank() && input.rank() == 1;
  const Term x = widened(is_list ? unsqueeze(input, {1}) : input);
  const bool spatial = call.flag("spatial", true);
  const Term axes = spatial ? join(x, {0, axes_from(x, 2)}) : x.list({0});
  const Term mean = reduce(R::mean, x, axes);
  const Term centred = x - mean;
  const Term variance = reduce(R::mean, unary(U::square, centred), axes);
  const auto parameter = [&](int index) { return reshape(cast(call.input(index), x.type()), {dims(mean)}); };
  const Term y =
      centred * (parameter(1) / unary(U::sqrt, variance + call.real("epsilon", 1e-5F))) + parameter(2);
  Terms outputs{cast(is_list ? squeeze(y, {1}) : y, input.type())};
  const double momentum = call.real("momentum", 0.9F);
  for (int index = 0; index < (call.opset() < 14 ? 4 : 2) && index + 1 < call.output_count(); ++index) {
    const Term running = call.input(3 + index % 2);
    Term value = index % 2 == 0 ? mean : variance;
    if (index < 2) value = parameter(3 + index) * momentum + value * (1 - momentum);
    outputs.push_back(cast(reshape(value, {dims(running)}), running.type()));
  }
  return outputs;
}

Terms batch_normalization(const Call& call) {
  // Before there was an attribute, the extra outputs were the sign of training.
  if (call.opset() < 14 ? call.wants(1) || call.wants(2) || call.wants(3) || call.wants(4)
                        : call.flag("training_mode"))
    return train_batch_normalization(call);
  const Term x = call.input(0);
  const DataType wide = widened(call.input(1)).type();
  const auto parameter = [&](int index) { return cast(call.input(index), wide); };
  const Term scale = parameter(1) / unary(U::sqrt, parameter(4) + call.real("epsilon", 1e-5F));
  const Term bias = parameter(2) - parameter(3) * scale;
  if (!call.flag("spatial", true) && scale.rank() > 1)
    return {x * cast(scale, x.type()) + cast(bias, x.type())};
  // A list is a batch of one channel.
  if (x.has_rank() && x.rank() == 1) return {squeeze(per_channel(unsqueeze(x, {1}), scale, bias), {1})};
  return {per_channel(x, scale, bias)};
}

Term standardized(const Call& call, const Term& x, std::int64_t axis) {
  return emit(op::Normalize{axis, call.real("epsilon", 1e-5F)}, {x});
}

Terms instance_normalization(const Call& call) {
  return {per_channel(standardized(call, call.input(0), 2), call.input(1), call.input(2))};
}

Terms group_normalization(const Call& call) {
  const Term x = call.input(0);
  const std::int64_t groups = call.positive("num_groups");
  const Term grouped = reshape(x, {dim(x, 0), groups, dim(x, 1) / groups * product(dims(x, 2))});
  const Term y = standardized(call, grouped, 2);
  // Scale and bias were per group until opset 21.
  if (call.opset() < 21) return {reshape(per_channel(y, call.input(1), call.input(2)), {dims(x)})};
  return {per_channel(reshape(y, {dims(x)}), call.input(1), call.input(2))};
}

/// Whether a scale or bias is sure to have the very shape of the axes of x from `axis` on.
bool covers(const Term& parameter, const Term& x, std::int64_t axis) {
  if (!parameter) return true;
  if (!parameter.shape().is_static() || (axis >= 0 && !x.has_rank())) return false;
  if (parameter.rank() != (axis < 0 ? -axis : x.rank() - x.axis(axis))) return false;
  for (int back = -parameter.rank(); back < 0; ++back) {
    const std::int64_t size = parameter.size(back);
    if (x.size(back) != size && (size == 1 || is_number(x.size(back)))) return false;
  }
  return true;
}

/// Gives the result, then the mean and the inverse deviation if `statistics` is set.
Terms normalize(const op::Normalize& op, const Term& input, const Term& scale, const Term& bias,
                std::optional<DataType> statistics = {}) {
  if (input.has_rank()) input.axis(op.axis);
  const Term x = cast(input, scale.type());
  const bool whole = covers(scale, x, op.axis) && covers(bias, x, op.axis);
  const Term y = whole ? emit(op, {x, scale, bias}) : plus_optional(emit(op, {x}) * scale, bias);
  if (!statistics) return {y};
  const Term wide = cast(input, *statistics);
  const Term axes = op.axis < 0 ? range(x.list({-op.axis})) + op.axis : axes_from(x, op.axis);
  const Term mean = op.rms ? Term() : reduce(R::mean, wide, axes);
  const Term variance = reduce(R::mean, unary(U::square, op.rms ? wide : wide - mean), axes);
  return {y, mean, unary(U::rsqrt, variance + op.epsilon)};
}

template <bool Rms>
Terms layer_normalization(const Call& call) {
  const std::int64_t axis = call.integer("axis", -1);
  require(axis >= -max_rank, "axis ", axis, " is out of range");
  std::optional<DataType> statistics;
  if (call.wants(1) || call.wants(2)) statistics = ElementType::whole(call.integer("stash_type", 1));
  Terms outputs = normalize({axis, call.real("epsilon", 1e-5F), Rms}, call.input(0), call.input(1),
                            call.optional(2), statistics);
  if (Rms && statistics) outputs.erase(outputs.begin() + 1);
  return outputs;
}

template <bool Rms>
Terms skip_layer_normalization(const Call& call) {
  const Term sum = plus_optional(call.input(0), call.optional(Rms ? 3 : 4)) + call.input(1);
  const bool statistics = call.wants(1) || call.wants(2);
  Terms outputs =
      normalize({-1, call.real("epsilon", 1e-12F), Rms}, sum, call.input(2), Rms ? Term() : call.optional(3),
                statistics ? std::optional(DataType::f32) : std::nullopt);
  outputs.resize(3);
  outputs.push_back(sum);
  return outputs;
}

/// `parameter(input, indices)` gives the real numbers of an input, or of the rows of it that `indices` picks.
Terms embed(const Call& call, const Term& positions, FunctionRef<Term(int, const Term&)> parameter) {
  const Term ids = call.input(0);
  ids.expect_rank(2, "input_ids");
  Term sum = parameter(2, ids);
  sum = sum + parameter(3, positions ? positions : range(dim(ids, 1)));
  if (call.optional(1)) sum = sum + parameter(4, call.input(1));
  const Term mask = call.optional(7);
  const Term lengths = mask ? reduce(R::sum, cast(equal(mask, 1), DataType::i32), ids.list({1}), false)
                            : expand(ids.number(DataType::i32, 0), {dim(ids, 0)});
  return {normalize({-1, call.real("epsilon", 1e-12F)}, sum, parameter(5, {}), parameter(6, {}))[0], lengths,
          sum};
}

Term rows_of(const Term& table, const Term& indices) { return indices ? gather(table, indices) : table; }

Terms embed_layer_normalization(const Call& call) {
  return embed(call, call.optional(8),
               [&](int input, const Term& indices) { return rows_of(call.input(input), indices); });
}

Terms quantized_embed_layer_normalization(const Call& call) {
  return embed(call, {}, [&](int input, const Term& indices) {
    return as_float(
        meaning_of(rows_of(call.input(input), indices), {call.input(input + 6), call.input(input + 11)}));
  });
}

Terms mean_variance_normalization(const Call& call) {
  const Term x = widened(call.input(0));
  const Integers usual = call.flag("across_channels") ? Integers{0, 1, 2, 3} : Integers{0, 2, 3};
  const Integers listed = call.has("axes") ? call.integers("axes") : usual;
  const Term axes = listed.empty() ? Term() : x.list(listed);
  Term y = x - reduce(R::mean, x, axes);
  if (call.flag("normalize_variance", true))
    y = y / (unary(U::sqrt, reduce(R::mean, unary(U::square, y), axes)) + call.real("epsilon", 1e-9F));
  return {cast(y, call.input(0).type())};
}

Terms lp_normalization(const Call& call) {
  const Term x = call.input(0);
  const Term axes = x.list({call.integer("axis", -1)});
  const Term norm =
      lp_norm(x, call.positive("p", 2), [&](const Term& part) { return reduce(R::sum, part, axes); });
  return {x / where(equal(norm, 0), 1, norm)};
}

Terms local_response_normalization(const Call& call) {
  const Term x = widened(call.input(0));
  const std::int64_t size = call.positive("size");
  const Term squares = reshape(unary(U::square, x), {dims(x, 0, 2), product(dims(x, 2))});
  const Term energy =
      unary(U::affine, moving_average(squares, size), call.real("alpha", 1e-4F), call.real("bias", 1));
  const Term gain = binary(BinaryFunction::pow, energy, -call.real("beta", 0.75F));
  return {cast(x * reshape(gain, {dims(x)}), call.input(0).type())};
}

constexpr std::string_view layer_attributes = "axis epsilon stash_type";

constexpr Operator table[] = {
    {"BatchNormalization", 7, 5, "epsilon momentum spatial training_mode", batch_normalization},
    {"GroupNormalization", 18, 3, "epsilon num_groups stash_type", group_normalization},
    {"InstanceNormalization", 6, 3, "epsilon", instance_normalization},
    {"LRN", 1, 1, "alpha beta bias size", local_response_normalization},
    // ONNX Runtime's optimiser writes these two into the default domain, whatever the opset.
    {"LayerNormalization", 1, 3, layer_attributes, layer_normalization<false>},
    {"SimplifiedLayerNormalization", 1, 2, layer_attributes, layer_normalization<true>},
    {"LpNormalization", 1, 1, "axis p", lp_normalization},
    {"MeanVarianceNormalization", 1, 1, "across_channels axes epsilon normalize_variance",
     mean_variance_normalization},
    {"RMSNormalization", 23, 2, layer_attributes, layer_normalization<true>},
    {"EmbedLayerNormalization", 1, 9, "epsilon mask_index_type", embed_layer_normalization, microsoft},
    {"QEmbedLayerNormalization", 1, 18, "epsilon mask_index_type", quantized_embed_layer_normalization,
     microsoft},
    {"SkipLayerNormalization", 1, 5, "epsilon", skip_layer_normalization<false>, microsoft},
    {"SkipSimplifiedLayerNormalization", 1, 4, "epsilon", skip_layer_normalization<true>, microsoft},
};

}  // namespace

std::span<const Operator> normalization_operators() { return table; }

}  // namespace inlay::detail::onnx

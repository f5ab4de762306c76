#include <numeric>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>

#include "src/formats/formulas/norms.hpp"
#include "src/formats/onnx/attributes/activations.hpp"
#include "src/formats/onnx/attributes/scaling.hpp"
#include "src/formats/onnx/attributes/sliding.hpp"

namespace inlay::detail::onnx {
namespace {

Terms conv(const Call& call) {
  const Sliding sliding = Sliding::of_filter(call, call.input(0), call.input(1));
  const Term x = sliding.to_channels_last(call.input(0));
  return {sliding.to_channels_first(emit(sliding.conv(call), {x, call.input(1), call.nonempty(2)}))};
}

Terms fused_conv(const Call& call) {
  const Term y = plus_optional(conv(call)[0], call.optional(3));
  if (!call.has("activation")) return {y};
  const std::vector<float> given = call.reals("activation_params");
  const auto parameter = [&](std::size_t index) {
    return index < given.size() ? std::optional(given[index]) : std::nullopt;
  };
  return {apply_activation(y, call.text("activation"), parameter(0), parameter(1))};
}

Terms conv_transpose(const Call& call) {
  Term filter = call.input(1);
  const Sliding sliding = Sliding::of_filter(call, call.input(0), filter);
  const int rank = sliding.rank();
  op::ConvTranspose op{.window = sliding.window,
                       .groups = call.positive("group", 1),
                       .output_padding = call.integers("output_padding"),
                       .output_sizes = call.integers("output_shape")};
  if (std::ssize(op.output_sizes) == rank)
    op.output_sizes.erase(op.output_sizes.begin(), op.output_sizes.begin() + 2);

  // From [input, output / groups, kernel...] to [output, kernel..., input / groups].
  if (op.groups == 1) {
    filter = move_axis(filter, rank, 0, rank - 1);
  } else {
    const Term inputs = dim(filter, 0) / op.groups;
    const Term grouped = move_axis(reshape(filter, {op.groups, inputs, dims(filter, 1)}), rank + 1, 1, rank);
    filter = reshape(grouped, {dim(filter, 1) * op.groups, dims(filter, 2), inputs});
  }
  return {sliding.to_channels_first(
      emit(op, {sliding.to_channels_last(call.input(0)), filter, call.nonempty(2)}))};
}

/// A zero point that is known only at run time is subtracted first, which needs 16 bits.
Term whole_numbers(const Term& bytes, const Term& zero, std::int64_t axis) {
  require(is_integer(bytes.type()) && size_of(bytes.type()) == 1, "the operands must be int8 or uint8");
  require(!zero || zero.type() == bytes.type(), "a zero point is not of its tensor's type");
  const Term one = bytes.number(DataType::f32, 1);
  if (!zero || (zero.is_constant() && zero.elements() == 1)) return meaning_of(bytes, {one, zero});
  if (zero.is_constant() && bytes.is_constant() && zero.shape() == Shape{bytes.size(axis)}) {
    if (const Term ones = expand(one, {dims(zero)}); ones.is_constant())
      return meaning_of(bytes, {ones, zero, axis});
  }
  const Term offsets = cast(zero, DataType::i16);
  const Term shaped = zero.elements() == 1 ? as_scalar(offsets) : along_axis(offsets, bytes, axis);
  return meaning_of(cast(bytes, DataType::i16) - shaped, {one});
}

/// A quantised convolution whose scales are all 1.
Terms conv_integer(const Call& call) {
  const Sliding sliding = Sliding::of_filter(call, call.input(0), call.input(1));
  const Term x = whole_numbers(sliding.to_channels_last(call.input(0)), call.optional(2), -1);
  const Term filter = whole_numbers(call.input(1), call.optional(3), 0);
  const Term sums = emit_quantized(sliding.conv(call), {x, filter}, {x.number(1)}, DataType::i32);
  return {sliding.to_channels_first(as_plain(sums))};
}

Terms average_pool(const Call& call) {
  const Sliding sliding = Sliding::of_kernel(call);
  const Term x = sliding.to_channels_last(call.input(0));
  return {sliding.to_channels_first(emit(sliding.pool(call, op::PoolFunction::average), {x}))};
}

/// Positions within the spatial axes of x, from row-major to column-major.
Term column_major(Term position, const Term& x, int axes) {
  Term result = position.number(0);
  for (int axis = axes + 1; axis >= 2; --axis) {
    result = result * dim(x, axis) + position % dim(x, axis);
    position = position / dim(x, axis);
  }
  return result;
}

Terms max_pool(const Call& call) {
  const Sliding sliding = Sliding::of_kernel(call);
  const Term x = call.input(0);
  Terms outputs = emit_many(sliding.pool(call, op::PoolFunction::max), {sliding.to_channels_last(x)},
                            call.wants(1) ? 2 : 1);
  for (Term& output : outputs) output = sliding.to_channels_first(output);
  if (!call.wants(1)) return outputs;
  const Term planes =
      reshape(range(product(dims(x, 0, 2))), {dims(x, 0, 2), x.list(Integers(sliding.axes, 1))});
  const Term within = call.flag("storage_order") ? column_major(outputs[1], x, sliding.axes) : outputs[1];
  return {outputs[0], planes * product(dims(x, 2)) + within};
}

Terms channels_last_max_pool(const Call& call) {
  return {emit(Sliding::of_kernel(call).pool(call, op::PoolFunction::max), {call.input(0)})};
}

/// The sum under each window of a channels-last image.
Term window_sums(op::Pool pool, const Term& x) {
  pool.count_padding = true;
  const double cells = std::accumulate(pool.kernel.begin(), pool.kernel.end(), 1.0, std::multiplies<>());
  if (!pool.ceil_mode) return emit(pool, {x}) * cells;
  // A window that overhangs the padding would have a smaller divisor, so add zeros for it to cover.
  const Term wanted = dims(emit(pool, {x}));
  pool.ceil_mode = false;
  const Term none = x.list(Integers(pool.kernel.size() + 2));
  const Term sums = emit(pool, {pad(x, none, join(x, {0, x.list(pool.window.strides), 0}))}) * cells;
  return pad(sums, none, wanted - dims(sums));
}

Terms lp_pool(const Call& call) {
  const Sliding sliding = Sliding::of_kernel(call);
  const op::Pool pool = sliding.pool(call, op::PoolFunction::average);
  const Term x = sliding.to_channels_last(call.input(0));
  return {sliding.to_channels_first(
      lp_norm(x, call.positive("p", 2), [&](const Term& powers) { return window_sums(pool, powers); }))};
}

Terms max_unpool(const Call& call) {
  const Sliding sliding = Sliding::of_kernel(call);
  const Term x = call.input(0);
  x.expect_rank(sliding.rank(), "the input");
  const Window& window = sliding.window;
  const Term sizes = (dims(x, 2) - 1) * x.list(window.strides) + x.list(call.integers("kernel_shape")) -
                     x.list(window.pads_before) - x.list(window.pads_after);
  const Term shape =
      call.optional(2) ? reshape(call.input(2), {sliding.rank()}) : join(x, {dims(x, 0, 2), sizes});
  const Term zeros = expand(x.number(0), {product(shape)});
  return {reshape(emit(op::ScatterElements{}, {zeros, as_list(call.input(1)), as_list(x)}), {shape})};
}

Terms col2im(const Call& call) {
  const Term x = call.input(0);
  x.expect_rank(3, "the input");
  const Term block = call.input(2);
  if (!is_number(block.elements())) unsupported("a number of axes that is not known until the model runs");
  const Sliding sliding(call, block.elements());
  const Term before = x.list(sliding.window.pads_before);
  const Term after = x.list(sliding.window.pads_after);
  const Term padded = reshape(call.input(1), {sliding.axes}) + before + after;

  // [kernel cells, windows]: the flat position in the padded image that each element adds to.
  Term targets = reshape(x.list({0}), {1, 1});
  for (int axis = 0; axis < sliding.axes; ++axis) {
    const Term taps = transpose(sliding.taps(axis, entry(padded, axis), entry(block, axis)), {1, 0});
    const Term joined = unsqueeze(targets * entry(padded, axis), {1, 3}) + unsqueeze(taps, {0, 2});
    targets = flatten(joined, 2);
  }
  const Term planes = join(x, {dim(x, 0), dim(x, 1) / product(block)});
  const Term cells = reshape(x, {planes, product(dims(targets))});
  const Term sums =
      emit(op::ScatterElements{2, op::ScatterFunction::add},
           {expand(x.number(0), {planes, product(padded)}), expand(as_list(targets), {dims(cells)}), cells});
  return {pad(reshape(sums, {planes, padded}), join(x, {0, 0, 0 - before}), join(x, {0, 0, 0 - after}))};
}

constexpr std::string_view conv_attributes = "auto_pad dilations group kernel_shape pads strides";

constexpr Operator table[] = {
    {"AveragePool", 1, 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     average_pool},
    {"Col2Im", 18, 3, "dilations pads strides", col2im},
    {"Conv", 1, 3, conv_attributes, conv},
    {"ConvInteger", 10, 4, conv_attributes, conv_integer},
    {"ConvTranspose", 1, 3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
     conv_transpose},
    {"LpPool", 2, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", lp_pool},
    {"MaxPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", max_pool},
    {"MaxUnpool", 9, 3, "kernel_shape pads strides", max_unpool},
    {"FusedConv", 1, 4, "activation activation_params auto_pad dilations group kernel_shape pads strides",
     fused_conv, microsoft},
    {"NhwcMaxPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape pads strides", channels_last_max_pool,
     microsoft},
};

}  // namespace

std::span<const Operator> window_operators() { return table; }

}  // namespace inlay::detail::onnx

#include <inlay/ops/attention.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/selection.hpp>

#include "src/formats/formulas/indexing.hpp"
#include "src/formats/onnx/call.hpp"
#include "src/formats/onnx/tensors.hpp"

namespace inlay::detail::onnx {
namespace {

Terms gather_op(const Call& call) { return {gather(call.input(0), call.input(1), call.integer("axis", 0))}; }

Terms gather_elements(const Call& call) {
  return {emit(op::GatherElements{call.integer("axis", 0)}, call.inputs())};
}

Terms gather_nd(const Call& call) {
  return {emit(op::GatherND{call.integer("batch_dims", 0)}, call.inputs())};
}

Terms scatter(const Call& call, FunctionRef<Op(op::ScatterFunction)> with) {
  const int reduction = call.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (call.text("reduction", "") != "mean")
    return {emit(with(static_cast<op::ScatterFunction>(reduction)), call.inputs())};
  const DataType type = call.input(0).type();
  require(type != DataType::boolean, "booleans have no mean");
  const auto wide = [&](int index) {
    return is_float(type) ? widened(call.input(index))
                          : cast(call.input(index), type == DataType::u64 ? type : DataType::i64);
  };
  const auto ones = [](const Term& like) { return expand(like.number(1), {dims(like)}); };
  const Op add = with(op::ScatterFunction::add);
  const Term x = wide(0);
  const Term updates = wide(2);
  return {
      cast(binary(is_float(type) ? BinaryFunction::div : BinaryFunction::floor_div,
                  emit(add, {x, call.input(1), updates}), emit(add, {ones(x), call.input(1), ones(updates)})),
           type)};
}

Terms scatter_elements(const Call& call) {
  return scatter(call, [&](op::ScatterFunction function) -> Op {
    return op::ScatterElements{call.integer("axis", 0), function};
  });
}

Terms scatter_nd(const Call& call) {
  return scatter(call, [](op::ScatterFunction function) -> Op { return op::ScatterND{function}; });
}

Terms tensor_scatter(const Call& call) {
  const Term cache = call.input(0);
  const Term starts = call.optional(2) ? call.input(2) : cache.list({0});
  const bool circular = call.choice("mode", {"linear", "circular"}) == 1;
  const Term update = call.input(1);
  const std::int64_t axis = call.integer("axis", -2);
  if (!circular && cache.shape().rank() == 4 && cache.axis(axis) == 2 && is_float(cache.type()) &&
      !cache.is_quantized())
    return {emit(op::CacheAppend{}, {cache, transpose(update, {0, 2, 1, 3}), cast(starts, DataType::i64)})};
  Term targets = along_axis(starts, update, 0) + positions(update, axis);
  if (circular) targets = targets % dim(cache, axis);
  return {emit(op::ScatterElements{axis}, {cache, expand(targets, {dims(update)}), update})};
}

Terms one_hot_op(const Call& call) {
  const std::int64_t axis = call.integer("axis", -1);
  const Term depth = as_scalar(cast(call.input(1), DataType::i64));
  const Term values = reshape(call.input(2), {2});
  Term indices = unsqueeze(cast(call.input(0), DataType::i64), {axis});
  if (call.opset() >= 11) indices = where(less(indices, 0), indices + depth, indices);
  return {one_hot(indices, axis, depth, pick(values, 0, 1), pick(values, 0, 0))};
}

/// Column minus row, for each element of the last two axes.
Term diagonal_numbers(const Term& x) { return positions(x, -1) - positions(x, -2); }

Terms trilu(const Call& call) {
  const Term x = call.input(0);
  const Term k = call.optional(1) ? as_scalar(call.input(1)) : x.number(DataType::i64, 0);
  const Term diagonals = diagonal_numbers(x);
  return {where(call.flag("upper", true) ? less_equal(k, diagonals) : less_equal(diagonals, k), x, 0)};
}

Terms eye_like(const Call& call) {
  const Term x = call.input(0);
  x.expect_rank(2, "the input");
  const DataType type = call.has("dtype") ? ElementType::whole(call.integer("dtype")) : x.type();
  return {cast(equal(diagonal_numbers(x), call.integer("k", 0)), type)};
}

Terms reverse_sequence_op(const Call& call) {
  const Term x = call.input(0);
  const std::int64_t time = call.integer("time_axis", 0);
  const std::int64_t batch = call.integer("batch_axis", 1);
  require((time == 0 && batch == 1) || (time == 1 && batch == 0),
          "the time and batch axes must be the first two");
  return {reverse_sequence(x, reshape(call.input(1), {dim(x, batch)}), time, batch)};
}

Terms non_zero(const Call& call) { return {emit(op::NonZero{}, {call.input(0)})}; }

/// Compress and Unique work on the flattened input unless they have an axis.
Term flat_without_axis(const Call& call) { return call.has("axis") ? call.input(0) : as_list(call.input(0)); }

Terms compress(const Call& call) {
  const Term chosen = squeeze(emit(op::NonZero{}, {as_list(call.input(1))}), {0});
  return {gather(flat_without_axis(call), chosen, call.integer("axis", 0))};
}

Terms unique(const Call& call) {
  return emit_many(op::Unique{call.integer("axis", 0), call.flag("sorted", true)}, {flat_without_axis(call)},
                   4);
}

Terms non_max_suppression(const Call& call) {
  return {emit(op::NonMaxSuppression{call.flag("center_point_box")},
               {call.input(0), call.input(1), call.nonempty(2), call.nonempty(3), call.nonempty(4)})};
}

constexpr Operator table[] = {
    {"Compress", 9, 2, "axis", compress},
    {"EyeLike", 9, 1, "dtype k", eye_like},
    {"Gather", 1, 2, "axis", gather_op},
    {"GatherElements", 11, 2, "axis", gather_elements},
    {"GatherND", 11, 2, "batch_dims", gather_nd},
    {"NonMaxSuppression", 10, 5, "center_point_box", non_max_suppression},
    {"NonZero", 9, 1, "", non_zero},
    {"OneHot", 9, 3, "axis", one_hot_op},
    {"ReverseSequence", 10, 2, "batch_axis time_axis", reverse_sequence_op},
    {"Scatter", 9, 3, "axis", scatter_elements},
    {"ScatterElements", 11, 3, "axis reduction", scatter_elements},
    {"ScatterND", 11, 3, "reduction", scatter_nd},
    {"TensorScatter", 24, 3, "axis mode", tensor_scatter},
    {"Trilu", 14, 2, "upper", trilu},
    {"Unique", 11, 1, "axis sorted", unique},
    {"Trilu", 1, 2, "upper", trilu, microsoft},
};

}  // namespace

std::span<const Operator> indexing_operators() { return table; }

}  // namespace inlay::detail::onnx

#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/formats/formulas/movement.hpp"
#include "src/formats/onnx/attributes/split.hpp"
#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {
namespace {

Terms constant(const Call& call) {
  if (call.has("value")) return {call.tensor("value")};
  if (call.has("sparse_value")) return {call.tensor("sparse_value")};
  if (call.has("value_int")) {
    const std::int64_t value = call.integer("value_int");
    return {call.constant(AnyView(DataType::i64, {}, &value))};
  }
  if (call.has("value_float")) {
    const float value = call.real("value_float");
    return {call.constant(AnyView(DataType::f32, {}, &value))};
  }
  if (call.has("value_ints")) {
    const Integers values = call.integers("value_ints");
    return {call.constant(AnyView(DataType::i64, {std::ssize(values)}, values.data()))};
  }
  if (call.has("value_string") || call.has("value_strings")) unsupported("element type string");
  require(call.has("value_floats"), "the constant has no value");
  const std::vector<float> values = call.reals("value_floats");
  return {call.constant(AnyView(DataType::f32, {std::ssize(values)}, values.data()))};
}

Terms constant_of_shape(const Call& call) {
  const Term shape = call.input(0);
  return {
      expand(call.has("value") ? as_scalar(call.tensor("value")) : shape.number(DataType::f32, 0), {shape})};
}

Terms shape(const Call& call) {
  return {dims(call.input(0), call.integer("start", 0), call.integer("end", to_end))};
}

Terms size(const Call& call) { return {as_scalar(product(dims(call.input(0))))}; }

Terms range_op(const Call& call) { return {emit(op::Range{}, call.inputs())}; }

Terms reshape_op(const Call& call) { return {emit(op::Reshape{call.flag("allowzero")}, call.inputs())}; }

Terms flatten_op(const Call& call) {
  const Term x = call.input(0);
  const std::int64_t axis = call.integer("axis", 1);
  return {flatten(x, !x.has_rank() || axis == x.rank() ? axis : x.axis(axis))};
}

Terms squeeze_op(const Call& call) { return {emit(op::Squeeze{}, {call.input(0), call.list("axes", 1)})}; }

Terms unsqueeze_op(const Call& call) {
  const Term axes = call.list("axes", 1);
  require(call.has("axes") || call.optional(1), "the axes are missing");
  return {axes ? emit(op::Unsqueeze{}, {call.input(0), axes}) : call.input(0)};
}

Terms transpose_op(const Call& call) { return {transpose(call.input(0), call.integers("perm"))}; }

Terms expand_op(const Call& call) { return {expand(call.input(0), {call.input(1)})}; }

Terms concat_op(const Call& call) {
  // PyTorch accepts, and exports, an empty list among tensors of any rank.
  Terms parts = call.inputs();
  std::erase_if(parts, [](const Term& part) { return part.shape() == Shape{0}; });
  return {emit(op::Concat{call.integer("axis")}, parts.empty() ? call.inputs() : parts)};
}

Terms slice_op(const Call& call) {
  const Term x = call.input(0);
  const bool attributes = call.opset() < 10;
  const Term starts = attributes ? x.list(call.integers("starts")) : as_list(call.input(1));
  const Term ends = attributes ? x.list(call.integers("ends")) : as_list(call.input(2));
  return {emit(op::Slice{}, {x, starts, ends, call.list("axes", 3), call.nonempty(4)})};
}

Terms split_op(const Call& call) {
  const Term x = call.input(0);
  const std::int64_t axis = call.integer("axis", 0);
  const int count = call.output_count();
  if (const Term sizes = call.list("split", 1)) return split_by_sizes(x, axis, sizes, count);
  require(call.positive("num_outputs", count) == count, "num_outputs is not the number of outputs");
  require(call.opset() >= 18 || x.size(axis) % count <= 0, "axis ", axis, " of ", x.shape(),
          " does not divide into ", count, " equal parts");
  return split_by_step(x, axis, (dim(x, axis) + (count - 1)) / count, count);
}

Terms tile_op(const Call& call) {
  const Term x = call.input(0);
  const std::int64_t listed = call.input(1).elements();
  const std::int64_t rank = is_number(listed) ? listed : x.rank();
  require(rank <= max_rank && (!x.has_rank() || rank == x.rank()),
          "the repeats need one entry for each axis");
  return {tile(x, reshape(call.input(1), {rank}))};
}

/// A list with an entry for each axis of x: `values` at `axes`, and zero elsewhere.
Term per_axis(const Term& x, const Term& axes, const Term& values) {
  if (!axes) return values;
  return emit(op::ScatterElements{}, {expand(x.list({0}), {dims(dims(x))}), axes, values});
}

Terms pad_op(const Call& call) {
  constexpr op::PadMode modes[] = {op::PadMode::constant, op::PadMode::reflect, op::PadMode::edge,
                                   op::PadMode::wrap};
  const op::PadMode mode = modes[call.choice("mode", {"constant", "reflect", "edge", "wrap"})];
  const Term x = call.input(0);
  Term pads = call.opset() < 11 ? x.list(call.integers("pads")) : as_list(call.input(1));
  if (const Term axes = call.optional(3)) {
    const Term count = dims(axes);
    pads = join(
        x, {per_axis(x, axes, slice(pads, 0, 0, count)), per_axis(x, axes, slice(pads, 0, count, to_end))});
  }
  Term value = call.has("value") ? x.number(call.real("value")) : call.nonempty(2);
  value = value && mode == op::PadMode::constant ? as_scalar(value) : Term();
  return {emit(op::Pad{mode}, {x, pads, value})};
}

Terms center_crop_pad(const Call& call) {
  const Term x = call.input(0);
  const Term axes = call.list("axes", 2);
  const Term growth = cast(call.input(1), DataType::i64) - (axes ? gather(dims(x), axes) : dims(x));
  const Term before = growth / 2;
  return {pad(x, per_axis(x, axes, before), per_axis(x, axes, growth - before))};
}

template <Term (*Formula)(const Term&, std::int64_t, BlockLayout)>
Terms move_blocks(const Call& call) {
  call.input(0).expect_rank(4, "the input");
  const std::int64_t block = call.positive("blocksize");
  const bool dcr = call.choice("mode", {"DCR", "CRD"}) == 0;
  return {Formula(call.input(0), block, dcr ? BlockLayout::nchw_dcr : BlockLayout::nchw_crd)};
}

constexpr Operator table[] = {
    {"CenterCropPad", 18, 2, "axes", center_crop_pad},
    {"Concat", 4, any_count, "axis", concat_op},
    {"Constant", 1, 0,
     "sparse_value value value_float value_floats value_int value_ints value_string value_strings", constant},
    {"ConstantOfShape", 9, 1, "value", constant_of_shape},
    {"DepthToSpace", 1, 1, "blocksize mode", move_blocks<depth_to_space>},
    {"Expand", 8, 2, "", expand_op},
    {"Flatten", 1, 1, "axis", flatten_op},
    {"Pad", 2, 4, "mode pads value", pad_op},
    {"Range", 11, 3, "stash_type", range_op},
    {"Reshape", 5, 2, "allowzero", reshape_op},
    {"Shape", 1, 1, "end start", shape},
    {"Size", 1, 1, "", size},
    {"Slice", 1, 5, "axes ends starts", slice_op},
    {"SpaceToDepth", 1, 1, "blocksize mode", move_blocks<space_to_depth>},
    {"Split", 2, 2, "axis num_outputs split", split_op},
    {"Squeeze", 1, 2, "axes", squeeze_op},
    {"Tile", 6, 2, "", tile_op},
    {"Transpose", 1, 1, "perm", transpose_op},
    {"Unsqueeze", 1, 2, "axes", unsqueeze_op},
};

}  // namespace

std::span<const Operator> shape_operators() { return table; }

}  // namespace inlay::detail::onnx

#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/formats/formulas/movement.hpp"
#include "src/formats/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

void lower_reshape(Lowering& node) {
  const Term x = node.input(0);
  const Term target = node.input(1);
  if (target && target.rank() == 1 && is_integer(target.type())) return node.give(reshape(x, {node.list(1)}));
  const std::vector<std::int32_t> listed = node[schema::reshape_shape];
  // Old converters wrote a scalar's shape as [0].
  if (listed == std::vector{0}) return node.give(as_scalar(x));
  if (listed.empty() && target && target.size(0) == 1) return node.give(reshape(x, {node.list(1)}));
  node.give(reshape(x, Sizes(listed.begin(), listed.end())));
}

void lower_squeeze(Lowering& node) {
  const Term x = node.input(0);
  std::vector<char> listed(x.rank());
  for (const std::int32_t named : node[schema::squeeze_axes]) {
    const int axis = checked_axis(named, x.rank());
    listed[axis] = 1;
  }
  Integers axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (listed[axis] != 0) axes.push_back(axis);
  }
  node.give(axes.empty() ? emit(op::Squeeze{}, {x}) : squeeze(x, axes));
}

void expand_dims(Lowering& node) { node.give(emit(op::Unsqueeze{}, {node.input(0), node.list(1)})); }

void lower_transpose(Lowering& node) {
  const Term x = node.input(0);
  Integers permutation = node.constant_list(1, "permutation");
  if (std::ssize(permutation) != x.rank()) malformed("its permutation must list ", x.rank(), " axes");
  for (std::int64_t& axis : permutation) {
    axis = checked_axis(axis, x.rank());
  }
  node.give(transpose(x, permutation));
}

void shape_of(Lowering& node) { node.give(dims(node.input(0))); }

void rank_of(Lowering& node) { node.give(node.input(0).number(DataType::i32, node.input(0).rank())); }

void broadcast_to(Lowering& node) { node.give(expand(node.input(0), {node.list(1)})); }

void broadcast_shapes(Lowering& node) {
  const Term a = node.list(0);
  const Term b = node.list(1);
  // Only the shape of this view is ever read.
  node.give(dims(expand(expand(a.number(DataType::u8, 0), {a}), {b})));
}

void fill(Lowering& node) { node.give(expand(as_scalar(node.input(1)), {node.list(0)})); }

void zeros_like(Lowering& node) {
  const Term x = node.input(0);
  node.give(expand(in_form(x.number(0), node.form()), {dims(x)}));
}

void lower_range(Lowering& node) { node.give(op::Range{}, {node.input(0), node.input(1), node.input(2)}); }

void lower_tile(Lowering& node) {
  const Term x = node.input(0);
  const Term repeats = node.list(1);
  if (repeats.size(0) != x.rank()) malformed("it needs a count for each of its ", x.rank(), " axes");
  node.give(tile(x, repeats));
}

/// The inputs, each in the output's stored form.
std::vector<Term> parts_to_join(const Lowering& node) {
  require(node.input_count() > 0, "it has no inputs");
  std::vector<Term> parts;
  for (int i = 0; i < node.input_count(); ++i) parts.push_back(in_form(node.input(i), node.form()));
  return parts;
}

void concatenate(Lowering& node) {
  const std::vector<Term> parts = parts_to_join(node);
  // The converter joins scalars into a list.
  if (parts[0].rank() == 0) {
    std::vector<Term> lists;
    for (const Term& part : parts) lists.push_back(as_list(part));
    return node.give(concat(lists, 0));
  }
  const int axis = checked_axis(node[schema::concatenation::axis], parts[0].rank());
  node.give_applied(concat(parts, axis), node.activation(schema::concatenation::activation));
}

void pack(Lowering& node) {
  std::vector<Term> parts = parts_to_join(node);
  const int axis = checked_axis(node[schema::pack_axis], parts[0].rank() + 1);
  for (Term& part : parts) part = unsqueeze(part, {axis});
  node.give(concat(parts, axis));
}

void give_padded(Lowering& node, op::PadMode mode) {
  const Term x = node.input(0);
  const Term pairs = node.list(1);
  if (pairs.size(0) != 2 * x.rank()) malformed("it needs two paddings for each of its ", x.rank(), " axes");
  Sizes pads;
  for (int side = 0; side < 2; ++side) {
    for (int axis = 0; axis < x.rank(); ++axis) pads.push_back(entry(pairs, 2 * axis + side));
  }
  const Term value = node.input(2);
  node.give(emit(op::Pad{mode}, {x, join(x, pads), value ? in_form(as_scalar(value), x.form()) : value}));
}

void lower_pad(Lowering& node) { give_padded(node, op::PadMode::constant); }

void mirror_pad(Lowering& node) {
  give_padded(node, node[schema::mirror_pad_symmetric] ? op::PadMode::symmetric : op::PadMode::reflect);
}

constexpr OperatorRule rules[] = {
    {"BROADCAST_ARGS", broadcast_shapes},
    {"BROADCAST_TO", broadcast_to, Complex::by_parts},
    {"CONCATENATION", concatenate, Complex::by_parts},
    {"EXPAND_DIMS", expand_dims, Complex::by_parts},
    {"FILL", fill, Complex::by_parts},
    {"MIRROR_PAD", mirror_pad, Complex::by_parts},
    {"PACK", pack, Complex::by_parts},
    {"PAD", lower_pad, Complex::by_parts},
    {"PADV2", lower_pad, Complex::by_parts},
    {"RANGE", lower_range},
    {"RANK", rank_of, Complex::handled},
    {"RESHAPE", lower_reshape, Complex::by_parts},
    {"SHAPE", shape_of, Complex::handled},
    {"SQUEEZE", lower_squeeze, Complex::by_parts},
    {"TILE", lower_tile, Complex::by_parts},
    {"TRANSPOSE", lower_transpose, Complex::by_parts, "Constant permutation."},
    {"ZEROS_LIKE", zeros_like, Complex::by_parts},
};

}  // namespace

std::span<const OperatorRule> shape_rules() { return rules; }

}  // namespace inlay::detail::tflite

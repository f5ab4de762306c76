#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

Status reshape(Lowering& node) {
  const Term x = node.input(0);
  const Term target = node.input(1);
  if (target && target.rank() == 1 && is_integer(target.type())) return node.give(x.reshape({node.list(1)}));
  const std::vector<std::int32_t> listed = node[schema::reshape_shape];
  // Old converters wrote a scalar's shape as [0].
  if (listed == std::vector{0}) return node.give(x.reshape({}));
  if (listed.empty() && target && target.dim(0) == 1) return node.give(x.reshape({node.list(1)}));
  return node.give(x.reshape(Sizes(listed.begin(), listed.end())));
}

Status squeeze(Lowering& node) {
  const Term x = node.input(0);
  std::vector<char> listed(x.rank());
  for (const std::int32_t named : node[schema::squeeze_axes]) {
    INLAY_ASSIGN(const int axis, checked_axis(named, x.rank()));
    listed[axis] = 1;
  }
  Axes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (listed[axis] != 0) axes.push_back(axis);
  }
  return node.give(axes.empty() ? emit(op::Squeeze{}, {x}) : x.squeeze(axes));
}

Status expand_dims(Lowering& node) { return node.give(emit(op::Unsqueeze{}, {node.input(0), node.list(1)})); }

Status transpose(Lowering& node) {
  const Term x = node.input(0);
  INLAY_ASSIGN(Axes permutation, node.constant_list(1, "permutation"));
  if (std::ssize(permutation) != x.rank()) return invalid("its permutation must list ", x.rank(), " axes");
  for (std::int64_t& axis : permutation) {
    INLAY_ASSIGN(axis, checked_axis(axis, x.rank()));
  }
  return node.give(x.transpose(permutation));
}

Status shape_of(Lowering& node) { return node.give(node.input(0).sizes()); }

Status rank_of(Lowering& node) {
  return node.give(node.input(0).scalar(node.input(0).rank(), DataType::i32));
}

Status broadcast_to(Lowering& node) { return node.give(node.input(0).expand({node.list(1)})); }

Status broadcast_shapes(Lowering& node) {
  const Term a = node.list(0);
  const Term b = node.list(1);
  // Only the shape of this view is ever read.
  return node.give(a.scalar(0, DataType::u8).expand({a}).expand({b}).sizes());
}

Status fill(Lowering& node) { return node.give(node.input(1).reshape({}).expand({node.list(0)})); }

Status zeros_like(Lowering& node) {
  const Term x = node.input(0);
  return node.give(x.scalar(0).convert(node.form()).expand({x.sizes()}));
}

Status range(Lowering& node) { return node.give(op::Range{}, {node.input(0), node.input(1), node.input(2)}); }

Status tile(Lowering& node) {
  const Term x = node.input(0);
  const Term repeats = node.list(1);
  if (repeats.dim(0) != x.rank()) return invalid("it needs a count for each of its ", x.rank(), " axes");
  // Each repeated axis gets a new one in front of it to expand, unless it has size 1 itself.
  Axes added;
  Sizes spread;
  Sizes joined;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Term count = repeats.at(axis);
    const bool once = count.known() == 1;
    if (!once && x.dim(axis) != 1) {
      added.push_back(std::ssize(spread));
      spread.push_back(count);
    }
    spread.push_back(x.dim(axis) == 1 ? Operand(count) : Operand(1));
    joined.push_back(once ? x.size(axis) : x.size(axis) * count);
  }
  const Term expanded = x.unsqueeze(added).expand(spread);
  return node.give(added.empty() ? expanded : expanded.reshape(joined));
}

/// The inputs, each in the output's stored form.
std::vector<Term> parts_to_join(const Lowering& node) {
  std::vector<Term> parts;
  for (int i = 0; i < node.input_count(); ++i) parts.push_back(node.input(i).convert(node.form()));
  return parts;
}

Status concatenate(Lowering& node) {
  const std::vector<Term> parts = parts_to_join(node);
  // The converter joins scalars into a list.
  if (parts[0].rank() == 0) {
    std::vector<Term> lists;
    for (const Term& part : parts) lists.push_back(part.flatten());
    return node.give(concat(lists, 0));
  }
  INLAY_ASSIGN(const int axis, checked_axis(node[schema::concatenation::axis], parts[0].rank()));
  return node.give_applied(concat(parts, axis), node.activation(schema::concatenation::activation));
}

Status pack(Lowering& node) {
  std::vector<Term> parts = parts_to_join(node);
  INLAY_ASSIGN(const int axis, checked_axis(node[schema::pack_axis], parts[0].rank() + 1));
  for (Term& part : parts) part = part.unsqueeze({axis});
  return node.give(concat(parts, axis));
}

Status give_padded(Lowering& node, op::PadMode mode) {
  const Term x = node.input(0);
  const Term pairs = node.list(1);
  if (pairs.dim(0) != 2 * x.rank())
    return invalid("it needs two paddings for each of its ", x.rank(), " axes");
  Sizes pads;
  for (int side = 0; side < 2; ++side) {
    for (int axis = 0; axis < x.rank(); ++axis) pads.push_back(pairs.at(2 * axis + side));
  }
  const Term value = node.input(2);
  return node.give(
      emit(op::Pad{mode}, {x, x.list(pads), value ? value.reshape({}).convert(x.form()) : value}));
}

Status pad(Lowering& node) { return give_padded(node, op::PadMode::constant); }

Status mirror_pad(Lowering& node) {
  return give_padded(node,
                     node[schema::mirror_pad_symmetric] ? op::PadMode::symmetric : op::PadMode::reflect);
}

/// Puts `gap` cells of `value` between the elements along an axis.
Term spread_out(const Term& x, int axis, const Term& gap, const Term& value) {
  if (gap.known() == 0) return x;
  Sizes pads(2 * (x.rank() + 1), 0);
  pads[x.rank() + axis + 2] = gap;
  const Term length = x.size(axis) * (gap + 1);
  const Term spaced = x.unsqueeze({axis + 1}).pad(pads, value);
  return spaced.reshape({x.sizes(0, axis), length, x.sizes(axis + 1)})
      .slice(axis, 0, greater(length - gap, 0));
}

Status dilate(Lowering& node) {
  Term x = node.input(0);
  const Term dilations = node.list(1);
  if (dilations.dim(0) != x.rank()) return invalid("it needs a dilation for each of its ", x.rank(), " axes");
  const Term value = node.input(2).reshape({}).convert(x.form());
  for (int axis = 0; axis < dilations.dim(0); ++axis) x = spread_out(x, axis, dilations.at(axis) - 1, value);
  return node.give(x);
}

Status stablehlo_pad(Lowering& node) {
  namespace field = schema::stablehlo_pad;
  Term x = node.input(0);
  const Axes before = node[field::before];
  const Axes after = node[field::after];
  const Axes between = node[field::between];
  if (std::ssize(before) != x.rank() || after.size() != before.size() || between.size() != before.size())
    return invalid("it needs three paddings for each of its ", x.rank(), " axes");
  const Term value = node.input(1).reshape({}).convert(x.form());
  for (int axis = 0; axis < std::ssize(between); ++axis)
    x = spread_out(x, axis, x.integers({between[axis]}), value);
  return node.give(x.pad({x.integers(before), x.integers(after)}, value));
}

constexpr OperatorRule rules[] = {
    {"BROADCAST_ARGS", 2, broadcast_shapes},
    {"BROADCAST_TO", 2, broadcast_to, Complex::by_parts},
    {"CONCATENATION", 1, concatenate, Complex::by_parts},
    {"DILATE", 3, dilate},
    {"EXPAND_DIMS", 2, expand_dims, Complex::by_parts},
    {"FILL", 2, fill, Complex::by_parts},
    {"MIRROR_PAD", 2, mirror_pad, Complex::by_parts},
    {"PACK", 1, pack, Complex::by_parts},
    {"PAD", 2, pad, Complex::by_parts},
    {"PADV2", 2, pad, Complex::by_parts},
    {"RANGE", 3, range},
    {"RANK", 1, rank_of, Complex::handled},
    {"RESHAPE", 1, reshape, Complex::by_parts},
    {"SHAPE", 1, shape_of, Complex::handled},
    {"SQUEEZE", 1, squeeze, Complex::by_parts},
    {"STABLEHLO_PAD", 2, stablehlo_pad},
    {"TILE", 2, tile, Complex::by_parts},
    {"TRANSPOSE", 2, transpose, Complex::by_parts, "Constant permutation."},
    {"ZEROS_LIKE", 1, zeros_like, Complex::by_parts},
};

}  // namespace

std::span<const OperatorRule> shape_rules() { return rules; }

}  // namespace inlay::detail::tflite

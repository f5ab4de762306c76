#include <algorithm>

#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/formats/formulas/movement.hpp"
#include "src/formats/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

/// What a -1 among `sizes` stands for. Beside a 0 any size would do, and LiteRT then leaves out both shapes'
/// zeros.
Term open_size(const Term& x, const Term& sizes) {
  const Term elements = where(equal(product(sizes), 0), product(maximum(dims(x), 1)), product(dims(x)));
  return elements / product(maximum(sizes, 1));
}

/// Reshape refuses a -1 beside a 0, so where that may arise the size is worked out first.
Term reshape_to(const Term& x, const Term& sizes) {
  const auto tracked = elements_of(sizes.info());
  const auto is_data = [](const SymbolicElement& size) { return !size.known && size.value == unknown_dim; };
  if (!tracked || (!tracked->empty() && std::ranges::all_of(*tracked, is_data)))
    return reshape(x, {where(equal(sizes, -1), open_size(x, sizes), sizes)});
  const auto is_open = [](const SymbolicElement& size) { return size.known && size.value == -1; };
  const auto may_be_zero = [](const SymbolicElement& size) { return !size.known || size.value == 0; };
  const auto open = static_cast<int>(std::ranges::find_if(*tracked, is_open) - tracked->begin());
  if (open == std::ssize(*tracked) || std::ranges::none_of(*tracked, may_be_zero)) return reshape(x, {sizes});
  // A size that shape rules can tell in advance stays known.
  const Shape source = x.shape();
  const Shape inferred = sizes.is_constant() ? Shape() : reshape(x, {sizes}).shape();
  const std::int64_t wanted = open < inferred.rank() ? inferred[open] : unknown_dim;
  const auto same = std::find(source.begin(), source.end(), wanted) - source.begin();
  const Term size = is_number(wanted)                               ? x.list({wanted})
                    : wanted != unknown_dim && same < source.rank() ? dim(x, same)
                                                                    : open_size(x, sizes);
  return reshape(x, {slice(sizes, 0, 0, open), size, slice(sizes, 0, open + 1, to_end)});
}

void lower_reshape(Lowering& node) {
  const Term x = node.input(0);
  const Term target = node.input(1);
  if (target && target.rank() == 1 && is_integer(target.type()))
    return node.give(reshape_to(x, node.list(1)));
  const std::vector<std::int32_t> listed = node[schema::reshape_shape];
  // Old converters wrote a scalar's shape as [0].
  if (listed == std::vector{0}) return node.give(as_scalar(x));
  if (listed.empty() && target && target.size(0) == 1) return node.give(reshape_to(x, node.list(1)));
  node.give(reshape_to(x, x.list(Integers(listed.begin(), listed.end()))));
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

/// Brings one axis after another to its place. Each move swaps the middle two of four merged axes, so that
/// only sizes depend on the permutation.
Term transpose_at_run_time(Term x, const Term& listed) {
  const int rank = x.rank();
  const Term sizes = dims(x);
  const Term axes = x.list(axis_range(0, rank));
  const Term moves = unsqueeze(axes, {1});
  const Term moved = unsqueeze(where(less(listed, 0), listed + rank, listed), {1});
  // From here on, a matrix has a row for each move and a column for each axis.
  const Term is_moved = cast(equal(moved, axes), DataType::i64);
  const Term place = sum_along(is_moved * moves, 0);
  const Term part =
      where(less(place, moves), x.list({0}), where(less(axes, moved), x.list({1}), 3 - is_moved));
  const Term is_in_part = equal(unsqueeze(part, {1}), unsqueeze(x.list({0, 1, 2, 3}), {1}));
  const Term merged = reduce(op::ReduceFunction::product, where(is_in_part, sizes, 1), x.list({2}), false);
  // An axis that is not listed exactly once gives an index that is out of range.
  const Term result = gather(sizes, where(equal(as_list(sum_along(is_moved, 0)), 1), listed, rank));
  Terms shapes;
  for (int move = 0; move + 1 < rank; ++move) shapes.push_back(pick(merged, 0, move));
  for (const Term& shape : shapes) x = transpose(reshape(x, {shape}), {0, 2, 1, 3});
  return reshape(x, {result});
}

void lower_transpose(Lowering& node) {
  const Term x = node.input(0);
  const Term listed = node.list(1);
  if (!may_equal(listed.size(0), x.rank())) malformed("its permutation must list ", x.rank(), " axes");
  if (!listed.is_constant())
    return node.give(x.rank() == 0 ? x : transpose_at_run_time(x, reshape(listed, {x.rank()})));
  Integers permutation = listed.info().integers();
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
    {"TRANSPOSE", lower_transpose, Complex::by_parts},
    {"ZEROS_LIKE", zeros_like, Complex::by_parts},
};

}  // namespace

std::span<const OperatorRule> shape_rules() { return rules; }

}  // namespace inlay::detail::tflite

#include <bit>

#include "src/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

/// The bounds of a Slice, gathered axis by axis.
struct Bounds {
  Axes axes;
  Sizes starts;
  Sizes ends;
  Axes steps;

  void add(int axis, const Operand& start, const Operand& end, std::int64_t step = 1) {
    axes.push_back(axis);
    starts.push_back(start);
    ends.push_back(end);
    steps.push_back(step);
  }
  Term cut(const Term& x) const { return x.slice(axes, starts, ends, steps); }
};

Status slice(Lowering& node) {
  const Term x = node.input(0);
  const Term starts = node.list(1);
  const Term sizes = node.list(2);
  if (starts.dim(0) != x.rank() || sizes.dim(0) != x.rank())
    return invalid("it needs a start and a size for each of its ", x.rank(), " axes");
  Bounds bounds;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Term start = starts.at(axis);
    const Term size = sizes.at(axis);
    if (start.known() == 0 && size.known() == -1) continue;
    const Term end = where(size < 0, x.size(axis), start + size);
    if (start.known().value_or(0) < 0 || (end > x.size(axis)).known() == 1)
      return invalid("it reaches outside axis ", axis, " of ", x.shape());
    bounds.add(axis, start, end);
  }
  return node.give(bounds.cut(x));
}

Status strided_slice(Lowering& node) {
  namespace field = schema::strided_slice;
  constexpr int mask_bits = 32;
  const Term x = node.input(0);
  const Term begins = node.list(1);
  const Term ends = node.list(2);
  INLAY_ASSIGN(const int count, known_length(begins, mask_bits - 1, "list of starts"));
  INLAY_ASSIGN(const Axes steps, node.constant_list(3, "strides"));
  if (ends.dim(0) != count || std::ssize(steps) != count) return invalid("its three lists differ in length");
  const std::uint32_t used = (1U << count) - 1;
  const std::uint32_t ellipsis = node[field::ellipsis_mask] & used;
  const std::uint32_t new_axes = node[field::new_axis_mask] & used & ~ellipsis;
  const int named = count - std::popcount(ellipsis | new_axes);
  if (std::popcount(ellipsis) > 1 || named > x.rank())
    return invalid("its lists do not fit the shape ", x.shape());

  Bounds bounds;
  Axes dropped;
  Axes added;
  int axis = 0;
  for (int i = 0; i < count; ++i) {
    const auto has = [&](std::uint32_t mask) { return ((mask >> i) & 1U) != 0; };
    if (has(ellipsis)) {
      axis += x.rank() - named;
      continue;
    }
    if (has(new_axes)) {
      added.push_back(axis - std::ssize(dropped) + std::ssize(added));
      continue;
    }
    const std::int64_t step = steps[i];
    const bool whole_start = has(node[field::begin_mask]);
    const bool whole_end = has(node[field::end_mask]);
    const Term start = whole_start ? x.integers({step > 0 ? 0 : -1}) : begins.at(i);
    if (has(node[field::shrink_axis_mask])) {
      bounds.add(axis, start, where(equal(start, -1), far_end, start + 1));
      dropped.push_back(axis);
    } else if (whole_end) {
      if (!whole_start || step != 1) bounds.add(axis, start, step > 0 ? far_end : -far_end, step);
    } else if (node[field::end_is_offset]) {
      bounds.add(axis, start, where(start < 0, start + x.size(axis), start) + ends.at(i), step);
    } else {
      bounds.add(axis, start, ends.at(i), step);
    }
    ++axis;
  }
  return node.give(bounds.cut(x).squeeze(dropped).unsqueeze(added));
}

/// Gives a slice of each length in turn.
Status give_pieces(Lowering& node, const Term& x, int axis, const std::vector<Term>& lengths) {
  std::vector<Binding> pieces;
  Term start = x.integers({0});
  for (const Term& length : lengths) {
    if (length.known().value_or(0) < 0) return invalid("a piece has a negative size");
    const Term end = start + length;
    pieces.push_back({x.slice(axis, start, end)});
    start = end;
  }
  if (equal(start, x.size(axis)).known() == 0)
    return invalid("its pieces do not add up to axis ", axis, " of ", x.shape());
  return node.give(pieces);
}

Status split(Lowering& node) {
  const Term x = node.input(1);
  INLAY_ASSIGN(const int axis, node.constant_axis(0, x));
  return give_pieces(node, x, axis, std::vector(node.output_count(), x.size(axis) / node.output_count()));
}

Status split_by_sizes(Lowering& node) {
  const Term x = node.input(0);
  INLAY_ASSIGN(const int axis, node.constant_axis(2, x));
  const Term sizes = node.list(1);
  if (sizes.dim(0) != node.output_count()) return invalid("it needs a size for each output");
  // One size may be -1, for whatever the others leave.
  const Term rest = x.size(axis) - (sizes.sum(0) + 1);
  std::vector<Term> lengths;
  for (int i = 0; i < node.output_count(); ++i) {
    const Term size = sizes.at(i);
    lengths.push_back(size.known().value_or(-1) != -1 ? size : where(equal(size, -1), rest, size));
  }
  return give_pieces(node, x, axis, lengths);
}

Status unpack(Lowering& node) {
  const Term x = node.input(0);
  INLAY_ASSIGN(const int axis, checked_axis(node[schema::unpack_axis], x.rank()));
  if (is_number(x.dim(axis)) && x.dim(axis) != node.output_count())
    return invalid("it needs an output for each element along axis ", axis, " of ", x.shape());
  std::vector<Binding> pieces;
  for (int i = 0; i < node.output_count(); ++i) pieces.push_back({x.slice(axis, i, i + 1).squeeze({axis})});
  return node.give(pieces);
}

Status reverse(Lowering& node) {
  const Term x = node.input(0);
  INLAY_ASSIGN(const Axes axes, node.constant_list(1, "axes"));
  Bounds bounds;
  for (const std::int64_t named : axes) {
    INLAY_ASSIGN(const int axis, checked_axis(named, x.rank()));
    bounds.add(axis, -1, -far_end, -1);
  }
  return node.give(bounds.cut(x));
}

constexpr OperatorRule rules[] = {
    {"REVERSE_V2", 2, reverse, Complex::by_parts, "Constant axes."},
    {"SLICE", 3, slice, Complex::by_parts},
    {"SPLIT", 2, split, Complex::by_parts, "Constant axis."},
    {"SPLIT_V", 3, split_by_sizes, Complex::by_parts, "Constant axis."},
    {"STRIDED_SLICE", 4, strided_slice, Complex::by_parts, "Constant strides."},
    {"UNPACK", 1, unpack, Complex::by_parts},
};

}  // namespace

std::span<const OperatorRule> slice_rules() { return rules; }

}  // namespace inlay::detail::tflite

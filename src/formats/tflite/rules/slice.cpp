#include <bit>

#include <inlay/ops/shapes.hpp>

#include "src/formats/formulas/movement.hpp"
#include "src/formats/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

/// The bounds of a Slice, gathered axis by axis.
struct Bounds {
  Integers axes;
  Sizes starts;
  Sizes ends;
  Sizes steps;

  void add(int axis, const Operand& start, const Operand& end, const Operand& step = 1) {
    axes.push_back(axis);
    starts.push_back(start);
    ends.push_back(end);
    steps.push_back(step);
  }
  Term cut(const Term& x) const {
    if (axes.empty()) return x;
    return emit(op::Slice{}, {x, join(x, starts), join(x, ends), x.list(axes), join(x, steps)});
  }
};

void lower_slice(Lowering& node) {
  const Term x = node.input(0);
  const Term starts = node.list(1);
  const Term sizes = node.list(2);
  if (starts.size(0) != x.rank() || sizes.size(0) != x.rank())
    malformed("it needs a start and a size for each of its ", x.rank(), " axes");
  Bounds bounds;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Term start = entry(starts, axis);
    const Term size = entry(sizes, axis);
    if (start.known() == 0 && size.known() == -1) continue;
    const Term end = where(less(size, 0), dim(x, axis), start + size);
    if (start.known().value_or(0) < 0 || less(dim(x, axis), end).known() == 1)
      malformed("it reaches outside axis ", axis, " of ", x.shape());
    bounds.add(axis, start, end);
  }
  node.give(bounds.cut(x));
}

void strided_slice(Lowering& node) {
  namespace field = schema::strided_slice;
  constexpr int mask_bits = 32;
  const Term x = node.input(0);
  const Term begins = node.list(1);
  const Term ends = node.list(2);
  const int count = known_length(begins, mask_bits - 1, "list of starts");
  const Term steps = node.list(3);
  if (ends.size(0) != count || steps.size(0) != count) malformed("its three lists differ in length");
  const std::uint32_t used = (1U << count) - 1;
  const std::uint32_t ellipsis = node[field::ellipsis_mask] & used;
  const std::uint32_t new_axes = node[field::new_axis_mask] & used & ~ellipsis;
  const int named = count - std::popcount(ellipsis | new_axes);
  if (std::popcount(ellipsis) > 1 || named > x.rank())
    malformed("its lists do not fit the shape ", x.shape());

  Bounds bounds;
  Integers dropped;
  Integers added;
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
    const Term step = entry(steps, i);
    const auto by_direction = [&](std::int64_t forward, std::int64_t backward) {
      if (step.known()) return x.list({*step.known() > 0 ? forward : backward});
      return where(less(0, step), x.list({forward}), x.list({backward}));
    };
    const bool whole_start = has(node[field::begin_mask]);
    const bool whole_end = has(node[field::end_mask]);
    const Term start = whole_start ? by_direction(0, -1) : entry(begins, i);
    if (has(node[field::shrink_axis_mask])) {
      bounds.add(axis, start, where(equal(start, -1), to_end, start + 1));
      dropped.push_back(axis);
    } else if (whole_end) {
      if (!whole_start || step.known() != 1) bounds.add(axis, start, by_direction(to_end, -to_end), step);
    } else if (node[field::end_is_offset]) {
      bounds.add(axis, start, where(less(start, 0), start + dim(x, axis), start) + entry(ends, i), step);
    } else {
      bounds.add(axis, start, entry(ends, i), step);
    }
    ++axis;
  }
  node.give(unsqueeze(squeeze(bounds.cut(x), dropped), added));
}

/// Gives a slice of each length in turn.
void give_pieces(Lowering& node, const Term& x, int axis, const std::vector<Term>& lengths) {
  std::vector<Binding> pieces;
  for (const Term& part : split(x, axis, lengths)) pieces.push_back({part});
  node.give(pieces);
}

void split_evenly(Lowering& node) {
  const Term x = node.input(1);
  const int axis = node.constant_axis(0, x);
  give_pieces(node, x, axis, std::vector(node.output_count(), dim(x, axis) / node.output_count()));
}

void split_by_sizes(Lowering& node) {
  const Term x = node.input(0);
  const int axis = node.constant_axis(2, x);
  const Term sizes = node.list(1);
  if (sizes.size(0) != node.output_count()) malformed("it needs a size for each output");
  // One size may be -1, for whatever the others leave.
  const Term rest = dim(x, axis) - (sum_along(sizes, 0) + 1);
  std::vector<Term> lengths;
  for (int i = 0; i < node.output_count(); ++i) {
    const Term size = entry(sizes, i);
    lengths.push_back(size.known().value_or(-1) != -1 ? size : where(equal(size, -1), rest, size));
  }
  give_pieces(node, x, axis, lengths);
}

void unpack(Lowering& node) {
  const Term x = node.input(0);
  const int axis = checked_axis(node[schema::unpack_axis], x.rank());
  if (is_number(x.size(axis)) && x.size(axis) != node.output_count())
    malformed("it needs an output for each element along axis ", axis, " of ", x.shape());
  std::vector<Binding> pieces;
  for (int i = 0; i < node.output_count(); ++i) pieces.push_back({pick(x, axis, i)});
  node.give(pieces);
}

void reverse(Lowering& node) {
  const Term x = node.input(0);
  const Term axes = node.list(1);
  const auto each = [&](std::int64_t number) {
    return x.list(Integers(known_length(axes, x.rank(), "axes"), number));
  };
  node.give(axes.size(0) == 0 ? x : emit(op::Slice{}, {x, each(-1), each(-to_end), axes, each(-1)}));
}

constexpr OperatorRule rules[] = {
    {"REVERSE_V2", reverse, Complex::by_parts},
    {"SLICE", lower_slice, Complex::by_parts},
    {"SPLIT", split_evenly, Complex::by_parts, "Constant axis."},
    {"SPLIT_V", split_by_sizes, Complex::by_parts, "Constant axis."},
    {"STRIDED_SLICE", strided_slice, Complex::by_parts},
    {"UNPACK", unpack, Complex::by_parts},
};

}  // namespace

std::span<const OperatorRule> slice_rules() { return rules; }

}  // namespace inlay::detail::tflite

#include <algorithm>

#include <inlay/ops/movement.hpp>

#include "src/formats/tflite/scope.hpp"

// The StableHLO operators that the PyTorch and JAX converters leave in a model.

namespace inlay::detail::tflite {
namespace {

struct Combiner {
  std::string_view name;
  BinaryFunction function;
  op::ScatterFunction scatter;
};

constexpr Combiner combiners[] = {
    {"STABLEHLO_ADD", BinaryFunction::add, op::ScatterFunction::add},
    {"STABLEHLO_MULTIPLY", BinaryFunction::mul, op::ScatterFunction::mul},
    {"STABLEHLO_MAXIMUM", BinaryFunction::max, op::ScatterFunction::max},
    {"STABLEHLO_MINIMUM", BinaryFunction::min, op::ScatterFunction::min},
};

/// What a subgraph does with its two inputs; null if it simply gives the second.
const Combiner* combiner_in(const Lowering& node, int index) {
  const FileSubgraph* body = node.scope().import().subgraph(index);
  if (body->inputs.size() == 2 && body->operators.empty() && body->outputs == std::vector{body->inputs[1]})
    return nullptr;
  if (body->inputs.size() == 2 && body->operators.size() == 1) {
    const FileOperator& op = body->operators[0];
    const bool on_inputs =
        std::is_permutation(op.inputs.begin(), op.inputs.end(), body->inputs.begin(), body->inputs.end());
    for (const Combiner& combiner : combiners) {
      if (combiner.name == op.name && on_inputs && op.outputs == body->outputs) return &combiner;
    }
  }
  unsupported("with a body other than a sum, product, maximum or minimum");
}

/// Whether `axes` increases and stays below `rank`.
bool ascending_axes(const Integers& axes, int rank) {
  return std::adjacent_find(axes.begin(), axes.end(), std::greater_equal<>()) == axes.end() &&
         (axes.empty() || (axes.front() >= 0 && axes.back() < rank));
}

Integers other_axes(const Integers& axes, int rank) {
  Integers others = axis_range(0, rank);
  std::erase_if(others,
                [&](std::int64_t axis) { return std::binary_search(axes.begin(), axes.end(), axis); });
  return others;
}

/// How a gather's result, or a scatter's updates, are laid over the operand as windows at given starts.
struct Windows {
  Integers window_axes;     ///< Of the windowed tensor: those that run within a window.
  Integers collapsed_axes;  ///< Of the operand: those along which a window is one cell, and has no axis.
  Integers start_axes;      ///< Of the operand: one for each entry of a start.
  std::int64_t start_vector_axis = 0;

  /// For each axis of the operand, where the windows start and the cells lie within them. Both broadcast to
  /// the windowed tensor.
  struct Coordinate {
    Term start;
    Term offset;
  };

  /// `lengths` has the window's size for each of `window_axes`.
  std::vector<Coordinate> coordinates(const Term& operand, Term starts,
                                      const std::vector<Term>& lengths) const {
    if (start_vector_axis == starts.rank()) starts = unsqueeze(starts, {-1});
    const int vector_axis = checked_axis(start_vector_axis, starts.rank());
    const int rank = starts.rank() - 1 + static_cast<int>(window_axes.size());
    const Integers spanned = other_axes(collapsed_axes, operand.rank());
    if (!ascending_axes(window_axes, rank) || !ascending_axes(collapsed_axes, operand.rank()) ||
        spanned.size() != window_axes.size() || starts.size(vector_axis) != std::ssize(start_axes))
      malformed("its lists of axes do not fit its inputs");
    const Term zero = operand.number(DataType::i64, 0);
    std::vector<Coordinate> result(operand.rank(), {zero, zero});
    for (int i = 0; i < std::ssize(start_axes); ++i) {
      const int axis = checked_axis(start_axes[i], operand.rank());
      result[axis].start = unsqueeze(pick(starts, vector_axis, i), window_axes);
    }
    for (std::size_t i = 0; i < spanned.size(); ++i) {
      result[spanned[i]].offset = unsqueeze(range(lengths[i]), other_axes({window_axes[i]}, rank));
    }
    return result;
  }
};

/// Starts move back as far as needed for the slice to fit.
void lower_gather(Lowering& node) {
  namespace field = schema::stablehlo_gather;
  const Term x = node.input(0);
  const Windows windows{node[field::window_axes], node[field::collapsed_axes], node[field::start_axes],
                        node[field::start_vector_axis]};
  const Integers sizes = node[field::slice_sizes];
  if (std::ssize(sizes) != x.rank()) malformed("it needs a slice size for each of its ", x.rank(), " axes");
  std::vector<Term> lengths;
  for (const std::int64_t axis : other_axes(windows.collapsed_axes, x.rank()))
    lengths.push_back(x.list({sizes[axis]}));
  const auto coordinates = windows.coordinates(x, cast(plain(node.input(1)), DataType::i64), lengths);
  Term position = x.number(DataType::i64, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Term size = as_scalar(dim(x, axis));
    position = position * size + maximum(minimum(coordinates[axis].start, size - sizes[axis]), 0) +
               coordinates[axis].offset;
  }
  node.give(gather(as_list(x), position));
}

/// Updates that fall outside are dropped.
void lower_scatter(Lowering& node) {
  namespace field = schema::stablehlo_scatter;
  if (node.input_count() != 3) unsupported("of several tensors at once");
  const Term x = real(node.input(0));
  const Term updates = real(node.input(2));
  const Combiner* combiner = combiner_in(node, node[field::body_subgraph]);
  const Windows windows{node[field::window_axes], node[field::collapsed_axes], node[field::start_axes],
                        node[field::start_vector_axis]};
  if (!ascending_axes(windows.window_axes, updates.rank()))
    malformed("its window axes do not fit its updates");
  std::vector<Term> lengths;
  for (const int axis : windows.window_axes) lengths.push_back(dim(updates, axis));
  const auto coordinates = windows.coordinates(x, cast(plain(node.input(1)), DataType::i64), lengths);
  Term position = x.number(DataType::i64, 0);
  Term inside = x.number(DataType::boolean, 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Term size = as_scalar(dim(x, axis));
    const Term index = coordinates[axis].start + coordinates[axis].offset;
    position = position * size + index;
    inside = both(inside, both(less_equal(0, index), less(index, size)));
  }
  // A cell in front collects what is dropped.
  const Term targets = as_list(expand(where(inside, position + 1, 0), {dims(updates)}));
  const op::ScatterElements apply{.function = combiner ? combiner->scatter : op::ScatterFunction::replace};
  node.give(reshape(slice(emit(apply, {pad(as_list(x), 1, 0), targets, as_list(updates)}), 0, 1, to_end),
                    {dims(x)}));
}

/// Puts `gap` cells of `value` between the elements along an axis.
Term dilate_axis(const Term& x, int axis, const Term& gap, const Term& value) {
  if (gap.known() == 0) return x;
  const Term length = dim(x, axis) * (gap + 1);
  const Term spaced = pad_axis(unsqueeze(x, {axis + 1}), axis + 1, 0, gap, value);
  return slice(reshape(spaced, {dims(x, 0, axis), length, dims(x, axis + 1)}), axis, 0,
               maximum(length - gap, 0));
}

void dilate(Lowering& node) {
  Term x = node.input(0);
  const Term dilations = node.list(1);
  if (dilations.size(0) != x.rank()) malformed("it needs a dilation for each of its ", x.rank(), " axes");
  const Term value = in_form(as_scalar(node.input(2)), x.form());
  for (int axis = 0; axis < dilations.size(0); ++axis)
    x = dilate_axis(x, axis, entry(dilations, axis) - 1, value);
  node.give(x);
}

void lower_pad(Lowering& node) {
  namespace field = schema::stablehlo_pad;
  Term x = node.input(0);
  const Integers before = node[field::before];
  const Integers after = node[field::after];
  const Integers between = node[field::between];
  if (std::ssize(before) != x.rank() || after.size() != before.size() || between.size() != before.size())
    malformed("it needs three paddings for each of its ", x.rank(), " axes");
  const Term value = in_form(as_scalar(node.input(1)), x.form());
  for (int axis = 0; axis < std::ssize(between); ++axis)
    x = dilate_axis(x, axis, x.list({between[axis]}), value);
  node.give(pad(x, x.list(before), x.list(after), value));
}

/// Reduces one axis at a time, by combining a strided slice for each cell of the window.
void reduce_window(Lowering& node) {
  namespace field = schema::stablehlo_reduce_window;
  if (node.input_count() != 2) unsupported("of several tensors at once");
  const Combiner* combiner = combiner_in(node, node[field::body_subgraph]);
  if (combiner == nullptr) unsupported("with a body that combines nothing");
  Term x = real(node.input(0));
  const Term initial = as_scalar(real(node.input(1)));
  const int rank = x.rank();
  const auto listed = [&](List<std::int64_t> option, int count, std::int64_t fallback) {
    const Integers list = node[option];
    return list.empty() ? Integers(count, fallback) : list;
  };
  const Integers window = listed(field::window, rank, 1);
  const Integers strides = listed(field::strides, rank, 1);
  const Integers input_dilations = listed(field::input_dilations, rank, 1);
  const Integers dilations = listed(field::dilations, rank, 1);
  const Integers margins = listed(field::margins, 2 * rank, 0);
  const auto fits = [](std::int64_t number) {
    return number > 0 && number == static_cast<std::int32_t>(number);
  };
  for (const Integers* list : {&window, &strides, &input_dilations, &dilations}) {
    if (std::ssize(*list) != rank || !std::all_of(list->begin(), list->end(), fits) ||
        std::ssize(margins) != 2 * rank)
      malformed("its window needs positive sizes and two margins for each of its ", rank, " axes");
  }
  Integers before;
  Integers after;
  for (int axis = 0; axis < rank; ++axis) {
    x = dilate_axis(x, axis, x.list({input_dilations[axis] - 1}), initial);
    before.push_back(margins[2 * axis]);
    after.push_back(margins[2 * axis + 1]);
  }
  x = pad(x, x.list(before), x.list(after), initial);
  for (int axis = 0; axis < rank; ++axis) {
    constexpr std::size_t work_per_cell = 8;
    node.scope().import().spend(work_per_cell * window[axis]);
    const Term starts = maximum(dim(x, axis) - (window[axis] - 1) * dilations[axis], 0);
    const auto cells = [&](std::int64_t i) {
      return slice_axes(x, {axis}, {i * dilations[axis]}, {starts + i * dilations[axis]}, {strides[axis]});
    };
    Term reduced = cells(0);
    for (std::int64_t i = 1; i < window[axis]; ++i) reduced = binary(combiner->function, reduced, cells(i));
    x = reduced;
  }
  node.give(binary(combiner->function, x, initial));
}

constexpr OperatorRule rules[] = {
    {"DILATE", dilate},
    {"STABLEHLO_GATHER", lower_gather},
    {"STABLEHLO_PAD", lower_pad},
    {"STABLEHLO_REDUCE_WINDOW",
     reduce_window,
     {},
     "One tensor; the body adds, multiplies, or takes a maximum or minimum."},
    {"STABLEHLO_SCATTER",
     lower_scatter,
     {},
     "One tensor; the body replaces, adds, multiplies, or takes a maximum or minimum."},
};

}  // namespace

std::span<const OperatorRule> stablehlo_rules() { return rules; }

}  // namespace inlay::detail::tflite

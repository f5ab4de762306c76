#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

inline Shape reduced_shape(const Shape& shape, std::uint32_t axes, bool keep_dims) {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if ((axes >> axis & 1U) == 0) {
      result.push_back(shape[axis]);
    } else if (keep_dims) {
      result.push_back(1);
    }
  }
  return result;
}

/// What reducing no elements of `type` gives.
template <class Wide>
Wide neutral_element(op::ReduceFunction function, DataType type) {
  if (function != op::ReduceFunction::max && function != op::ReduceFunction::min)
    return function == op::ReduceFunction::product ? 1 : 0;
  const bool lowest = function == op::ReduceFunction::max;
  return visit_type(type, [&]<class T>(T) -> Wide {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<Wide>(lowest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max());
    } else {
      return lowest ? -std::numeric_limits<Wide>::infinity() : std::numeric_limits<Wide>::infinity();
    }
  });
}

/// Checks an axis as far as the shape is known.
inline Status check_axis_of(const Shape& shape, std::int64_t axis) {
  return check_axis(axis, shape.has_rank() ? shape.rank() : max_rank).status();
}

/// Replaces each line of x along an axis by what `change(std::span<Wide>)` makes of it.
template <class Wide, class Change>
Status change_lines(const TensorInfo& x, const AxisSplit& split, const AnyMutableView& y,
                    const Change& change) {
  INLAY_ASSIGN(AnyTensor memory, AnyTensor::create(data_type_of<Wide>, {split.size}));
  const std::span line(memory.as<Wide>().data(), static_cast<std::size_t>(split.size));
  const AnyView source = x.view();
  for (std::int64_t index = 0; index < split.lines(); ++index) {
    const std::int64_t start = split.line_start(index);
    load_run(source, start, split.inner, split.size, line.data());
    change(line);
    const std::int64_t length = split.inner == 1 ? split.size : 1;
    for (std::int64_t i = 0; i < split.size; i += length)
      store_run(&line[i], length, y, start + i * split.inner);
  }
  return {};
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE std::string_view Reduce::label() const {
  static constexpr std::string_view names[] = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin",
                                               "ReduceProd"};
  return function <= ReduceFunction::product ? names[static_cast<int>(function)] : traits.name;
}

INLAY_INLINE std::uint32_t Reduce::reduced_axes(OpInputs inputs) {
  const int rank = inputs[0].shape.rank();
  if (!inputs.has(1)) return (1U << rank) - 1;
  std::uint32_t axes = 0;
  for (std::int64_t entry = 0; entry < inputs[1].shape.count(); ++entry)
    axes |=
        1U << detail::axis_from_front(element_as_integer(inputs[1].type, inputs[1].data.get(), entry), rank);
  return axes;
}

INLAY_COLD INLAY_INLINE Status Reduce::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& x = inputs[0];
  INLAY_TRY(detail::check_choice("reduction", function, ReduceFunction::product));
  if (function != ReduceFunction::max && function != ReduceFunction::min)
    INLAY_TRY(detail::check_numeric("the input", x));
  detail::describe(outputs, 0, x.type, inputs.has(1) || keep_dims ? Shape::unknown_rank() : Shape());
  std::uint32_t axes = ~0U;
  if (inputs.has(1)) {
    INLAY_ASSIGN(const auto list, detail::check_list("axes", inputs[1]));
    if (!x.shape.has_rank()) return {};
    if (!list || (!inputs[1].is_constant() && !list->empty())) {
      const int dropped = keep_dims || !list ? 0 : static_cast<int>(list->size());
      if (keep_dims || list) outputs[0].shape = Shape::filled(x.shape.rank() - dropped, unknown_dim);
      return {};
    }
    for (const SymbolicElement& axis : *list) INLAY_TRY(detail::check_axis(axis.value, x.shape.rank()));
    axes = reduced_axes(inputs);
  }
  if (x.shape.has_rank()) outputs[0].shape = detail::reduced_shape(x.shape, axes, keep_dims);
  return {};
}

INLAY_INLINE Status Reduce::run(OpInputs inputs, const OpOutputs& outputs) const {
  constexpr BinaryFunction functions[] = {BinaryFunction::add, BinaryFunction::add, BinaryFunction::max,
                                          BinaryFunction::min, BinaryFunction::mul};
  const AnyView x = inputs[0].view();
  const Shape kept = detail::reduced_shape(x.shape, reduced_axes(inputs), true);
  const detail::Arithmetic combine{functions[static_cast<int>(function)], x.type};
  return detail::visit_wide(x.type, [&]<class Wide>(Wide) -> Status {
    INLAY_ASSIGN(AnyTensor memory, AnyTensor::create(data_type_of<Wide>, kept));
    const TensorView<Wide> totals = memory.as<Wide>();
    std::fill(totals.begin(), totals.end(), detail::neutral_element<Wide>(function, x.type));
    Wide run[detail::run_length];
    for (detail::RunWalk walk(x.shape, {detail::broadcast_strides(kept, x.shape)}); !walk.done();
         walk.advance()) {
      detail::load_run(x, walk.position, 1, walk.length, run);
      for (std::int64_t i = 0; i < walk.length; ++i) {
        Wide& total = totals[walk.first[0] + i * walk.step[0]];
        total = combine(total, run[i]);
      }
    }
    if (function == ReduceFunction::mean) {
      const std::int64_t count = x.shape.count() / kept.count();
      for (Wide& total : totals)
        total = detail::Arithmetic{BinaryFunction::div, x.type}(total, static_cast<Wide>(count));
    }
    detail::store_run(totals.data(), kept.count(), outputs[0], 0);
    return {};
  });
}

INLAY_COLD INLAY_INLINE Status ArgReduce::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  Shape shape = inputs[0].shape;
  if (shape.has_rank()) {
    INLAY_ASSIGN(const int along, detail::check_axis(axis, shape.rank()));
    const bool has_none = shape[along] == 0;
    shape = detail::reduced_shape(shape, 1U << along, keep_dims);
    if (has_none && shape.is_static() && shape.count() != 0)
      return detail::invalid("axis ", along, " is empty");
  }
  detail::describe(outputs, 0, DataType::i64, shape);
  return {};
}

INLAY_INLINE Status ArgReduce::run(OpInputs inputs, const OpOutputs& outputs) const {
  const detail::AxisSplit split(inputs[0].shape, detail::axis_from_front(axis, inputs[0].shape.rank()));
  INLAY_ASSIGN(const AnyTensor keys, detail::order_keys(inputs[0]));
  auto* positions = static_cast<std::int64_t*>(outputs[0].data);
  for (std::int64_t line = 0; line < split.lines(); ++line) {
    const std::int64_t* key = static_cast<const std::int64_t*>(keys.data()) + split.line_start(line);
    std::int64_t best = 0;
    for (std::int64_t i = 1; i < split.size; ++i) {
      const std::int64_t candidate = key[i * split.inner];
      const std::int64_t leader = key[best * split.inner];
      if (candidate == leader ? last_of_equals : (candidate > leader) == largest) best = i;
    }
    positions[line] = best;
  }
  return {};
}

INLAY_COLD INLAY_INLINE Status Softmax::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_float("the input", inputs[0]));
  detail::describe(outputs, 0, inputs[0].type, inputs[0].shape);
  return detail::check_axis_of(inputs[0].shape, axis);
}

INLAY_INLINE Status Softmax::run(OpInputs inputs, const OpOutputs& outputs) const {
  const detail::AxisSplit split(inputs[0].shape, detail::axis_from_front(axis, inputs[0].shape.rank()));
  return detail::change_lines<double>(inputs[0], split, outputs[0], [&](std::span<double> line) {
    const auto top = std::max_element(line.begin(), line.end());
    const double highest = *top;
    // The largest term is 1, and would round the others away before the logarithm.
    double rest = 0;
    for (const double& x : line) rest += &x == &*top ? std::expm1(x - highest) : std::exp(x - highest);
    for (double& x : line) x = log ? x - highest - std::log1p(rest) : std::exp(x - highest) / (1 + rest);
  });
}

INLAY_COLD INLAY_INLINE Status Normalize::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& x = inputs[0];
  INLAY_TRY(detail::check_float("the input", x));
  INLAY_TRY(detail::check_axis_of(x.shape, axis));
  if (std::isnan(epsilon)) return detail::invalid("epsilon cannot be ", epsilon);
  const Shape normalized =
      x.shape.has_rank()
          ? detail::sub_shape(x.shape, detail::axis_from_front(axis, x.shape.rank()), x.shape.rank())
          : x.shape;
  for (int input = 1; input < 3; ++input) {
    if (!inputs.has(input)) continue;
    const char* what = input == 1 ? "the scale" : "the bias";
    const Shape& shape = inputs[input].shape;
    INLAY_TRY(detail::check_same_type(what, inputs[input], x.type));
    if (shape.is_static() && normalized.is_static() && shape.count() != normalized.count())
      return detail::invalid(what, " must have as many elements as ", normalized, ", but its shape is ",
                             shape);
  }
  detail::describe(outputs, 0, x.type, x.shape);
  return {};
}

INLAY_INLINE Status Normalize::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = inputs[0].shape;
  const int first = detail::axis_from_front(axis, shape.rank());
  const detail::AxisSplit rows({shape.count(0, first), shape.count(first, shape.rank())}, 1);
  return detail::change_lines<double>(inputs[0], rows, outputs[0], [&](std::span<double> row) {
    const auto count = static_cast<double>(row.size());
    const double mean = rms ? 0 : std::accumulate(row.begin(), row.end(), 0.0) / count;
    double squares = 0;
    for (const double x : row) squares += (x - mean) * (x - mean);
    const double deviation = std::sqrt(squares / count + epsilon);
    for (std::int64_t i = 0; i < rows.size; ++i) {
      row[i] = (row[i] - mean) / deviation * (inputs.has(1) ? inputs[1].real(i) : 1) +
               (inputs.has(2) ? inputs[2].real(i) : 0);
    }
  });
}

INLAY_COLD INLAY_INLINE Status GroupNormalize::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& x = inputs[0];
  INLAY_TRY(detail::check_float("the input", x));
  INLAY_TRY(detail::check_rank("the input", x.shape, 2, max_rank));
  INLAY_TRY(detail::check_fused(activation));
  if (!takes(activation)) return detail::invalid("the activation cannot be ", activation.label());
  if (std::isnan(epsilon)) return detail::invalid("epsilon cannot be ", epsilon);
  const std::int64_t channels = x.shape.has_rank() ? x.shape.back() : unknown_dim;
  if (groups < 1 || (is_number(channels) && channels % groups != 0))
    return detail::invalid("the channels of ", x.shape, " do not make ", groups, " groups");
  for (int input = 1; input < 3; ++input) {
    if (!inputs.has(input)) continue;
    const char* what = input == 1 ? "the scale" : "the bias";
    INLAY_TRY(detail::check_same_type(what, inputs[input], x.type));
    INLAY_TRY(detail::check_shape(what, inputs[input].shape, {channels}));
  }
  detail::describe(outputs, 0, x.type, x.shape);
  return {};
}

INLAY_INLINE Status GroupNormalize::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = inputs[0].shape;
  if (shape.count() == 0) return {};
  const std::int64_t channels = shape.back();
  const std::int64_t members = channels / groups;
  const detail::AxisSplit images({shape[0], shape.count(1, shape.rank())}, 1);
  return detail::change_lines<double>(inputs[0], images, outputs[0], [&](std::span<double> image) {
    const std::int64_t count = images.size / groups;
    for (std::int64_t first = 0; first < channels; first += members) {
      const auto element = [&](std::int64_t i) -> double& {
        return image[i / members * channels + first + i % members];
      };
      double mean = 0;
      double squares = 0;
      for (std::int64_t i = 0; i < count; ++i) mean += element(i);
      mean /= static_cast<double>(count);
      for (std::int64_t i = 0; i < count; ++i) squares += (element(i) - mean) * (element(i) - mean);
      const double deviation = std::sqrt(squares / static_cast<double>(count) + epsilon);
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t channel = first + i % members;
        element(i) =
            activation((element(i) - mean) / deviation * (inputs.has(1) ? inputs[1].real(channel) : 1) +
                       (inputs.has(2) ? inputs[2].real(channel) : 0));
      }
    }
  });
}

INLAY_COLD INLAY_INLINE Status CumSum::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_numeric("the input", inputs[0]));
  INLAY_TRY(detail::check_integer("the axis", inputs[1]));
  INLAY_TRY(detail::check_one_element("the axis", inputs[1]));
  detail::describe(outputs, 0, inputs[0].type, inputs[0].shape);
  if (!inputs[1].is_constant()) return {};
  return detail::check_axis_of(inputs[0].shape, element_as_integer(inputs[1].type, inputs[1].data.get(), 0));
}

INLAY_INLINE Status CumSum::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  const std::int64_t axis = element_as_integer(inputs[1].type, inputs[1].data.get(), 0);
  const detail::AxisSplit split(x.shape, detail::axis_from_front(axis, x.shape.rank()));
  const detail::Arithmetic combine{product ? BinaryFunction::mul : BinaryFunction::add, x.type};
  return detail::visit_wide(x.type, [&]<class Wide>(Wide) {
    return detail::change_lines<Wide>(x, split, outputs[0], [&](std::span<Wide> line) {
      Wide total = product ? 1 : 0;
      for (std::size_t i = 0; i < line.size(); ++i) {
        Wide& element = line[reverse ? line.size() - 1 - i : i];
        const Wide before = std::exchange(total, combine(total, element));
        element = exclusive ? before : total;
      }
    });
  });
}

INLAY_COLD INLAY_INLINE Status TopK::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_numeric("the input", inputs[0]));
  INLAY_TRY(detail::check_integer("k", inputs[1]));
  INLAY_TRY(detail::check_one_element("k", inputs[1]));
  Shape shape = inputs[0].shape;
  if (shape.has_rank()) {
    INLAY_ASSIGN(const int along, detail::check_axis(axis, shape.rank()));
    const auto elements = detail::elements_of(inputs[1]);
    const SymbolicElement k = elements ? elements->front() : SymbolicElement();
    if (k.known && (k.value < 0 || (is_number(shape[along]) && k.value > shape[along])))
      return detail::invalid("axis ", along, " of ", shape, " does not have ", k.value, " elements to take");
    shape[along] = k.value;
  }
  detail::describe(outputs, 0, inputs[0].type, shape);
  detail::describe(outputs, 1, DataType::i64, shape);
  return {};
}

INLAY_INLINE Status TopK::run(OpInputs inputs, const OpOutputs& outputs) const {
  const TensorInfo& x = inputs[0];
  const int along = detail::axis_from_front(axis, x.shape.rank());
  const detail::AxisSplit from(x.shape, along);
  const detail::AxisSplit to(outputs[0].shape, along);
  const std::size_t width = size_of(x.type);
  INLAY_ASSIGN(const AnyTensor keys, detail::order_keys(x));
  INLAY_ASSIGN(AnyTensor memory, AnyTensor::create(DataType::i64, {from.size}));
  const TensorView<std::int64_t> order = memory.as<std::int64_t>();
  for (std::int64_t line = 0; line < from.lines(); ++line) {
    const std::int64_t start = from.line_start(line);
    const std::int64_t* key = static_cast<const std::int64_t*>(keys.data()) + start;
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + to.size, order.end(),
                      [&](std::int64_t a, std::int64_t b) {
                        const std::int64_t first = key[a * from.inner];
                        const std::int64_t second = key[b * from.inner];
                        return first == second ? a < b : (first > second) == largest;
                      });
    for (std::int64_t rank = 0, place = to.line_start(line); rank < to.size; ++rank, place += to.inner) {
      std::memcpy(static_cast<std::byte*>(outputs[0].data) + place * width,
                  x.as<std::byte>() + (start + order[rank] * from.inner) * width, width);
      if (outputs.size() > 1) static_cast<std::int64_t*>(outputs[1].data)[place] = order[rank];
    }
  }
  return {};
}

}  // namespace inlay::op

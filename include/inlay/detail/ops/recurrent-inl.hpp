#pragma once

#include <algorithm>

#include <inlay/detail/ops/matrices.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/recurrent.hpp>

namespace inlay::detail {

constexpr std::int64_t gate_count(op::Cell cell) {
  return cell == op::Cell::lstm ? 4 : cell == op::Cell::gru ? 3 : 1;
}

/// One time step of one sequence.
class PlainCell {
 public:
  /// `numbers` holds each of the layer's inputs as f64, with zeros for those that are absent.
  PlainCell(const op::Recurrent& layer, std::span<const AnyTensor> numbers)
      : layer_(layer),
        numbers_(numbers),
        inputs_(numbers[op::recurrent_weights].shape()[1]),
        units_(numbers[op::recurrent_feedback].shape()[1]),
        previous_(units_),
        reset_(units_) {}

  void step(const double* x, double* hidden, double* memory) {
    x_ = x;
    std::copy_n(hidden, units_, previous_.begin());
    if (layer_.cell == op::Cell::gru) {
      for (std::int64_t unit = 0; unit < units_; ++unit) reset_[unit] = gate(1, unit);
      if (!layer_.linear_before_reset) {
        for (std::int64_t unit = 0; unit < units_; ++unit) reset_[unit] *= previous_[unit];
      }
    }
    for (std::int64_t unit = 0; unit < units_; ++unit) {
      switch (layer_.cell) {
        case op::Cell::rnn: hidden[unit] = gate(0, unit); break;
        case op::Cell::gru: hidden[unit] = gru_unit(unit); break;
        case op::Cell::lstm: hidden[unit] = lstm_unit(unit, memory[unit]); break;
      }
    }
  }

 private:
  static double bounded(double value, double bound) {
    return bound > 0 ? std::clamp(value, -bound, bound) : value;
  }

  const double* input(op::RecurrentInput index) const {
    return static_cast<const double*>(numbers_[index].data());
  }

  double from_input(int index, std::int64_t unit) const {
    const std::int64_t row = index * units_ + unit;
    return dot(input(op::recurrent_weights) + row * inputs_, x_, inputs_) + input(op::recurrent_bias)[row];
  }

  double from_state(int index, std::int64_t unit, const std::vector<double>& state) const {
    const std::int64_t row = index * units_ + unit;
    return dot(input(op::recurrent_feedback) + row * units_, state.data(), units_) +
           input(op::recurrent_bias)[gate_count(layer_.cell) * units_ + row];
  }

  double gate(int index, std::int64_t unit, double peeped = 0) const {
    return layer_.gate(
        bounded(from_input(index, unit) + from_state(index, unit, previous_) + peeped, layer_.clip));
  }

  double gru_unit(std::int64_t unit) const {
    const double update = gate(0, unit);
    const double fed_back = layer_.linear_before_reset ? reset_[unit] * from_state(2, unit, previous_)
                                                       : from_state(2, unit, reset_);
    const double candidate = layer_.candidate(bounded(from_input(2, unit) + fed_back, layer_.clip));
    return (1 - update) * candidate + update * previous_[unit];
  }

  double lstm_unit(std::int64_t unit, double& memory) const {
    const double* peepholes = input(op::recurrent_peepholes) + unit;
    const double admit = gate(0, unit, peepholes[0] * memory);
    const double keep = layer_.coupled_gates ? 1 - admit : gate(2, unit, peepholes[2 * units_] * memory);
    const double candidate =
        layer_.candidate(bounded(from_input(3, unit) + from_state(3, unit, previous_), layer_.clip));
    memory = bounded(keep * memory + admit * candidate, layer_.memory_clip);
    return gate(1, unit, peepholes[units_] * memory) * layer_.output(memory);
  }

  const op::Recurrent& layer_;
  std::span<const AnyTensor> numbers_;
  std::int64_t inputs_;
  std::int64_t units_;
  const double* x_ = nullptr;
  std::vector<double> previous_;
  std::vector<double> reset_;  ///< A GRU's reset gate, times the state unless `linear_before_reset`.
};

/// The shape of each input of a recurrent layer, as far as x [T, B, I] and the feedback [G * H, H] tell.
inline std::array<Shape, 8> recurrent_shapes(op::Cell cell, const Shape& x, const Shape& feedback) {
  const std::int64_t units = feedback[1];
  const std::int64_t rows = multiply_dims(gate_count(cell), units);
  return {x,           Shape{rows, x[2]},  Shape{rows, units}, Shape{multiply_dims(2, rows)},
          Shape{x[1]}, Shape{x[1], units}, Shape{x[1], units}, Shape{multiply_dims(3, units)}};
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status Recurrent::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  constexpr const char* names[] = {"the input",   "the weights",      "the feedback",       "the bias",
                                   "the lengths", "the hidden state", "the initial memory", "the peepholes"};
  INLAY_TRY(detail::check_choice("recurrent cell", cell, Cell::lstm));
  for (const Activation& activation : {gate, candidate, output})
    INLAY_TRY(detail::check_choice("activation", activation.function, UnaryFunction::atanh));
  if (!(clip >= 0 && memory_clip >= 0)) return detail::invalid("a clip must be positive, or zero for none");
  if (cell != Cell::lstm &&
      (inputs.has(recurrent_memory) || inputs.has(recurrent_peepholes) || outputs.size() > 2))
    return detail::invalid("only an LSTM has memory and peepholes");
  const DataType type = inputs[recurrent_x].type;
  const Shape x = detail::with_rank(inputs[recurrent_x].shape, 3);
  const Shape feedback = detail::with_rank(inputs[recurrent_feedback].shape, 2);
  INLAY_TRY(detail::check_float(names[recurrent_x], inputs[recurrent_x]));
  INLAY_TRY(detail::check_rank(names[recurrent_x], x, 3, 3));
  INLAY_TRY(detail::check_rank(names[recurrent_feedback], feedback, 2, 2));
  const auto shapes = detail::recurrent_shapes(cell, x, feedback);
  for (int input = recurrent_weights; input < inputs.size(); ++input) {
    if (!inputs.has(input)) continue;
    INLAY_TRY(input == recurrent_lengths ? detail::check_integer(names[input], inputs[input])
                                         : detail::check_same_type(names[input], inputs[input], type));
    INLAY_TRY(detail::check_shape(names[input], inputs[input].shape, shapes[input]));
  }
  detail::describe(outputs, 0, type, {x[0], x[1], feedback[1]});
  detail::describe(outputs, 1, type, shapes[recurrent_hidden]);
  detail::describe(outputs, 2, type, shapes[recurrent_memory]);
  return {};
}

INLAY_INLINE Status Recurrent::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& x = inputs[recurrent_x].shape;
  const std::int64_t units = outputs[0].shape[2];
  const auto shapes = detail::recurrent_shapes(cell, x, inputs[recurrent_feedback].shape);
  std::array<AnyTensor, 8> numbers;
  for (int input = 0; input <= recurrent_peepholes; ++input) {
    INLAY_ASSIGN(numbers[input], inputs.has(input) ? detail::numbers_of(inputs[input], DataType::f64)
                                                   : detail::zeros(DataType::f64, shapes[input]));
  }
  INLAY_ASSIGN(AnyTensor y, detail::zeros(DataType::f64, outputs[0].shape));
  const auto data = [&](RecurrentInput input) { return static_cast<double*>(numbers[input].data()); };
  detail::PlainCell plain(*this, numbers);
  for (std::int64_t sequence = 0; sequence < x[1]; ++sequence) {
    const std::int64_t length = inputs.has(recurrent_lengths)
                                    ? detail::saturated<std::int64_t>(data(recurrent_lengths)[sequence])
                                    : x[0];
    if (length < 0 || length > x[0])
      return fail(ErrorCode::invalid_argument, "a sequence length of ", length, " does not fit ", x[0],
                  " steps");
    double* hidden = data(recurrent_hidden) + sequence * units;
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t row = (reverse ? length - 1 - step : step) * x[1] + sequence;
      plain.step(data(recurrent_x) + row * x[2], hidden, data(recurrent_memory) + sequence * units);
      std::copy_n(hidden, units, static_cast<double*>(y.data()) + row * units);
    }
  }
  detail::store_numbers(y, outputs[0], nullptr);
  if (outputs.size() > 1) detail::store_numbers(numbers[recurrent_hidden], outputs[1], nullptr);
  if (outputs.size() > 2) detail::store_numbers(numbers[recurrent_memory], outputs[2], nullptr);
  return {};
}

INLAY_INLINE double Recurrent::operations(OpInputs inputs, const Shape& y) const {
  return 2 * static_cast<double>(y.count(0, 2)) *
         static_cast<double>(inputs[recurrent_weights].shape.count() +
                             inputs[recurrent_feedback].shape.count());
}

}  // namespace inlay::op

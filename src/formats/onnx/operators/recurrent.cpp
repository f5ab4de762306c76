#include <inlay/ops/recurrent.hpp>

#include "src/formats/onnx/attributes/activations.hpp"
#include "src/formats/onnx/attributes/scaling.hpp"

namespace inlay::detail::onnx {
namespace {

/// The activations of every direction in turn. Each takes as many of the listed alphas and betas as it has.
std::vector<Activation> activations_of(const Call& call, op::Cell cell, int directions) {
  const Names defaults = cell == op::Cell::rnn   ? Names{"Tanh"}
                         : cell == op::Cell::gru ? Names{"Sigmoid", "Tanh"}
                                                 : Names{"Sigmoid", "Tanh", "Tanh"};
  Names names = call.texts("activations");
  if (names.empty()) {
    for (int direction = 0; direction < directions; ++direction)
      names.insert(names.end(), defaults.begin(), defaults.end());
  }
  require(names.size() >= directions * defaults.size(), "there are too few activations");
  names.resize(directions * defaults.size());

  const std::vector<float> lists[] = {call.reals("activation_alpha"), call.reals("activation_beta")};
  std::size_t taken[] = {0, 0};
  std::vector<Activation> activations;
  for (const std::string_view name : names) {
    std::optional<float> parameters[2];
    for (int which = 0; which < parameter_count(name); ++which) {
      if (taken[which] < lists[which].size()) parameters[which] = lists[which][taken[which]++];
    }
    activations.push_back(named_activation(name, parameters[0], parameters[1]));
  }
  return activations;
}

/// One direction's part of a tensor that has an axis for the directions.
Term part(const Term& whole, int axis, int direction, int directions) {
  if (!whole) return whole;
  require(!is_number(whole.size(axis)) || whole.size(axis) == directions, "the shape ", whole.shape(),
          " is not that of ", directions, " directions");
  return directions == 1 ? squeeze(whole, {axis}) : pick(whole, axis, direction);
}

Terms recurrent(const Call& call, op::Cell cell, const Term& weights, const Term& feedback) {
  const int mode = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = mode == 2 ? 2 : 1;
  const bool batch_first = call.flag("layout");
  const int state_axis = batch_first ? 1 : 0;
  const Term x = batch_first ? transpose(call.input(0), {1, 0, 2}) : call.input(0);
  if (call.has("hidden_size") && is_number(feedback.size(-1))) {
    require(feedback.size(-1) == call.integer("hidden_size"), "hidden_size does not match R, ",
            feedback.shape());
  }
  const std::vector<Activation> activations = activations_of(call, cell, directions);
  const std::size_t each = activations.size() / directions;

  std::vector<Terms> results(cell == op::Cell::lstm ? 3 : 2);
  for (int direction = 0; direction < directions; ++direction) {
    op::Recurrent op{.cell = cell,
                     .reverse = mode == 1 || direction == 1,
                     .gate = activations[direction * each],
                     .clip = call.real("clip", 0),
                     .linear_before_reset = call.flag("linear_before_reset"),
                     .coupled_gates = call.flag("input_forget")};
    if (each > 1) op.candidate = activations[direction * each + 1];
    if (each > 2) op.output = activations[direction * each + 2];
    const auto own = [&](const Term& whole, int axis) { return part(whole, axis, direction, directions); };
    const Terms inputs{x,
                       own(weights, 0),
                       own(feedback, 0),
                       own(call.optional(3), 0),
                       call.optional(4),
                       own(call.optional(5), state_axis),
                       own(call.optional(6), state_axis),
                       own(call.optional(7), 0)};
    const Terms outputs = emit_many(op, inputs, static_cast<int>(results.size()));
    for (std::size_t index = 0; index < results.size(); ++index) {
      results[index].push_back(unsqueeze(outputs[index], {index == 0 ? 1 : state_axis}));
    }
  }

  Terms outputs;
  for (const Terms& parts : results) outputs.push_back(concat(parts, outputs.empty() ? 1 : state_axis));
  if (batch_first) outputs[0] = transpose(outputs[0], {2, 0, 1, 3});
  return outputs;
}

template <op::Cell Kind>
Terms layer(const Call& call) {
  return recurrent(call, Kind, call.input(1), call.input(2));
}

/// The weights are quantised, and transposed. Inlay computes in float, without rounding the activations.
Terms dynamic_quantize_lstm(const Call& call) {
  const auto weights = [&](int index, int scale) {
    const auto per_column = [](const Term& list) { return reshape(list, {dim(list, 0), 1, -1}); };
    const Scaling scaling{per_column(call.input(scale)), per_column(call.input(scale + 1))};
    return transpose(as_float(meaning_of(call.input(index), scaling)), {0, 2, 1});
  };
  return recurrent(call, op::Cell::lstm, weights(1, 8), weights(2, 10));
}

constexpr std::string_view lstm_attributes =
    "activation_alpha activation_beta activations clip direction hidden_size input_forget layout";

constexpr Operator table[] = {
    {"GRU", 7, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout linear_before_reset",
     layer<op::Cell::gru>},
    {"LSTM", 7, 8, lstm_attributes, layer<op::Cell::lstm>},
    {"RNN", 7, 6, "activation_alpha activation_beta activations clip direction hidden_size layout",
     layer<op::Cell::rnn>},
    {"DynamicQuantizeLSTM", 1, 12, lstm_attributes, dynamic_quantize_lstm, microsoft},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return table; }

}  // namespace inlay::detail::onnx

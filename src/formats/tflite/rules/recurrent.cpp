#include <inlay/ops/recurrent.hpp>

#include <algorithm>
#include <array>

#include <inlay/ops/reduce.hpp>

#include "src/formats/formulas/indexing.hpp"
#include "src/formats/tflite/lowering.hpp"
#include "src/formats/tflite/nested_graph.hpp"

// Recurrent layers compute in float32 however they are stored. Sequences are [time, batch, features] inside.

namespace inlay::detail::tflite {
namespace {

enum Gate : std::uint8_t { input_gate, forget_gate, candidate_gate, output_gate };
using PerGate = std::array<Term, 4>;

/// Where one direction of an LSTM finds its tensors among the operator's inputs.
struct LstmInputs {
  /// In order: 4 input weights, 4 feedback weights, 3 peepholes, 4 biases, the projection and its bias.
  int parameters = 1;
  /// The hidden state, then the memory.
  int state = 18;
  int norms = -1;
  int auxiliary_weights = -1;
};

struct Lstm {
  PerGate weights, feedback, peepholes, biases, norms;
  Term projection, projection_bias;
  Activation activation;
  float cell_clip = 0;
  float projection_clip = 0;
};

struct LstmState {
  Term hidden;
  Term memory;
};

Term parameter(const Lowering& node, int index) { return node.floats(node.float_model_weights(index)); }

Term clipped(const Term& x, float bound) {
  return bound > 0 ? activated(x, Activation::clamp(-bound, bound)) : x;
}

/// Between [batch, time, ...] and [time, batch, ...], unless time comes first already.
Term swap_batch(const Term& x, bool time_major) { return time_major ? x : transpose(x, {1, 0, 2}); }

Term reversed(const Term& x) { return slice(x, 0, -1, -to_end, -1); }

Lstm read_lstm(const Lowering& node, const LstmInputs& at) {
  Lstm lstm{.projection = parameter(node, at.parameters + 15),
            .projection_bias = parameter(node, at.parameters + 16),
            .activation = node.activation(schema::lstm::activation),
            .cell_clip = std::max(node[schema::lstm::cell_clip], 0.0F),
            .projection_clip = node[schema::lstm::projection_clip]};
  for (const Gate gate : {forget_gate, candidate_gate, output_gate, input_gate}) {
    const Term weights = parameter(node, at.parameters + gate);
    if (gate == input_gate && !weights) {
      // A coupled input gate is 1 - sigmoid(z), which is sigmoid(-z).
      for (PerGate* part : {&lstm.weights, &lstm.feedback, &lstm.peepholes, &lstm.biases}) {
        if ((*part)[forget_gate]) (*part)[gate] = unary(UnaryFunction::neg, (*part)[forget_gate]);
      }
      lstm.norms[gate] = lstm.norms[forget_gate];
      continue;
    }
    weights.expect_rank(2, "its input weights");
    lstm.weights[gate] = at.auxiliary_weights < 0
                             ? weights
                             : concat({weights, parameter(node, at.auxiliary_weights + gate)}, 1);
    lstm.feedback[gate] = parameter(node, at.parameters + 4 + gate);
    if (const Term diagonal = lstm.feedback[gate]; diagonal.rank() == 1) {
      lstm.feedback[gate] = where(identity_mask(dim(diagonal, 0)), diagonal, 0);
    }
    lstm.feedback[gate].expect_rank(2, "its feedback weights");
    if (gate != candidate_gate)
      lstm.peepholes[gate] = parameter(node, at.parameters + 8 + std::min<int>(gate, 2));
    lstm.biases[gate] = parameter(node, at.parameters + 11 + gate);
    lstm.biases[gate].expect_rank(1, "its gate bias");
    if (at.norms >= 0) lstm.norms[gate] = parameter(node, at.norms + gate);
  }
  for (const Gate gate : {input_gate, candidate_gate, output_gate}) {
    if (!lstm.norms[gate] != !lstm.norms[forget_gate] ||
        (gate != candidate_gate && !lstm.peepholes[gate] != !lstm.peepholes[forget_gate]))
      malformed("only some of its gates have peepholes or normalisation");
  }
  // Integer memory saturates.
  const StoredAs memory = node.input(at.state + 1).form();
  if (memory.quantization && memory.type == DataType::i16) {
    const float bound = 32767 * memory.quantization->scales[0];
    lstm.cell_clip = lstm.cell_clip > 0 ? std::min(lstm.cell_clip, bound) : bound;
  }
  return lstm;
}

/// The gates one after another, in the order that op::Recurrent takes them.
Term joined(const PerGate& gates) {
  return concat({gates[input_gate], gates[output_gate], gates[forget_gate], gates[candidate_gate]}, 0);
}

/// TFLite has one bias where op::Recurrent adds two.
Term doubled_bias(const Term& bias) { return pad_axis(bias, 0, 0, dim(bias, 0)); }

Term fused_lstm(const Lstm& lstm, const Term& x, LstmState& state, bool reverse) {
  const op::Recurrent layer{.cell = op::Cell::lstm,
                            .reverse = reverse,
                            .candidate = lstm.activation,
                            .output = lstm.activation,
                            .memory_clip = lstm.cell_clip};
  const PerGate& peepholes = lstm.peepholes;
  const std::vector<Term> results =
      emit_many(layer,
                {x, joined(lstm.weights), joined(lstm.feedback), doubled_bias(joined(lstm.biases)), Term(),
                 state.hidden, state.memory,
                 peepholes[forget_gate]
                     ? concat({peepholes[input_gate], peepholes[output_gate], peepholes[forget_gate]}, 0)
                     : Term()},
                3);
  state = {results[1], results[2]};
  return results[0];
}

/// For what op::Recurrent lacks: a projection, or normalised gates.
Term looped_lstm(const Lstm& lstm, const Term& x, LstmState& state) {
  constexpr float norm_epsilon = 1e-8F;
  constexpr int place_of_gate[] = {0, 2, 3, 1};
  const bool normalized = static_cast<bool>(lstm.norms[forget_gate]);
  const Term driven = matmul(x, joined(lstm.weights), true, normalized ? Term() : joined(lstm.biases));

  LoopBody body;
  const Term old_hidden = body.carry(state.hidden);
  const Term old_memory = body.carry(state.memory);
  const Term sums = gather(body.capture(driven), body.trip()) +
                    matmul(old_hidden, body.capture(joined(lstm.feedback)), true);
  const Term cells = dim(old_memory, 1);
  const auto gate_input = [&](Gate gate, const Term& memory) {
    Term sum = slice(sums, 1, cells * place_of_gate[gate], cells * (place_of_gate[gate] + 1));
    if (lstm.peepholes[gate]) sum = sum + memory * body.capture(lstm.peepholes[gate]);
    if (!normalized) return sum;
    return emit(op::Normalize{.epsilon = norm_epsilon},
                {sum, body.capture(lstm.norms[gate]), body.capture(lstm.biases[gate])});
  };
  const Term kept = unary(UnaryFunction::sigmoid, gate_input(forget_gate, old_memory)) * old_memory;
  const Term candidate = activated(gate_input(candidate_gate, old_memory), lstm.activation);
  const Term memory = clipped(
      kept + unary(UnaryFunction::sigmoid, gate_input(input_gate, old_memory)) * candidate, lstm.cell_clip);
  Term hidden =
      unary(UnaryFunction::sigmoid, gate_input(output_gate, memory)) * activated(memory, lstm.activation);
  if (lstm.projection) {
    hidden = matmul(hidden, body.capture(lstm.projection), true, body.capture(lstm.projection_bias));
    hidden = clipped(hidden, lstm.projection_clip);
  }
  hidden = reshape(hidden, {dims(old_hidden)});
  const std::vector<Term> results =
      body.close({.trips = as_scalar(dim(x, 0))}, {hidden, reshape(memory, {dims(old_memory)}), hidden});
  state = {reshape(results[0], {dims(state.hidden)}), reshape(results[1], {dims(state.memory)})};
  return reshape(results[2], {dim(x, 0), dims(state.hidden)});
}

/// Runs one direction, and keeps its state.
Term run_lstm(const Lowering& node, const LstmInputs& at, const Term& x, bool reverse) {
  const Lstm lstm = read_lstm(node, at);
  const Term& feedback = lstm.feedback[forget_gate];
  LstmState state{reshape(real(node.input(at.state)), {-1, dim(feedback, 1)}),
                  reshape(real(node.input(at.state + 1)), {-1, dim(feedback, 0)})};
  Term y;
  if (!lstm.projection && !lstm.norms[forget_gate]) {
    y = fused_lstm(lstm, x, state, reverse);
  } else {
    y = reverse ? reversed(looped_lstm(lstm, reversed(x), state)) : looped_lstm(lstm, x, state);
  }
  node.update_input(at.state, state.hidden);
  node.update_input(at.state + 1, state.memory);
  return y;
}

/// Inputs: x, the last output, the weights of both, a bias, and the last memory.
void basic_lstm(Lowering& node) {
  const Term both_inputs = concat({real(node.input(0)), real(node.input(1))}, -1);
  const Term sums = matmul(both_inputs, node.floats(node.input(2)), true, node.floats(node.input(3)));
  const Term cells = dim(sums, -1) / 4;
  const auto gate = [&](int place, UnaryFunction function) {
    return unary(function, slice(sums, -1, cells * place, cells * (place + 1)));
  };
  const Term added = gate(0, UnaryFunction::sigmoid) * gate(1, UnaryFunction::tanh);
  const Term memory = added + gate(2, UnaryFunction::sigmoid) * real(node.input(4));
  const Term hidden = gate(3, UnaryFunction::sigmoid) * unary(UnaryFunction::tanh, memory);
  node.update_input(1, hidden);
  node.update_input(4, memory);
  node.give(std::vector<Binding>{{hidden}, {memory}, {both_inputs}, {sums}});
}

constexpr LstmInputs one_direction{.norms = 20};

void lstm_step(Lowering& node) {
  if (node[schema::lstm::basic_kernel]) return basic_lstm(node);
  node.input(0).expect_rank(2, "its input");
  const Term y = run_lstm(node, one_direction, unsqueeze(real(node.input(0)), {0}), false);
  node.give(squeeze(y, {0}));
}

Term sequence_input(const Lowering& node, int index, bool time_major) {
  node.input(index).expect_rank(3, "its input sequence");
  return swap_batch(real(node.input(index)), time_major);
}

void sequence_lstm(Lowering& node) {
  const bool time_major = node[schema::sequence_lstm::time_major];
  const Term x = sequence_input(node, 0, time_major);
  const Term y = run_lstm(node, one_direction, x, false);
  node.give(swap_batch(y, time_major));
}

/// What the forward and backward directions read. With weights of its own, a second sequence is read by both
/// beside the first; without, it is the backward direction's input.
std::array<Term, 2> two_way_inputs(const Lowering& node, int auxiliary, bool has_weights, bool time_major) {
  const Term x = sequence_input(node, 0, time_major);
  if (!has_weights && (!node.input(auxiliary) || node.input(auxiliary).size(0) == 0)) return std::array{x, x};
  const Term second = sequence_input(node, auxiliary, time_major);
  if (!has_weights) return std::array{x, second};
  const Term together = concat({x, second}, 2);
  return std::array{together, together};
}

void give_two_ways(Lowering& node, const Term& forward, const Term& backward, bool time_major, bool merge) {
  if (merge) return node.give(swap_batch(concat({forward, backward}, 2), time_major));
  node.give(std::vector<Binding>{{swap_batch(forward, time_major)}, {swap_batch(backward, time_major)}});
}

void bidirectional_lstm(Lowering& node) {
  constexpr int auxiliary = 39;
  const bool time_major = node[schema::bidirectional_lstm::time_major];
  const bool has_weights = static_cast<bool>(node.input(auxiliary + 1 + forget_gate));
  const auto x = two_way_inputs(node, auxiliary, has_weights, time_major);
  const Term forward = run_lstm(node, {1, 35, -1, has_weights ? auxiliary + 1 : -1}, x[0], false);
  const Term backward = run_lstm(node, {18, 37, -1, has_weights ? auxiliary + 5 : -1}, x[1], true);
  give_two_ways(node, forward, backward, time_major, node[schema::bidirectional_lstm::merge_outputs]);
}

/// From input `first` on: the weights, the feedback weights, the bias and the state.
Term run_rnn(const Lowering& node, int first, const Term& x, op::Recurrent layer,
             const Term& auxiliary_weights = {}) {
  layer.cell = op::Cell::rnn;
  const Term weights = parameter(node, first);
  const std::vector<Term> results = emit_many(
      layer,
      {x, auxiliary_weights ? concat({weights, auxiliary_weights}, 1) : weights, parameter(node, first + 1),
       doubled_bias(parameter(node, first + 2)), Term(), node.input(first + 3)},
      2);
  node.update_input(first + 3, results[1]);
  return results[0];
}

void rnn_step(Lowering& node) {
  node.input(0).expect_rank(2, "its input");
  const Term x = unsqueeze(node.input(0), {0});
  node.give(squeeze(run_rnn(node, 1, x, {.gate = node.activation(schema::fused::activation)}), {0}));
}

void sequence_rnn(Lowering& node) {
  const bool time_major = node[schema::sequence_rnn::time_major];
  const Term x = sequence_input(node, 0, time_major);
  node.give(swap_batch(run_rnn(node, 1, x, {.gate = node.activation(schema::sequence_rnn::activation)}),
                       time_major));
}

void bidirectional_rnn(Lowering& node) {
  constexpr int auxiliary = 9;
  const bool time_major = node[schema::sequence_rnn::time_major];
  const Activation gate = node.activation(schema::sequence_rnn::activation);
  const auto x = two_way_inputs(node, auxiliary, static_cast<bool>(node.input(auxiliary + 1)), time_major);
  const Term forward = run_rnn(node, 1, x[0], {.gate = gate}, parameter(node, auxiliary + 1));
  const Term backward =
      run_rnn(node, 5, x[1], {.reverse = true, .gate = gate}, parameter(node, auxiliary + 2));
  give_two_ways(node, forward, backward, time_major, node[schema::sequence_rnn::merge_outputs]);
}

/// Each filter keeps a history of one feature, and weighs it over time; `rank` filters make up a unit.
void svdf(Lowering& node) {
  const std::int64_t rank = node[schema::svdf::rank];
  const Term time_weights = parameter(node, 2);
  const Term state = node.input(4);
  node.input(0).expect_rank(2, "its input");
  time_weights.expect_rank(2, "its time weights");
  if (rank < 1) malformed("its rank must be positive");
  const Term features = in_form(matmul(real(node.input(0)), parameter(node, 1), true), state.form());
  const Term older = slice(reshape(state, {-1, dims(time_weights)}), 2, 1, to_end);
  const Term history = concat({older, unsqueeze(features, {2})}, 2);
  node.update_input(4, history);
  const Term weighted =
      reshape(real(history) * time_weights, {dim(history, 0), -1, dim(time_weights, 1) * rank});
  const Term sums = squeeze(sum_along(weighted, 2), {2});
  node.give_applied(node.input(3) ? sums + parameter(node, 3) : sums,
                    node.activation(schema::svdf::activation));
}

constexpr OperatorRule rules[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_lstm},
    {"BIDIRECTIONAL_SEQUENCE_RNN", bidirectional_rnn},
    {"LSTM", lstm_step},
    {"RNN", rnn_step},
    {"SVDF", svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_lstm},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", sequence_rnn},
};

}  // namespace

std::span<const OperatorRule> recurrent_rules() { return rules; }

}  // namespace inlay::detail::tflite

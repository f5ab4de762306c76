#pragma once

#include <inlay/detail/graph/op.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay::op {

enum class Cell : std::uint8_t { rnn, gru, lstm };

enum RecurrentInput : std::uint8_t {
  recurrent_x,          ///< [T, B, I]
  recurrent_weights,    ///< [G * H, I], with gates in ONNX's order: z r h for a GRU, i o f c for an LSTM.
  recurrent_feedback,   ///< [G * H, H]
  recurrent_bias,       ///< [2 * G * H]: for the weights, then for the feedback.
  recurrent_lengths,    ///< [B]; outputs past a sequence's length are zero.
  recurrent_hidden,     ///< [B, H]
  recurrent_memory,     ///< [B, H], LSTM only.
  recurrent_peepholes,  ///< [3 * H] in the order i o f, LSTM only.
};

/// One direction of a recurrent layer, as ONNX defines it -> (y [T, B, H], hidden [B, H], memory [B, H] for
/// an LSTM).
struct Recurrent {
  static constexpr OpTraits traits{
      .name = "Recurrent", .kind = OpKind::product, .min_inputs = 3, .max_inputs = 8, .max_outputs = 3};
  Cell cell = Cell::lstm;
  bool reverse = false;
  Activation gate{UnaryFunction::sigmoid};    ///< ONNX's f; the only one of a plain RNN.
  Activation candidate{UnaryFunction::tanh};  ///< ONNX's g.
  Activation output{UnaryFunction::tanh};     ///< ONNX's h.
  float clip = 0;                             ///< Bounds the inputs of gate and candidate; 0 for none.
  float memory_clip = 0;                      ///< Bounds an LSTM's new memory; 0 for none.
  bool linear_before_reset = false;           ///< GRU.
  bool coupled_gates = false;                 ///< LSTM: forget = 1 - input.

  void fields(FieldVisitor& visit) {
    visit("cell", cell);
    visit("reverse", reverse);
    visit("gate", gate);
    visit("candidate", candidate);
    visit("output", output);
    visit("clip", clip);
    visit("memory_clip", memory_clip);
    visit("linear_before_reset", linear_before_reset);
    visit("coupled_gates", coupled_gates);
  }
  std::string_view label() const { return cell == Cell::lstm ? "LSTM" : cell == Cell::gru ? "GRU" : "RNN"; }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& y) const;
};

}  // namespace inlay::op

#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

// Time steps of a recurrent layer. Each gate, and the state, is padded to whole vectors; gates are in ONNX's
// order.

namespace inlay::detail::cpu {

struct CellSettings {
  size_t units = 0;
  size_t padded_units = 0;
  // Empty for the usual functions, which are done in registers: sigmoid for gates, and tanh.
  ArrayFunction gate;
  ArrayFunction candidate;
  ArrayFunction output;
  float clip = 0;
  float memory_clip = 0;
  bool coupled_gates = false;
  bool reverse = false;
  const float* peepholes = nullptr;
  // Set for a small layer, whose steps are too short for a call of the matrix kernel: the weights from
  // each unit, each a row of all gates, and their bias.
  const float* feedback = nullptr;
  const float* feedback_bias = nullptr;
};

struct Sequences {
  size_t count = 0;
  const size_t* lengths = nullptr;
  const float* from_input = nullptr;  // [step, sequence, gates]: x W + bias
  float* from_state = nullptr;  // [sequence, gates]: h R + bias; the caller's work unless there is `feedback`
  float* hidden = nullptr;
  // `hidden` without its subnormal numbers, for the product with R. A decaying state can stay subnormal for
  // good, and would slow every step.
  float* fed_back = nullptr;
  float* memory = nullptr;   // an LSTM's; for a GRU, the hidden state times the reset gate
  float* outputs = nullptr;  // [step, sequence, units], without padding
};

struct CellKernels {
  // Runs steps [begin, end).
  using Kernel = void (*)(const CellSettings& settings, const Sequences& sequences, size_t begin, size_t end);

  Kernel rnn;
  Kernel lstm;
  // A GRU whose reset gate applies after the feedback.
  Kernel gru;
  // A GRU whose reset gate comes first: the caller multiplies the candidate's feedback between these two.
  Kernel gru_reset;
  Kernel gru_update;
};

const CellKernels& cell_kernels(Isa isa);

}  // namespace inlay::detail::cpu

#pragma once

#include "kernels/cpu/epilogue.hpp"
#include "kernels/cpu/isa.hpp"

// What follows the matrix products in one time step of a recurrent layer. Each gate, and the state, is padded
// to whole vectors; gates are in ONNX's order.

namespace inlay::detail::cpu {

struct CellSettings {
  size_t units = 0;  // with the padding
  // Empty for the usual functions, which are done in registers: sigmoid for gates, and tanh.
  ArrayFunction gate;
  ArrayFunction candidate;
  ArrayFunction output;
  float clip = 0;
  float memory_clip = 0;
  bool coupled_gates = false;
  const float* peepholes = nullptr;
};

// One sequence's rows.
struct CellRows {
  const float* from_input;  // x W + bias, for all gates
  const float* from_state;  // h R + bias, likewise
  float* hidden;
  float* memory;  // an LSTM's; for a GRU, the hidden state times the reset gate
};

struct CellKernels {
  using Kernel = void (*)(const CellSettings& settings, const CellRows& rows);

  Kernel rnn;
  Kernel lstm;
  // A GRU whose reset gate applies after the feedback.
  Kernel gru;
  // A GRU whose reset gate comes first: the candidate's feedback is multiplied between these two.
  Kernel gru_reset;
  Kernel gru_update;
};

const CellKernels& cell_kernels(Isa isa);

}  // namespace inlay::detail::cpu

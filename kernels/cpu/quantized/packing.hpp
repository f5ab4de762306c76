#pragma once

#include "kernels/cpu/quantized/encoding.hpp"
#include "kernels/cpu/quantized/multiplier.hpp"

// What turns a panel of stored weights, in place, into those of a Multiplier.

namespace inlay::detail::cpu {

struct PanelWeights {
  std::int8_t* weights = nullptr;  // step after step, with four bytes per column
  size_t steps = 0;
  size_t width = 0;
  DataType type = DataType::i8;
  std::int32_t* zero_points = nullptr;  // given, as int8
  std::int32_t* sums = nullptr;         // to be set to those of the weights less their zero points
};

// Each has one vector of weights, and names the step whose inputs they multiply.
struct ExtraSteps {
  std::int8_t* weights = nullptr;
  std::int32_t* steps = nullptr;
};

struct PackingKernels {
  // Also sets what the multiplier adds to each column in excess. For words it swaps each column's middle
  // bytes, since they are
  // split off by shifts, which pair bytes 0 and 2.
  void (*make_signed)(const PanelWeights& panel, Multiplier multiplier, std::int32_t* column_terms);
  // Takes off the zero points, and moves to extra steps whatever could overflow 16 bits. Returns how many
  // there are, vector after vector; they are only counted if `extras` is empty.
  size_t (*clip)(const PanelWeights& panel, ExtraSteps extras);
};

const PackingKernels& packing_kernels(Isa isa);

}  // namespace inlay::detail::cpu

#include "kernels/cpu/recurrent_cell.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent_cell.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

HWY_NOINLINE Floats apply(const ArrayFunction& function, Floats x) {
  float values[lanes];
  store(x, values);
  function(values, values, lanes);
  return load(values);
}

HWY_INLINE Floats bounded(Floats x, float bound) {
  return bound > 0 ? math::clamp(x, splat(-bound), splat(bound)) : x;
}

HWY_INLINE Floats tanh_or(const ArrayFunction& function, Floats x) {
  return HWY_UNLIKELY(static_cast<bool>(function)) ? apply(function, x) : math::tanh(x);
}

HWY_INLINE Floats gate(const CellSettings& cell, Floats x) {
  x = bounded(x, cell.clip);
  return HWY_UNLIKELY(static_cast<bool>(cell.gate)) ? apply(cell.gate, x) : math::sigmoid(x);
}

HWY_INLINE Floats candidate(const CellSettings& cell, Floats x) {
  return tanh_or(cell.candidate, bounded(x, cell.clip));
}

HWY_INLINE Floats sum_at(const CellRows& rows, size_t place) {
  return load(rows.from_input + place) + load(rows.from_state + place);
}

void rnn(const CellSettings& cell, const CellRows& rows) {
  for (size_t i = 0; i < cell.units; i += lanes) store(gate(cell, sum_at(rows, i)), rows.hidden + i);
}

void lstm(const CellSettings& cell, const CellRows& rows) {
  const size_t units = cell.units;
  const auto peeping_gate = [&](size_t place, Floats memory) HWY_ATTR {
    const Floats sum = sum_at(rows, place);
    return cell.peepholes == nullptr ? sum : hn::MulAdd(load(cell.peepholes + place), memory, sum);
  };
  // Two short loops let the processor overlap more of their long chains than one would.
  for (size_t i = 0; i < units; i += lanes) {
    const Floats memory = load(rows.memory + i);
    const Floats admit = gate(cell, peeping_gate(i, memory));
    const Floats keep =
        cell.coupled_gates ? splat(1.0F) - admit : gate(cell, peeping_gate(2 * units + i, memory));
    const Floats offered = candidate(cell, sum_at(rows, 3 * units + i));
    store(bounded(hn::MulAdd(admit, offered, keep * memory), cell.memory_clip), rows.memory + i);
  }
  for (size_t i = 0; i < units; i += lanes) {
    const Floats memory = load(rows.memory + i);
    store(gate(cell, peeping_gate(units + i, memory)) * tanh_or(cell.output, memory), rows.hidden + i);
  }
}

template <bool ResetsFeedback>
void gru(const CellSettings& cell, const CellRows& rows) {
  const size_t units = cell.units;
  for (size_t i = 0; i < units; i += lanes) {
    Floats fed_back = load(rows.from_state + 2 * units + i);
    if constexpr (ResetsFeedback) fed_back = fed_back * gate(cell, sum_at(rows, units + i));
    const Floats update = gate(cell, sum_at(rows, i));
    const Floats offered = candidate(cell, load(rows.from_input + 2 * units + i) + fed_back);
    store(hn::MulAdd(splat(1.0F) - update, offered, update * load(rows.hidden + i)), rows.hidden + i);
  }
}

void gru_reset(const CellSettings& cell, const CellRows& rows) {
  for (size_t i = 0; i < cell.units; i += lanes)
    store(gate(cell, sum_at(rows, cell.units + i)) * load(rows.hidden + i), rows.memory + i);
}

constexpr CellKernels cells{rnn, lstm, gru<true>, gru_reset, gru<false>};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const CellKernels& cell_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, cells); }

}  // namespace inlay::detail::cpu
#endif

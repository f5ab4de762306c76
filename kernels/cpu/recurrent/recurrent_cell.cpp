#include "kernels/cpu/recurrent/recurrent_cell.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent/recurrent_cell.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// One sequence's rows at one step.
struct CellRows {
  const float* from_input;
  const float* from_state;
  float* hidden;
  float* memory;
};

HWY_NOINLINE Floats apply(ArrayFunction function, Floats x) {
  float values[lanes];
  store(x, values);
  function(values, values, lanes);
  return load(values);
}

HWY_INLINE Floats bounded(Floats x, float bound) {
  return bound > 0 ? math::clamp(x, splat(-bound), splat(bound)) : x;
}

HWY_INLINE Floats flushed(Floats x) {
  return hn::IfThenZeroElse(hn::Abs(x) < splat(std::numeric_limits<float>::min()), x);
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

HWY_INLINE void rnn(const CellSettings& cell, const CellRows& rows) {
  for (size_t i = 0; i < cell.padded_units; i += lanes) store(gate(cell, sum_at(rows, i)), rows.hidden + i);
}

HWY_INLINE void lstm(const CellSettings& cell, const CellRows& rows) {
  const size_t units = cell.padded_units;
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
HWY_INLINE void gru(const CellSettings& cell, const CellRows& rows) {
  const size_t units = cell.padded_units;
  for (size_t i = 0; i < units; i += lanes) {
    Floats fed_back = load(rows.from_state + 2 * units + i);
    if constexpr (ResetsFeedback) fed_back = fed_back * gate(cell, sum_at(rows, units + i));
    const Floats update = gate(cell, sum_at(rows, i));
    const Floats offered = candidate(cell, load(rows.from_input + 2 * units + i) + fed_back);
    store(hn::MulAdd(splat(1.0F) - update, offered, update * load(rows.hidden + i)), rows.hidden + i);
  }
}

HWY_INLINE void gru_reset(const CellSettings& cell, const CellRows& rows) {
  for (size_t i = 0; i < cell.padded_units; i += lanes)
    store(flushed(gate(cell, sum_at(rows, cell.padded_units + i)) * load(rows.hidden + i)), rows.memory + i);
}

// Even and odd units have sums of their own, which halves the wait for the last.
template <size_t Gates>
HWY_INLINE void feed_back(const CellSettings& cell, const float* hidden, float* sums) {
  const size_t padded = cell.padded_units;
  const size_t row = Gates * padded;
  for (size_t i = 0; i < padded; i += lanes) {
    const float* weights = cell.feedback + i;
    Floats even[Gates];
    Floats odd[Gates];
    INLAY_UNROLL for (size_t g = 0; g < Gates; ++g) {
      even[g] = load(cell.feedback_bias + i + g * padded);
      odd[g] = hn::Zero(f32);
    }
    for (size_t unit = 0; unit < cell.units; unit += 2, weights += 2 * row) {
      const Floats first = splat(hidden[unit]);
      INLAY_UNROLL for (size_t g = 0; g < Gates; ++g) even[g] =
          hn::MulAdd(first, load(weights + g * padded), even[g]);
      if (unit + 1 == cell.units) break;
      const Floats second = splat(hidden[unit + 1]);
      INLAY_UNROLL for (size_t g = 0; g < Gates; ++g) odd[g] =
          hn::MulAdd(second, load(weights + row + g * padded), odd[g]);
    }
    INLAY_UNROLL for (size_t g = 0; g < Gates; ++g) store(even[g] + odd[g], sums + g * padded + i);
  }
}

template <size_t Gates, auto Update, bool GivesOutput = true>
void run_steps(const CellSettings& settings, const Sequences& sequences, size_t begin, size_t end) {
  // Copies, which the stores below cannot change.
  const CellSettings cell = settings;
  const Sequences all = sequences;
  const size_t padded = cell.padded_units;
  for (size_t step = begin; step < end; ++step) {
    for (size_t sequence = 0; cell.feedback != nullptr && sequence < all.count; ++sequence)
      feed_back<Gates>(cell, all.fed_back + sequence * padded, all.from_state + sequence * Gates * padded);
    for (size_t sequence = 0; sequence < all.count; ++sequence) {
      if (step >= all.lengths[sequence]) continue;
      const size_t row = (cell.reverse ? all.lengths[sequence] - 1 - step : step) * all.count + sequence;
      float* hidden = all.hidden + sequence * padded;
      Update(cell, {all.from_input + row * Gates * padded, all.from_state + sequence * Gates * padded, hidden,
                    all.memory + sequence * padded});
      for (size_t i = 0; GivesOutput && i < cell.units; i += lanes) {
        store(flushed(load(hidden + i)), all.fed_back + sequence * padded + i);
        store_first(load(hidden + i), all.outputs + row * cell.units + i, std::min(lanes, cell.units - i));
      }
    }
  }
}

constexpr CellKernels cells{run_steps<1, rnn>, run_steps<4, lstm>, run_steps<3, gru<true>>,
                            run_steps<3, gru_reset, false>, run_steps<3, gru<false>>};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const CellKernels& cell_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, cells); }

}  // namespace inlay::detail::cpu
#endif

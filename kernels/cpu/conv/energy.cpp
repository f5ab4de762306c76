#include "kernels/cpu/conv/energy.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/energy.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

float energy(const float* values, size_t count) {
  const auto add = [](Floats x, Floats& sum) HWY_ATTR { sum = hn::MulAdd(x, x, sum); };
  Floats total = hn::Zero(f32);
  size_t i = 0;
  if (count >= 8 * lanes) {
    Floats sums[8];
    INLAY_UNROLL for (Floats& sum : sums) sum = total;
    for (; i + 8 * lanes <= count; i += 8 * lanes) {
      INLAY_UNROLL for (size_t j = 0; j < 8; ++j) add(load(values + i + j * lanes), sums[j]);
    }
    INLAY_UNROLL for (const Floats& sum : sums) total += sum;
  }
  for (; i + lanes <= count; i += lanes) add(load(values + i), total);
  if (i < count) add(load_first(values + i, count - i), total);
  return sum_of_lanes(total);
}

bool surely_reaches(const float* values, size_t count, float least) {
  Floats sums = hn::Zero(f32);
  for (size_t i = 0; i < count; i += lanes) {
    const Floats x = i + lanes <= count ? load(values + i) : load_first(values + i, count - i);
    sums = hn::MulAdd(x, x, sums);
    if (!hn::AllFalse(f32, sums >= splat(least))) return true;
  }
  return false;
}

constexpr EnergyKernels energies{energy, surely_reaches};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const EnergyKernels& energy_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, energies); }

}  // namespace inlay::detail::cpu
#endif

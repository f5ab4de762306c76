// The start of every Highway kernel. A source file is compiled once per instruction set like this:
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "kernels/cpu/scale.cpp"
//   #include <hwy/foreach_target.h>
//
//   #include "kernels/cpu/common/simd-inl.hpp"
//
//   HWY_BEFORE_NAMESPACE();
//   namespace inlay::detail::cpu::HWY_NAMESPACE {
//   void scale(float* values, size_t count) { ... }  // a lambda that uses vectors needs HWY_ATTR
//   }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace inlay::detail::cpu {
//   ScaleKernel scale_kernel(Isa isa) { return INLAY_FOR_ISA(isa, scale); }  // asked once, when planning
//   }
//   #endif

// Included again for each target, hence the toggle in place of #pragma once.
#if defined(INLAY_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_SIMD_INL
#undef INLAY_SIMD_INL
#else
#define INLAY_SIMD_INL
#endif

#include <hwy/highway.h>

#include <cstring>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

#ifndef INLAY_FOR_ISA
namespace inlay::detail::cpu {
// A target that was not compiled comes as nullptr.
template <class Pointer>
Pointer pick_for_isa(Isa isa, Pointer baseline, decltype(baseline) avx2, decltype(baseline) avx512) {
  if (isa >= Isa::avx512 && avx512 != nullptr) return avx512;
  return isa != Isa::baseline && avx2 != nullptr ? avx2 : baseline;
}
}  // namespace inlay::detail::cpu

// The address of a function or constant in the namespace of an instruction set.
#define INLAY_FOR_ISA(isa, name) \
  pick_for_isa(isa, &HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name))

// Loops over arrays of vectors must be unrolled early, or the arrays stay in memory.
#define INLAY_UNROLL _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag f32;
inline constexpr size_t lanes = hn::MaxLanes(f32);

HWY_INLINE Floats splat(float value) { return hn::Set(f32, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(f32, from); }
HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, f32, to); }

// Highway branches on a count that might pass 255, and then no two uses share a mask.
template <class D>
HWY_INLINE hn::Mask<D> first_lanes(D d, size_t count) {
  return hn::FirstN(d, HWY_MIN(count, hn::MaxLanes(d)));
}

// The first `count` lanes (at most all), and zeros. Touches no other memory.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, size_t count) {
  using T = hn::TFromD<D>;
  if constexpr (HWY_TARGET <= HWY_AVX3 || (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4)) {
    return hn::MaskedLoad(first_lanes(d, count), d, from);
  } else {
    if (count == hn::MaxLanes(d)) return hn::LoadU(d, from);
    HWY_ALIGN T padded[hn::MaxLanes(D())] = {};
    for (size_t lane = 0; lane < hn::MaxLanes(d); ++lane) {
      if (lane < count) padded[lane] = from[lane];
    }
    return hn::Load(d, padded);
  }
}

// Stores the first `count` lanes (at most all). AVX2's masked store is slow on AMD, so it goes by halves.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> values, D d, hn::TFromD<D>* to, size_t count) {
  if constexpr (HWY_TARGET <= HWY_AVX3) {
    hn::BlendedStore(values, first_lanes(d, count), d, to);
  } else if (count >= hn::MaxLanes(d)) {
    hn::StoreU(values, d, to);
  } else if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    constexpr size_t half_lanes = hn::MaxLanes(hn::Half<D>());
    auto rest = hn::LowerHalf(half, values);
    if (count >= half_lanes) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, values);
      to += half_lanes;
    }
    store_first(rest, half, to, count % half_lanes);
  }
}

HWY_INLINE Floats load_first(const float* from, size_t count) { return load_first(f32, from, count); }
HWY_INLINE void store_first(Floats values, float* to, size_t count) { store_first(values, f32, to, count); }

// sum + a * b, in the register of `sum`. Left to itself, GCC rotates the sums of a full tile through the
// registers, spills some, and loads operands twice.
HWY_INLINE Floats accumulate(Floats sum, Floats a, Floats b) {
#if HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return Floats{raw};
#else
  return hn::MulAdd(a, b, sum);
#endif
}

HWY_INLINE float sum_of_lanes(Floats values) { return hn::GetLane(hn::SumOfLanes(f32, values)); }
HWY_INLINE float max_of_lanes(Floats values) { return hn::GetLane(hn::MaxOfLanes(f32, values)); }

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

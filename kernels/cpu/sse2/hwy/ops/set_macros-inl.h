// Highway before 1.0.4 has no SSE2 target. This stands in front of its header of the same name, and makes the
// SSSE3 target one: the compiler may use only SSE2, and the two SSSE3 instructions that the kernels reach are
// spelled without it. Any other fails to compile.
#pragma GCC system_header

#include_next <hwy/ops/set_macros-inl.h>

#ifdef _mm_shuffle_epi8
#undef _mm_shuffle_epi8
#undef _mm_alignr_epi8
#pragma pop_macro("_mm_alignr_epi8")
#endif

#if HWY_TARGET == HWY_SSSE3

#ifndef INLAY_SSE2_SHUFFLE
#define INLAY_SSE2_SHUFFLE
namespace inlay::detail::cpu {
inline __m128i shuffle_bytes(__m128i table, __m128i indices) {
  const auto from = (__v16qu)table;
  const auto places = (__v16qu)indices;
  __v16qu picked{};
  _Pragma("GCC unroll 16") for (int i = 0; i < 16; ++i) picked[i] = from[places[i] & 15];
  return _mm_andnot_si128(_mm_cmplt_epi8(indices, _mm_setzero_si128()), (__m128i)picked);
}
}  // namespace inlay::detail::cpu
#endif

#undef HWY_TARGET_STR
#define HWY_TARGET_STR "sse2"
#define _mm_shuffle_epi8 ::inlay::detail::cpu::shuffle_bytes
#pragma push_macro("_mm_alignr_epi8")
#undef _mm_alignr_epi8
#define _mm_alignr_epi8(high, low, n) _mm_or_si128(_mm_slli_si128(high, 16 - (n)), _mm_srli_si128(low, n))

#endif

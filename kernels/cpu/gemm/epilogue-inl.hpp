#if defined(INLAY_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_EPILOGUE_INL
#undef INLAY_EPILOGUE_INL
#else
#define INLAY_EPILOGUE_INL
#endif

#include "kernels/cpu/common/math-inl.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

// The width of a packed panel: six rows of its sums, one row of B and one value of A fill the registers.
inline constexpr size_t panel_vectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr size_t panel_columns = panel_vectors * lanes;

// Whether part of a vector is loaded and stored as quickly as a whole one. Otherwise the next two take only
// whole ones.
inline constexpr bool has_masks = HWY_TARGET <= HWY_AVX3;

HWY_INLINE Floats load_part(const float* from, size_t count) {
  return has_masks ? load_first(from, count) : load(from);
}
HWY_INLINE void store_part(Floats values, float* to, size_t count) {
  has_masks ? store_first(values, to, count) : store(values, to);
}

// What an epilogue does in registers after the bias, for `count` channels that fit one vector.
class VectorEpilogue {
 public:
  HWY_INLINE VectorEpilogue(const Epilogue& epilogue, size_t channel, size_t count)
      : epilogue_(epilogue),
        slopes_(epilogue.register_slopes() == nullptr ? nullptr : epilogue.slopes + channel),
        count_(count),
        has_low_(epilogue.has_low()),
        has_high_(epilogue.has_high()) {}

  // The first `pixels` of `sums`, which go to places `stride` apart. At least `Certain` of them are wanted.
  template <size_t Certain, size_t Pixels>
  HWY_INLINE void finish(Floats (&sums)[Pixels], size_t pixels, Output out, ptrdiff_t stride) const {
    if ((!has_masks && count_ != lanes) || (out.residual != nullptr && pixels != Pixels)) {
      HWY_ALIGN float spilled[Pixels * lanes];
      INLAY_UNROLL for (size_t i = 0; i < Pixels; ++i) store(sums[i], spilled + i * lanes);
      finish_stored(spilled, pixels, out, stride);
      return;
    }
    if (out.residual != nullptr) {
      INLAY_UNROLL for (size_t i = 0; i < Pixels; ++i) sums[i] +=
          load_part(out.residual + to_signed(i) * stride, count_);
    }
    bound_and_slope(sums, slopes_ == nullptr ? hn::Zero(f32) : load_part(slopes_, count_));
    INLAY_UNROLL for (size_t i = 0; i < Pixels; ++i, out.values += stride) {
      if (i < Certain || i < pixels) store_part(sums[i], out.values, count_);
    }
  }

  // One pixel, at `offset`.
  HWY_INLINE void finish(Floats sum, const Output& out, ptrdiff_t offset) const {
    Floats sums[] = {out.residual == nullptr ? sum : sum + load_first(out.residual + offset, count_)};
    bound_and_slope(sums, slopes_ == nullptr ? hn::Zero(f32) : load_first(slopes_, count_));
    store_first(sums[0], out.values + offset, count_);
  }

 private:
  template <size_t Pixels>
  HWY_INLINE void bound_and_slope(Floats (&sums)[Pixels], Floats slopes) const {
    if (has_low_) {
      const Floats low = splat(epilogue_.low);
      INLAY_UNROLL for (Floats& sum : sums) sum = math::at_least(sum, low);
    }
    if (has_high_) {
      const Floats high = splat(epilogue_.high);
      INLAY_UNROLL for (Floats& sum : sums) sum = math::at_most(sum, high);
    }
    if (slopes_ != nullptr) {
      INLAY_UNROLL for (Floats& sum : sums) sum = math::leaky_relu(sum, slopes);
    }
  }

  HWY_NOINLINE void finish_stored(const float* sums, size_t pixels, Output out, ptrdiff_t stride) const {
    for (size_t i = 0; i < pixels; ++i) finish(load(sums + i * lanes), out, to_signed(i) * stride);
  }

  const Epilogue& epilogue_;
  const float* slopes_;
  size_t count_;
  bool has_low_;
  bool has_high_;
};

HWY_INLINE Floats load_bias(const Epilogue& epilogue, size_t channel, size_t count) {
  return epilogue.bias == nullptr ? hn::Zero(f32) : load_first(epilogue.bias + channel, count);
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

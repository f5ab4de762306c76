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

// Some rows of pixels.
struct Block {
  size_t rows;
  size_t pixels;
  size_t row_stride;
  size_t stride;
};

// What an epilogue does in registers after the bias, for `count` channels that fit one vector.
class VectorEpilogue {
 public:
  HWY_INLINE VectorEpilogue(const Epilogue& epilogue, size_t channel, size_t count)
      : epilogue_(epilogue),
        slopes_(epilogue.register_slopes()),
        channel_(channel),
        count_(count),
        has_low_(epilogue.has_low()),
        has_high_(epilogue.has_high()) {
    asm("" : "+r"(has_low_), "+r"(has_high_));  // or GCC compares the bounds again at each use
  }

  // The same, `channel` channels further on.
  HWY_INLINE VectorEpilogue at(size_t channel, size_t count) const {
    VectorEpilogue other = *this;
    other.channel_ += channel;
    other.count_ = count;
    return other;
  }

  // The part of a tile that `stored` covers. Up to `Ragged` pixels may be missing from a row at no cost.
  template <size_t Rows, size_t Pixels, size_t Ragged = Pixels - 1>
  HWY_INLINE void finish(Floats (&sums)[Rows * Pixels], const Block& stored, Output out) const {
    const bool is_whole = stored.rows == Rows && stored.pixels == Pixels;
    if (HWY_UNLIKELY((!has_masks && count_ != lanes) || (out.residual != nullptr && !is_whole))) {
      HWY_ALIGN float spilled[Rows * Pixels * lanes];
      INLAY_UNROLL for (size_t i = 0; i < Rows * Pixels; ++i) store(sums[i], spilled + i * lanes);
      for (size_t row = 0; row < stored.rows; ++row) {
        finish_stored(epilogue_, channel_, count_, spilled + row * Pixels * lanes, stored.pixels,
                      out + row * stored.row_stride, stored.stride);
      }
      return;
    }
    const auto each = [&](auto* first, const auto& visit) HWY_ATTR {
      INLAY_UNROLL for (size_t row = 0; row < Rows; ++row) {
        if (row > 0 && row == stored.rows) break;
        auto* at = first + row * stored.row_stride;
        INLAY_UNROLL for (size_t i = 0; i < Pixels; ++i, at += stored.stride) {
          if (i + Ragged >= Pixels && i == stored.pixels) break;
          visit(sums[row * Pixels + i], at);
        }
      }
    };
    if (HWY_UNLIKELY(out.residual != nullptr))
      each(out.residual, [&](Floats& sum, const float* at) HWY_ATTR { sum += load_part(at, count_); });
    bound_and_slope<true>(sums);
    each(out.values, [&](Floats& sum, float* at) HWY_ATTR { store_part(sum, at, count_); });
  }

  // One pixel, at `offset`.
  HWY_INLINE void finish(Floats sum, const Output& out, ptrdiff_t offset) const {
    Floats sums[] = {out.residual == nullptr ? sum : sum + load_first(out.residual + offset, count_)};
    bound_and_slope<false>(sums);
    store_first(sums[0], out.values + offset, count_);
  }

  template <bool IsTile, size_t Pixels>
  HWY_INLINE void bound_and_slope(Floats (&sums)[Pixels]) const {
    if (has_low_) {
      const Floats low = splat(epilogue_.low);
      INLAY_UNROLL for (Floats& sum : sums) sum = math::at_least(sum, low);
    }
    if (HWY_UNLIKELY(has_high_)) {
      const Floats high = splat(epilogue_.high);
      INLAY_UNROLL for (Floats& sum : sums) sum = math::at_most(sum, high);
    }
    if (HWY_UNLIKELY(slopes_ != nullptr)) {
      const Floats slopes =
          IsTile ? load_part(slopes_ + channel_, count_) : load_first(slopes_ + channel_, count_);
      INLAY_UNROLL for (Floats& sum : sums) sum = math::leaky_relu(sum, slopes);
    }
  }

 private:
  static HWY_NOINLINE void finish_stored(const Epilogue& epilogue, size_t channel, size_t count,
                                         const float* sums, size_t pixels, Output out, size_t stride) {
    const VectorEpilogue steps(epilogue, channel, count);
    for (size_t i = 0; i < pixels; ++i) steps.finish(load(sums + i * lanes), out, to_signed(i * stride));
  }

  const Epilogue& epilogue_;
  const float* slopes_;
  size_t channel_;
  size_t count_;
  bool has_low_;
  bool has_high_;
};

HWY_INLINE Floats load_bias(const Epilogue& epilogue, size_t channel, size_t count) {
  if (epilogue.bias == nullptr) return hn::Zero(f32);
  return HWY_LIKELY(count == lanes) ? load(epilogue.bias + channel)
                                    : load_first(epilogue.bias + channel, count);
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#if defined(INLAY_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_EPILOGUE_INL
#undef INLAY_EPILOGUE_INL
#else
#define INLAY_EPILOGUE_INL
#endif

#include "kernels/cpu/epilogue.hpp"
#include "kernels/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

// The width of a packed panel: six rows of its sums, one row of B and one value of A fill the registers.
inline constexpr size_t panel_vectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr size_t panel_columns = panel_vectors * lanes;

// What an epilogue does in registers after the bias, for `count` channels that fit one vector.
class VectorEpilogue {
 public:
  HWY_INLINE VectorEpilogue(const Epilogue& epilogue, size_t channel, size_t count)
      : slopes_(epilogue.register_slopes() == nullptr ? hn::Zero(f32)
                                                      : load_first(epilogue.slopes + channel, count)),
        low_(splat(epilogue.low)),
        high_(splat(epilogue.high)),
        count_(count),
        has_slopes_(epilogue.register_slopes() != nullptr) {}

  HWY_INLINE void finish(Floats sums, const Output& out, ptrdiff_t offset) const {
    if (out.residual != nullptr) {
      sums += count_ == lanes ? load(out.residual + offset) : load_first(out.residual + offset, count_);
    }
    sums = math::clamp(sums, low_, high_);
    if (has_slopes_) sums = math::leaky_relu(sums, slopes_);
    store_first(sums, out.values + offset, count_);
  }

 private:
  Floats slopes_;
  Floats low_;
  Floats high_;
  size_t count_;
  bool has_slopes_;
};

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

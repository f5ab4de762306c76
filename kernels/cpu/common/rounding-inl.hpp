// Float arithmetic whose bits depend neither on the instruction set nor on the compiler.

#if defined(INLAY_ROUNDING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_ROUNDING_INL
#undef INLAY_ROUNDING_INL
#else
#define INLAY_ROUNDING_INL
#endif

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

// A product that the compiler cannot fuse with an addition.
HWY_INLINE Floats rounded_product(Floats a, Floats b) {
  Floats product = a * b;
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || !(HWY_ARCH_X86 || HWY_ARCH_ARM)
  asm("" : "+m"(product));
#elif HWY_ARCH_X86
  asm("" : "+v"(product.raw));
#else
  asm("" : "+w"(product.raw));
#endif
  return product;
}

// Adds up floats that are whole numbers. Below 2^53 nothing is lost, so their order does not matter.
class ExactSums {
 public:
  HWY_INLINE ExactSums() : lower_(hn::Zero(DoubleTag())), upper_(hn::Zero(DoubleTag())) {}

  HWY_INLINE void add(Floats terms) {
    lower_ += hn::PromoteTo(DoubleTag(), hn::LowerHalf(HalfTag(), terms));
    upper_ += hn::PromoteTo(DoubleTag(), hn::UpperHalf(HalfTag(), terms));
  }

  // Both round once.
  HWY_INLINE Floats of_each_lane() const {
    return hn::Combine(f32, hn::DemoteTo(HalfTag(), upper_), hn::DemoteTo(HalfTag(), lower_));
  }
  HWY_INLINE Floats of_all_lanes() const {
    return splat(static_cast<float>(hn::GetLane(hn::SumOfLanes(DoubleTag(), lower_ + upper_))));
  }

 private:
  using DoubleTag = hn::ScalableTag<double>;
  using HalfTag = hn::Half<FloatTag>;

  hn::Vec<DoubleTag> lower_;
  hn::Vec<DoubleTag> upper_;
};

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

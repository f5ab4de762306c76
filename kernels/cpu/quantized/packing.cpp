#include "kernels/cpu/quantized/packing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized/packing.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/quantized/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Bytes load_as_signed(const std::int8_t* from, DataType type) {
  return hn::Xor(load_bytes(from), hn::Set(u8, 0x80 - sign_flip(type)));
}

HWY_INLINE void store_bytes(Bytes bytes, std::int8_t* to) {
  hn::StoreU(bytes, u8, reinterpret_cast<std::uint8_t*>(to));
}

// Bytes 0 and 2, and 1 and 3, of each lane.
HWY_INLINE PairedShorts split(Bytes bytes, Shorts zero) {
  const Shorts words = hn::BitCast(i16, bytes);
  return {hn::ShiftRight<8>(hn::ShiftLeft<8>(words)) - zero, hn::ShiftRight<8>(words) - zero};
}

HWY_INLINE Bytes join(Shorts even, Shorts odd) {
  return hn::BitCast(u8, hn::Or(hn::And(even, hn::Set(i16, 0xff)), hn::ShiftLeft<8>(odd)));
}

void make_signed(const PanelWeights& panel, Multiplier multiplier, std::int32_t* column_terms) {
  alignas(16) static constexpr std::uint8_t swapped[] = {0, 2,  1, 3,  4,  6,  5,  7,
                                                         8, 10, 9, 11, 12, 14, 13, 15};
  for (size_t column = 0; column < panel.width; column += lanes) {
    const Shorts zero = load_doubled(panel.zero_points + column);
    Ints sums = hn::Zero(i32);
    Ints terms = hn::Zero(i32);
    std::int8_t* at = panel.weights + column * 4;
    for (size_t step = 0; step < panel.steps; ++step, at += panel.width * 4) {
      Bytes bytes = load_as_signed(at, panel.type);
      if (stages_words(multiplier)) bytes = hn::TableLookupBytes(bytes, hn::LoadDup128(u8, swapped));
      store_bytes(bytes, at);
      const PairedShorts quads = split(bytes, hn::Zero(i16));
      sums = add_pair_products(sums, quads.first + quads.second - zero - zero, hn::Set(i16, 1));
      if (multiplier == Multiplier::paired_words) terms = add_pair_products(terms, quads.first, quads.second);
      if (HWY_ARCH_ARM_A64 && multiplier == Multiplier::dot_products)
        terms = add_pair_products(terms, quads.first + quads.second, hn::Set(i16, -128));
    }
    hn::StoreU(sums, i32, panel.sums + column);
    hn::StoreU(terms, i32, column_terms + column);
  }
}

// What may still join a 16-bit sum. Whatever the inputs, it cannot overflow while the positive weights add up
// to at most 128, and the negative ones to at least -128.
class Allowance {
 public:
  HWY_INLINE Allowance() : above_(hn::Set(i16, 128)), below_(hn::Set(i16, -128)) {}

  // Takes as much of a step's weights as fits, and leaves the rest in them.
  HWY_INLINE Bytes take(PairedShorts& weights) {
    const Shorts even = take(weights.first);
    return join(even, take(weights.second));
  }

 private:
  HWY_INLINE Shorts take(Shorts& weight) {
    const Shorts taken = hn::Max(hn::Min(weight, hn::Min(above_, hn::Set(i16, 127))), below_);
    above_ -= hn::Max(taken, hn::Zero(i16));
    below_ -= hn::Min(taken, hn::Zero(i16));
    weight -= taken;
    return taken;
  }

  Shorts above_;
  Shorts below_;
};

size_t clip(const PanelWeights& panel, ExtraSteps extras) {
  size_t count = 0;
  for (size_t column = 0; column < panel.width; column += lanes) {
    const Shorts zero = load_doubled(panel.zero_points + column);
    Ints sums = hn::Zero(i32);
    Allowance shared;
    std::int8_t* at = panel.weights + column * 4;
    for (size_t step = 0; step < panel.steps; ++step, at += panel.width * 4) {
      PairedShorts weights = split(load_as_signed(at, panel.type), zero);
      sums = add_pair_products(sums, weights.first + weights.second, hn::Set(i16, 1));
      if (step % 2 == 0) shared = Allowance();
      store_bytes(shared.take(weights), at);
      for (; !hn::AllTrue(i16, hn::Or(weights.first, weights.second) == hn::Zero(i16)); ++count) {
        const Bytes extra = Allowance().take(weights);
        if (extras.weights == nullptr) continue;
        store_bytes(extra, extras.weights + count * vector_bytes);
        extras.steps[count] = static_cast<std::int32_t>(step);
      }
    }
    hn::StoreU(sums, i32, panel.sums + column);
  }
  return count;
}

constexpr PackingKernels packing_table{make_signed, clip};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const PackingKernels& packing_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, packing_table); }

}  // namespace inlay::detail::cpu
#endif

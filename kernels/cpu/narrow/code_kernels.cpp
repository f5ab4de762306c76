#include "kernels/cpu/narrow/code_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "kernels/cpu/common/arm_extensions.hpp"
#include "kernels/cpu/common/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/code_kernels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/halves-inl.hpp"
#include "kernels/cpu/gemm/epilogue-inl.hpp"
#include "kernels/cpu/quantized/integer-inl.hpp"

// A shift and a mask take a piece from a vector of words: the codes that land in the low bits of each byte,
// or of each pair of bytes. Those are not neighbours, so the inputs are put in the same order as they are
// rounded.

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<IntTag> u32;
constexpr hn::RebindToUnsigned<ShortTag> u16;
constexpr size_t row_bytes = panel_vectors * vector_bytes;

// The ways to add the products of a piece and the inputs in each lane to a sum.

struct WordPairs {
  static constexpr size_t input_bytes = 2;

  static HWY_INLINE Ints begin(Ints start) { return start; }
  static HWY_INLINE Ints add(Ints sum, Ints inputs, Ints piece) {
    return add_pair_products(sum, hn::BitCast(i16, inputs), hn::BitCast(i16, piece));
  }
  static HWY_INLINE Ints end(Ints sum, Ints /*start*/) { return sum; }
};

#if HWY_TARGET <= HWY_AVX2
// In assembly, so that VNNI needs no target of its own.
#if HWY_TARGET == HWY_AVX3
#define INLAY_VNNI(name) name " %2, %1, %0"
#else
#define INLAY_VNNI(name) "%{vex%} " name " %2, %1, %0"
#endif

struct WordDots : WordPairs {
  static HWY_INLINE Ints add(Ints sum, Ints inputs, Ints piece) {
    asm(INLAY_VNNI("vpdpwssd") : "+v"(sum.raw) : "v"(piece.raw), "v"(inputs.raw));
    return sum;
  }
};

struct ByteDots : WordPairs {
  static constexpr size_t input_bytes = 1;

  static HWY_INLINE Ints add(Ints sum, Ints inputs, Ints piece) {
    asm(INLAY_VNNI("vpdpbusd") : "+v"(sum.raw) : "v"(piece.raw), "v"(inputs.raw));
    return sum;
  }
};
#undef INLAY_VNNI

// Sums of 16 bits. With codes of up to 4 bits, a group cannot overflow them: 16 * 15 * 127 < 2^15.
struct BytePairs {
  static constexpr size_t input_bytes = 1;

  static HWY_INLINE Ints begin(Ints /*start*/) { return hn::Zero(i32); }
  static HWY_INLINE Ints add(Ints sum, Ints inputs, Ints piece) {
    Ints products;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sum.raw), "=&v"(products.raw)
        : "v"(piece.raw), "v"(inputs.raw));
    return sum;
  }
  static HWY_INLINE Ints end(Ints sum, Ints start) {
    return add_pair_products(start, hn::BitCast(i16, sum), hn::Set(i16, 1));
  }
};
#elif HWY_ARCH_ARM_A64
// Both sides are signed, which suits codes of up to 4 bits.
struct ByteDots : WordPairs {
  static constexpr size_t input_bytes = 1;

  static HWY_INLINE Ints add(Ints sum, Ints inputs, Ints piece) {
    asm(INLAY_ALLOW_ARM_EXTENSIONS "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(piece.raw), "w"(inputs.raw));
    return sum;
  }
};

// Flipping the top bit of an 8-bit code takes the centre off it, so the sums start at 0.
struct CentredByteDots : ByteDots {
  static HWY_INLINE Ints begin(Ints /*start*/) { return hn::Zero(i32); }
  static HWY_INLINE Ints add(Ints sum, Ints inputs, Ints piece) {
    return ByteDots::add(sum, inputs, hn::Xor(piece, hn::Set(i32, ~0x7F7F7F7F)));
  }
};
#endif

HWY_INLINE Ints load_words(const std::byte* from) { return hn::BitCast(i32, load_bytes(from)); }
HWY_INLINE Floats load_floats(const std::byte* from) { return hn::BitCast(f32, load_bytes(from)); }
HWY_INLINE Floats broadcast_float(const std::byte* from) { return hn::BitCast(f32, broadcast_lane(from)); }

constexpr std::int32_t piece_mask(size_t bits, size_t input_bytes) {
  return static_cast<std::int32_t>(((1U << bits) - 1) * (input_bytes == 1 ? 0x01010101U : 0x00010001U));
}

HWY_INLINE Ints shifted(Ints words, size_t bits) {
  return hn::BitCast(i32, hn::ShiftRightSame(hn::BitCast(u32, words), static_cast<int>(bits)));
}

// Numbers of a header, for a panel.
HWY_INLINE void load_numbers(const std::byte* from, DataType type, Floats (&numbers)[panel_vectors]) {
  const auto load_all = [&](const auto* stored) HWY_ATTR {
    INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) numbers[v] = load_widened(stored + v * lanes);
  };
  if (type == DataType::bf16) return load_all(reinterpret_cast<const BFloat16*>(from));
  if (type == DataType::f16) return load_all(reinterpret_cast<const Half*>(from));
  load_all(reinterpret_cast<const float*>(from));
}

// The scales, and then the rest of the header or zeros.
HWY_NOINLINE HWY_FLATTEN void widen_header(const CodeLayout& layout, const std::byte* header, float* to) {
  for (size_t part = 0; part < 2; ++part, to += panel_columns) {
    Floats numbers[panel_vectors];
    INLAY_UNROLL for (Floats& number : numbers) number = hn::Zero(f32);
    if (part == 0 || layout.has_zero_points)
      load_numbers(header + part * layout.zeros_at, part == 0 ? layout.scale_type : layout.zero_type,
                   numbers);
    INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) store(numbers[v], to + v * lanes);
  }
}

using Order = std::array<std::uint8_t, 16>;

// Where each of 16 bytes of inputs comes from, in the order of the pieces.
constexpr Order piece_order(size_t bits, size_t input_bytes) {
  const size_t per_lane = 4 / input_bytes;
  const size_t pieces = 8 * input_bytes / bits;
  Order order{};
  for (size_t byte = 0; byte < order.size(); ++byte) {
    const size_t at = byte / input_bytes;
    const size_t in_word = at % (per_lane * pieces);
    const size_t from = at - in_word + in_word / per_lane + in_word % per_lane * pieces;
    order[byte] = static_cast<std::uint8_t>(from * input_bytes + byte % input_bytes);
  }
  return order;
}

template <size_t InputBytes>
HWY_INLINE void order_inputs(const CodeLayout& layout, std::uint8_t* inputs) {
  static constexpr Order orders[] = {piece_order(2, InputBytes), piece_order(4, InputBytes),
                                     piece_order(8, InputBytes)};
  const hn::FixedTag<std::uint8_t, 16> bytes;
  const hn::Repartition<std::int16_t, decltype(bytes)> words;
  const std::uint8_t* end = inputs + layout.group * InputBytes;
  if (InputBytes == 2 && layout.bits == 2) {  // The inputs of a word take 32 bytes.
    for (; inputs != end; inputs += 32) {
      const auto low = hn::BitCast(words, hn::LoadU(bytes, inputs));
      const auto high = hn::BitCast(words, hn::LoadU(bytes, inputs + 16));
      hn::StoreU(hn::BitCast(bytes, hn::InterleaveLower(words, low, high)), bytes, inputs);
      hn::StoreU(hn::BitCast(bytes, hn::InterleaveUpper(words, low, high)), bytes, inputs + 16);
    }
    return;
  }
  const auto order = hn::LoadU(bytes, orders[layout.bits / 4].data());
  for (; inputs != end; inputs += 16)
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(bytes, inputs), order), bytes, inputs);
}

// Tells whether one group dwarfs the others. Its error would then swamp their share of the sums.
class Spread {
 public:
  void add(float range) {
    // The bits of a positive float are about its logarithm.
    const std::uint64_t bits = std::bit_cast<std::uint32_t>(range);
    largest_ = std::max(largest_, bits);
    sum_ += bits;
    ++count_;
  }
  bool is_moderate() const { return largest_ * count_ <= sum_ + (std::uint64_t{14} << 23) * count_; }

 private:
  std::uint64_t sum_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t largest_ = 0;
};

template <class Input>
bool round_row(const CodeLayout& layout, const float* row, std::byte* records, size_t stride) {
  constexpr float most = std::numeric_limits<Input>::max();
  constexpr float least_range = 1e-32F;  // whose steps are still normal numbers
  const hn::Rebind<Input, IntTag> stored;
  const size_t group = layout.group;
  float padded[CodeLayout::largest_group] = {};
  Floats poison = hn::Zero(f32);
  Spread spread;
  for (size_t first = 0; first < layout.depth; first += group, records += stride) {
    const float* values = row + first;
    if (first + group > layout.depth) {
      std::copy(values, row + layout.depth, padded);
      values = padded;
    }
    Floats ranges = splat(least_range);
    for (size_t i = 0; i < group; i += lanes) {
      ranges = hn::Max(hn::Abs(load(values + i)), ranges);
      poison += load(values + i) * splat(0);
    }
    const float range = max_of_lanes(ranges);
    if (sizeof(Input) == 2 && range > least_range) spread.add(range);
    const Floats inverse = splat(most / range);
    Ints totals = hn::Zero(i32);
    for (size_t i = 0; i < group; i += lanes) {
      const Ints steps = to_ints(load(values + i) * inverse);
      hn::StoreU(hn::DemoteTo(stored, steps), stored, reinterpret_cast<Input*>(records) + i);
      totals += steps;
    }
    order_inputs<sizeof(Input)>(layout, reinterpret_cast<std::uint8_t*>(records));
    const std::int32_t total = hn::GetLane(hn::SumOfLanes(i32, totals));
    // After a NaN it may wrap.
    const auto start = static_cast<std::int32_t>(-std::int64_t{total} * layout.centre());
    const GroupFactors factors{range * (1 / most), range * (1 / most) * static_cast<float>(total), start};
    std::memcpy(records + CodeLayout::largest_group * sizeof(Input), &factors, sizeof factors);
  }
  return sum_of_lanes(poison) == 0 && spread.is_moderate();
}

template <class Method>
struct Record {
  static constexpr size_t factors = CodeLayout::largest_group * Method::input_bytes;

  static HWY_INLINE Floats scale(const std::byte* at) {
    return broadcast_float(at + factors + offsetof(GroupFactors, scale));
  }
  static HWY_INLINE Floats total(const std::byte* at) {
    return broadcast_float(at + factors + offsetof(GroupFactors, total));
  }
  static HWY_INLINE Ints start(const std::byte* at) {
    return broadcast_lane(at + factors + offsetof(GroupFactors, start));
  }
};

HWY_INLINE void prefetch_row(const std::byte* row) {
  INLAY_UNROLL for (size_t at = 0; at < row_bytes; at += cache_line_bytes)
      prefetch(row, to_signed(prefetch_bytes + at));
}

template <class Method, size_t Bits>
HWY_INLINE void add_words(const std::byte* inputs, const std::byte* row, Ints (&sums)[panel_vectors]) {
  constexpr size_t pieces = 8 * Method::input_bytes / Bits;
  const Ints mask = hn::Set(i32, piece_mask(Bits, Method::input_bytes));
  prefetch_row(row);
  INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) {
    auto words = hn::BitCast(u16, load_bytes(row + v * vector_bytes));
    INLAY_UNROLL for (size_t piece = 0; piece < pieces; ++piece, words = hn::ShiftRight<Bits>(words)) {
      const bool is_alone = pieces == 1 || (piece + 1) * Bits == 16;
      const Ints codes = is_alone ? hn::BitCast(i32, words) : hn::And(hn::BitCast(i32, words), mask);
      sums[v] = Method::add(sums[v], broadcast_lane(inputs + piece * sizeof(std::int32_t)), codes);
    }
  }
}

template <class Method, size_t Bits>
HWY_FLATTEN void multiply_row(const CodeLayout& layout, const std::byte* records, size_t stride,
                              const std::byte* panel, float* results) {
  using Factors = Record<Method>;
  const size_t group_inputs = layout.group * Method::input_bytes;
  Floats totals[panel_vectors];
  INLAY_UNROLL for (Floats& total : totals) total = hn::Zero(f32);
  for (size_t first = 0; first < layout.groups; first += layout.groups_per_block) {
    const std::byte* header = panel;
    for (size_t at = 0; at < layout.header_bytes; at += cache_line_bytes)
      prefetch(header, to_signed(prefetch_bytes + at));
    panel += layout.header_bytes;
    Floats block[panel_vectors];
    INLAY_UNROLL for (Floats& sum : block) sum = hn::Zero(f32);
    Floats inputs_total = hn::Zero(f32);
    for (size_t left = std::min(layout.groups_per_block, layout.groups - first); left > 0;
         --left, records += stride) {
      Ints sums[panel_vectors];
      INLAY_UNROLL for (Ints& sum : sums) sum = Method::begin(Factors::start(records));
      for (size_t at = 0; at < group_inputs; at += 32 / Bits * Method::input_bytes, panel += row_bytes)
        add_words<Method, Bits>(records + at, panel, sums);
      const Floats scale = Factors::scale(records);
      INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) block[v] =
          hn::MulAdd(to_floats(Method::end(sums[v], Factors::start(records))), scale, block[v]);
      inputs_total = inputs_total + Factors::total(records);
    }
    Floats numbers[panel_vectors];
    if (layout.has_zero_points) {
      load_numbers(header + layout.zeros_at, layout.zero_type, numbers);
      INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) block[v] =
          hn::MulAdd(numbers[v], inputs_total, block[v]);
    }
    load_numbers(header, layout.scale_type, numbers);
    INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) totals[v] =
        hn::MulAdd(block[v], numbers[v], totals[v]);
  }
  INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) store(totals[v], results + v * lanes);
}

template <size_t InputBytes>
void unpack(const CodeLayout& layout, const std::byte* panel, size_t first, size_t count, std::byte* to) {
  const size_t bits = layout.bits;
  const Ints mask = hn::Set(i32, piece_mask(bits, InputBytes));
  for (size_t group = first; group < first + count; ++group) {
    auto* header = reinterpret_cast<float*>(to);
    widen_header(layout, panel + layout.header_at(group), header);
    for (size_t at = 0; layout.has_zero_points && at < panel_columns; at += lanes)
      store(load(header + at) * load(header + panel_columns + at), header + panel_columns + at);
    to += 2 * row_bytes;
    const std::byte* row = panel + layout.codes_at(group);
    for (const std::byte* end = row + layout.group_bytes(); row != end; row += row_bytes) {
      prefetch_row(row);
      for (size_t shift = 0; shift < 8 * InputBytes; shift += bits, to += row_bytes) {
        INLAY_UNROLL for (size_t at = 0; at < row_bytes; at += vector_bytes)
            hn::StoreU(hn::And(shifted(load_words(row + at), shift), mask), i32,
                       reinterpret_cast<std::int32_t*>(to + at));
      }
    }
  }
}

// Hides where a sum comes from and goes to, or GCC keeps two copies of it and spills a tile.
HWY_INLINE void pin([[maybe_unused]] Ints& sum) {
#if HWY_TARGET <= HWY_AVX2
  asm volatile("" : "+v"(sum.raw));
#endif
}

template <class Visit>
HWY_INLINE void for_tile(const Visit& visit) {
  INLAY_UNROLL for (size_t row = 0; row < code_tile_rows; ++row) {
    INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) visit(row, v);
  }
}

template <class Method>
HWY_FLATTEN void multiply_tile(const CodeLayout& layout, const std::byte* records, const std::byte* unpacked,
                               size_t groups, float* results) {
  using Factors = Record<Method>;
  constexpr size_t record = record_bytes(Method::input_bytes);
  const size_t group_inputs = layout.group * Method::input_bytes;
  const auto add_result = [&](size_t row, size_t v, Floats a, Floats b) HWY_ATTR {
    float* result = results + row * code_tile_stride + v * lanes;
    store(hn::MulAdd(a, b, load(result)), result);
  };
  for (; groups > 0; --groups, records += code_tile_rows * record) {
    Floats numbers[panel_vectors];
    const auto load_header = [&](const std::byte* from) HWY_ATTR {
      INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) numbers[v] =
          load_floats(from + v * vector_bytes);
    };
    const std::byte* header = unpacked;
    unpacked += 2 * row_bytes;
    Ints sums[code_tile_rows][panel_vectors];
    for_tile([&](size_t row, size_t v) HWY_ATTR {
      sums[row][v] = Method::begin(Factors::start(records + row * record));
      pin(sums[row][v]);
    });
    const std::byte* inputs = records;
    do {
      Ints pieces[panel_vectors];
      INLAY_UNROLL for (size_t v = 0; v < panel_vectors; ++v) pieces[v] =
          load_words(unpacked + v * vector_bytes);
      for_tile([&](size_t row, size_t v) HWY_ATTR {
        sums[row][v] = Method::add(sums[row][v], broadcast_lane(inputs + row * record), pieces[v]);
      });
      unpacked += row_bytes;
      inputs += sizeof(std::int32_t);
    } while (inputs != records + group_inputs);
    for_tile([&](size_t row, size_t v) HWY_ATTR { pin(sums[row][v]); });

    load_header(header);
    for_tile([&](size_t row, size_t v) HWY_ATTR {
      const std::byte* own = records + row * record;
      add_result(row, v, to_floats(Method::end(sums[row][v], Factors::start(own))) * Factors::scale(own),
                 numbers[v]);
    });
    if (!layout.has_zero_points) continue;
    load_header(header + row_bytes);
    for_tile([&](size_t row, size_t v)
                 HWY_ATTR { add_result(row, v, Factors::total(records + row * record), numbers[v]); });
  }
}

HWY_INLINE Floats look_up(const float* levels, size_t count, Ints codes) {
  if constexpr (HWY_TARGET <= HWY_AVX2) {
    const auto places = hn::IndicesFromVec(f32, hn::And(codes, hn::Set(i32, lanes - 1)));
    if (count <= lanes) return hn::TableLookupLanes(load_first(levels, count), places);
    if (count == 2 * lanes) {
      return hn::IfThenElse(hn::RebindMask(f32, codes < hn::Set(i32, lanes)),
                            hn::TableLookupLanes(load(levels), places),
                            hn::TableLookupLanes(load(levels + lanes), places));
    }
  }
  return hn::GatherIndex(f32, levels, codes);
}

void expand(const CodeLayout& layout, const std::byte* panel, const float* levels, size_t first, size_t count,
            size_t vectors, float* to) {
  const size_t bits = layout.bits;
  const Ints mask = hn::Set(i32, (1 << bits) - 1);
  HWY_ALIGN float header[2 * panel_columns];
  for (size_t group = first; group < first + count; ++group) {
    widen_header(layout, panel + layout.header_at(group), header);
    const std::byte* row = panel + layout.codes_at(group);
    for (const std::byte* end = row + layout.group_bytes(); row != end; row += row_bytes) {
      prefetch_row(row);
      for (size_t v = 0; v < vectors; ++v) {
        const Ints words = load_words(row + v * vector_bytes);
        const Floats scales = load(header + v * lanes);
        const Floats shifts =
            load(header + panel_columns + v * lanes) - splat(static_cast<float>(layout.centre()));
        float* place = to + v * lanes;
        for (size_t shift = 0; shift < 32; shift += bits, place += vectors * lanes) {
          const Ints codes = hn::And(shifted(words, shift), mask);
          store((levels != nullptr ? look_up(levels, size_t{1} << bits, codes) : to_floats(codes) + shifts) *
                    scales,
                place);
        }
      }
      to += layout.word_depth() * vectors * lanes;
    }
  }
}

template <class Method, size_t Bits>
constexpr CodeKernels kernels_of{
    Method::input_bytes, round_row<std::conditional_t<Method::input_bytes == 1, std::int8_t, std::int16_t>>,
    multiply_row<Method, Bits>, unpack<Method::input_bytes>, multiply_tile<Method>};

template <class Method>
const CodeKernels& for_bits(size_t bits) {
  return bits == 2 ? kernels_of<Method, 2> : bits == 4 ? kernels_of<Method, 4> : kernels_of<Method, 8>;
}

const CodeKernels& find_code_kernels(size_t bits, [[maybe_unused]] bool allows_bytes,
                                     [[maybe_unused]] bool dot_products) {
#if HWY_TARGET <= HWY_AVX2
  if (dot_products) return allows_bytes ? for_bits<ByteDots>(bits) : for_bits<WordDots>(bits);
  if (allows_bytes && bits != 8) return bits == 2 ? kernels_of<BytePairs, 2> : kernels_of<BytePairs, 4>;
#elif HWY_ARCH_ARM_A64
  if (dot_products && allows_bytes && bits == 8) return kernels_of<CentredByteDots, 8>;
  if (dot_products && allows_bytes) return bits == 2 ? kernels_of<ByteDots, 2> : kernels_of<ByteDots, 4>;
#endif
  return for_bits<WordPairs>(bits);
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const CodeKernels& code_kernels(Isa isa, size_t bits, bool allows_bytes, bool dot_products) {
  return INLAY_FOR_ISA(isa, find_code_kernels)(bits, allows_bytes, dot_products);
}

ExpandKernel expand_kernel(Isa isa) { return INLAY_FOR_ISA(isa, expand); }

}  // namespace inlay::detail::cpu
#endif

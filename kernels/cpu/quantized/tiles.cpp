#include "kernels/cpu/quantized/tiles.hpp"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantized/tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/quantized/staging-inl.hpp"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t tile_rows = HWY_TARGET == HWY_AVX3 ? 6 : 4;
constexpr size_t depthwise_rows = 4;
constexpr size_t panel_vectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;

// Each of these reads a step's inputs and one vector of its weights, and multiplies them.
struct WidenedBytes {
  static constexpr size_t weight_bytes = vector_bytes;

  static HWY_INLINE PairedShorts weights(const std::int8_t* from) { return load_signed_quads(from); }
  static HWY_INLINE PairedShorts inputs(const std::uint8_t* from) {
    const auto quads = hn::BitCast(hn::RebindToUnsigned<ShortTag>(), broadcast_lane(from));
    return {hn::And(hn::BitCast(i16, quads), hn::Set(i16, 0xff)), hn::BitCast(i16, hn::ShiftRight<8>(quads))};
  }
  static HWY_INLINE Ints add(Ints sum, PairedShorts a, PairedShorts b) {
    return add_pair_products(add_pair_products(sum, a.first, b.first), a.second, b.second);
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// In assembly, so that VNNI needs no target of its own.
struct DotProducts {
  static constexpr size_t weight_bytes = vector_bytes;

  static HWY_INLINE Bytes weights(const std::int8_t* from) { return load_bytes(from); }
  static HWY_INLINE Ints inputs(const std::uint8_t* from) { return broadcast_lane(from); }
  static HWY_INLINE Ints add(Ints sum, Ints a, Bytes b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
};
#endif

template <bool Paired, bool Widened>
struct Words {
  static constexpr size_t weight_bytes = Widened ? 2 * vector_bytes : vector_bytes;

  static HWY_INLINE PairedShorts weights(const std::int8_t* from) {
    if constexpr (Widened) return {load_shorts(from), load_shorts(from + vector_bytes)};
    return load_signed_quads(from);
  }
  static HWY_INLINE PairedShorts inputs(const std::uint8_t* from) {
    return {hn::BitCast(i16, broadcast_lane(from)), hn::BitCast(i16, broadcast_lane(from + 4))};
  }
  static HWY_INLINE Ints add(Ints sum, PairedShorts a, PairedShorts b) {
    if constexpr (Paired) return add_pair_products(sum, a.first + b.second, a.second + b.first);
    return WidenedBytes::add(sum, a, b);
  }
};

// Stores the `Pieces` equal parts of a vector, each to its own row.
template <size_t Pieces, class D>
HWY_INLINE void store_pieces(hn::Vec<D> bytes, D d, std::uint8_t* const* rows, size_t count, size_t columns) {
  if constexpr (Pieces == 1) {
    store_first(bytes, d, rows[0], columns);
  } else {
    const hn::Half<D> half;
    store_pieces<Pieces / 2>(hn::LowerHalf(half, bytes), half, rows, count, columns);
    if (count > Pieces / 2) {
      store_pieces<Pieces / 2>(hn::UpperHalf(half, bytes), half, rows + Pieces / 2, count - Pieces / 2,
                               columns);
    }
  }
}

// What the tiles of one panel share: how their sums start, and where they go.
template <size_t Vectors>
class Panel {
 public:
  HWY_INLINE Panel(const Tiles& job, size_t column)
      : narrower_(job.out.range),
        sums_(job.out.sums == nullptr ? nullptr : job.out.sums + column),
        output_offsets_(job.out.output_offsets),
        columns_(job.columns - column) {
    if (sums_ == nullptr) output_ = job.out.output + column;
    INLAY_UNROLL
    for (size_t v = 0; v < Vectors; ++v) {
      const size_t first = column + v * lanes;
      start_[v] = hn::Set(i32, -job.input_zero) * hn::LoadU(i32, job.weight_sums + first);
      if (job.column_terms != nullptr) start_[v] -= hn::LoadU(i32, job.column_terms + first);
      scales_[v] = sums_ == nullptr ? load(job.out.scales + first) : splat(0);
      biases_[v] = sums_ == nullptr ? load(job.out.biases + first) : splat(0);
    }
  }

  template <size_t Rows>
  HWY_INLINE void start(Ints (&sums)[Rows][Vectors]) const {
    INLAY_UNROLL
    for (size_t i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] = start_[i % Vectors];
  }

  template <size_t Rows>
  HWY_INLINE void finish(const Ints (&sums)[Rows][Vectors], const size_t (&rows)[Rows]) const {
    if (sums_ != nullptr) {
      INLAY_UNROLL
      for (size_t i = 0; i < Rows * Vectors; ++i) {
        hn::Store(sums[i / Vectors][i % Vectors], i32,
                  sums_ + rows[i / Vectors] * raw_columns + i % Vectors * lanes);
      }
      return;
    }
    constexpr size_t together = 4 / Vectors;
    Bytes results[ceil_div(Rows, together)];
    std::uint8_t* targets[round_up(Rows, together)] = {};
    INLAY_UNROLL
    for (size_t first = 0; first < Rows; first += together) {
      Ints parts[4];
      INLAY_UNROLL
      for (size_t part = 0; part < 4; ++part) {
        const size_t r = HWY_MIN(first + part / Vectors, Rows - 1);
        const size_t v = part % Vectors;
        parts[part] = to_ints(hn::MulAdd(to_floats(sums[r][v]), scales_[v], biases_[v]));
        targets[r] = output_ + output_offsets_[rows[r]];
      }
      results[first / together] = narrower_.in_order(parts);
    }
    if (HWY_UNLIKELY(columns_ < Vectors * lanes)) return store_rows<Rows>(results, targets, columns_);
    store_rows<Rows>(results, targets, Vectors * lanes);
  }

 private:
  template <size_t Rows>
  static HWY_INLINE void store_rows(const Bytes* results, std::uint8_t* const* targets, size_t columns) {
    constexpr size_t together = 4 / Vectors;
    INLAY_UNROLL
    for (size_t first = 0; first < Rows; first += together) {
      store_pieces<together>(results[first / together], u8, targets + first, Rows - first, columns);
    }
  }

  Narrower narrower_;
  Ints start_[Vectors];
  Floats scales_[Vectors];
  Floats biases_[Vectors];
  std::int32_t* sums_;
  std::uint8_t* output_ = nullptr;
  const size_t* output_offsets_;
  size_t columns_;
};

// Rows [row, end), which make whole tiles, of the panel that starts at `column`.
template <class Method, size_t Rows, size_t Vectors>
HWY_NOINLINE void multiply_tiles(const Tiles& job, size_t column, const std::int8_t* weights, size_t row,
                                 size_t end) {
  const Panel<Vectors> panel(job, column);
  for (; row < end; row += Rows) {
    size_t rows[Rows];
    const std::uint8_t* inputs[Rows];
    Ints sums[Rows][Vectors];
    panel.start(sums);
    INLAY_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      rows[r] = row + r;
      inputs[r] = job.staged + job.row_offsets[row + r];
      asm("" : "+r"(inputs[r]));  // Or the compiler adds the base again at every step.
    }
    if (job.row_terms != nullptr) {
      INLAY_UNROLL
      for (size_t i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] -= hn::Set(i32, job.row_terms[row + i / Vectors]);
      }
    }
    const std::int8_t* next = weights;
    for (const size_t offset : job.step_offsets) {
      decltype(Method::weights(next)) b[Vectors];
      INLAY_UNROLL
      for (size_t v = 0; v < Vectors; ++v) b[v] = Method::weights(next + v * Method::weight_bytes);
      next += Vectors * Method::weight_bytes;
      INLAY_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        const auto a = Method::inputs(inputs[r] + offset);
        INLAY_UNROLL
        for (size_t v = 0; v < Vectors; ++v) sums[r][v] = Method::add(sums[r][v], a, b[v]);
      }
    }
    panel.finish(sums, rows);
  }
}

HWY_MAYBE_UNUSED void widen_panel(const std::int8_t* from, size_t vectors, std::int8_t* to) {
  auto* words = reinterpret_cast<std::int16_t*>(to);
  for (size_t i = 0; i < vectors; ++i, words += vector_bytes) {
    const PairedShorts quads = load_signed_quads(from + i * vector_bytes);
    hn::Store(quads.first, i16, words);
    hn::Store(quads.second, i16, words + 2 * lanes);
  }
}

// Whole tiles go by `Tiled`, and the rows that are left by `Single`.
template <class Tiled, class Single, size_t Vectors = panel_vectors>
void multiply_panels(const Tiles& job, size_t column = 0) {
  const size_t steps = job.step_offsets.size();
  const size_t rows = job.row_offsets.size();
  const size_t tiled = rows - rows % tile_rows;
  for (; column + (Vectors - 1) * lanes < job.columns; column += Vectors * lanes) {
    const std::int8_t* weights = job.weights + column * steps * 4;
    if (tiled > 0) {
      constexpr bool widens = Tiled::weight_bytes > vector_bytes;
      if constexpr (widens) widen_panel(weights, steps * Vectors, job.widened);
      multiply_tiles<Tiled, tile_rows, Vectors>(job, column, widens ? job.widened : weights, 0, tiled);
    }
    if (tiled < rows) multiply_tiles<Single, 1, Vectors>(job, column, weights, tiled, rows);
  }
  if constexpr (Vectors > 1) multiply_panels<Tiled, Single, Vectors / 2>(job, column);
}

void multiply(const Tiles& job, [[maybe_unused]] Multiplier multiplier) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (multiplier == Multiplier::dot_products) return multiply_panels<DotProducts, DotProducts>(job);
#endif
#if HWY_TARGET == HWY_AVX2
  if (multiplier == Multiplier::paired_words)
    return multiply_panels<Words<true, true>, Words<true, false>>(job);
  multiply_panels<Words<false, true>, Words<false, false>>(job);
#else
  multiply_panels<WidenedBytes, WidenedBytes>(job);
#endif
}

template <size_t Vectors>
void multiply_depthwise_panel(const Tiles& job) {
  if constexpr (Vectors > 1) {
    if (job.columns <= Vectors / 2 * lanes) return multiply_depthwise_panel<Vectors / 2>(job);
  }
  const Panel<Vectors> panel(job, 0);
  const size_t count = job.row_offsets.size();
  for (size_t row = 0; row < count; row += depthwise_rows) {
    size_t rows[depthwise_rows];
    const std::uint8_t* inputs[depthwise_rows];
    Ints sums[depthwise_rows][Vectors];
    panel.start(sums);
    INLAY_UNROLL
    for (size_t r = 0; r < depthwise_rows; ++r) {
      rows[r] = HWY_MIN(row + r, count - 1);  // The last tile repeats its last row.
      inputs[r] = job.staged + job.row_offsets[rows[r]];
      asm("" : "+r"(inputs[r]));
    }
    const std::int8_t* weights = job.weights;
    for (const size_t offset : job.step_offsets) {
      INLAY_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        const Shorts b = load_shorts(weights + v * vector_bytes);
        INLAY_UNROLL
        for (size_t r = 0; r < depthwise_rows; ++r) {
          sums[r][v] = add_pair_products(sums[r][v], load_shorts(inputs[r] + offset + v * vector_bytes), b);
        }
      }
      weights += Vectors * vector_bytes;
    }
    panel.finish(sums, rows);
  }
}

constexpr TileKernels tile_table{.lanes = lanes,
                                 .panel_columns = panel_vectors * lanes,
                                 .tile_rows = tile_rows,
                                 .stage_line = stage_line,
                                 .row_terms = row_terms,
                                 .multiply = multiply,
                                 .stage_pair = stage_pair<panel_vectors>,
                                 .multiply_depthwise = multiply_depthwise_panel<panel_vectors>};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {
namespace {

bool has_dot_products([[maybe_unused]] Isa isa) {
#if HWY_ARCH_X86
  const auto features = [](unsigned subleaf) {
    std::array<unsigned, 4> registers{};
    __get_cpuid_count(7, subleaf, registers.data(), &registers[1], &registers[2], &registers[3]);
    return registers;
  };
  // Asked once, since a virtual machine traps the question.
  static const bool avx512_vnni = (features(0)[2] >> 11 & 1) != 0;
  static const bool avx_vnni = (features(1)[0] >> 4 & 1) != 0;
  return (isa == Isa::avx512 && avx512_vnni) || (isa == Isa::avx2 && avx_vnni);
#else
  return false;
#endif
}

}  // namespace

const TileKernels& tile_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, tile_table); }

Multiplier choose_multiplier(Isa isa, size_t depth, size_t columns) {
  if (has_dot_products(isa)) return Multiplier::dot_products;
  if (isa != Isa::avx2) return Multiplier::bytes;
  // A row's term must be spread over enough products.
  return columns >= 16 && depth * columns >= 1024 ? Multiplier::paired_words : Multiplier::words;
}

}  // namespace inlay::detail::cpu
#endif

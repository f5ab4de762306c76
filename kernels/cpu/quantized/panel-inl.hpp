// The parts of a tile: ways to multiply a step, and the start and the end of its sums.

// Included again for each target, hence the toggle in place of #pragma once.
#if defined(INLAY_PANEL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_PANEL_INL
#undef INLAY_PANEL_INL
#else
#define INLAY_PANEL_INL
#endif

#include "kernels/cpu/common/arm_extensions.hpp"
#include "kernels/cpu/quantized/integer-inl.hpp"
#include "kernels/cpu/quantized/tiles.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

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

struct PairProducts {
  static HWY_INLINE Ints add(Ints sum, Shorts a, Shorts b) { return add_pair_products(sum, a, b); }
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
  // As add_pair_products.
  static HWY_INLINE Ints add(Ints sum, Shorts a, Shorts b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(b.raw), "vm"(a.raw));
#else
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(b.raw), "xm"(a.raw));
#endif
    return sum;
  }
};
#endif

#if HWY_ARCH_ARM_A64
// Arm's instruction wants both operands signed, so 128 is taken off the inputs. Column terms make up for it.
struct DotProducts {
  static constexpr size_t weight_bytes = vector_bytes;

  static HWY_INLINE Bytes weights(const std::int8_t* from) { return load_bytes(from); }
  static HWY_INLINE Bytes inputs(const std::uint8_t* from) {
    return hn::Xor(hn::BitCast(u8, broadcast_lane(from)), hn::Set(u8, 0x80));
  }
  static HWY_INLINE Ints add(Ints sum, Bytes a, Bytes b) {
    asm(INLAY_ALLOW_ARM_EXTENSIONS "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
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

// Adds one step to a tile, and moves `weights` on to the next.
template <class Method, size_t Rows, size_t Vectors>
HWY_INLINE void add_step(const std::uint8_t* const (&inputs)[Rows], size_t offset,
                         const std::int8_t*& weights, Ints (&sums)[Rows][Vectors]) {
  // Without the braces, GCC for Arm calls a constructor that lacks the target's attributes.
  decltype(Method::weights(weights)) b[Vectors] = {};
  INLAY_UNROLL
  for (size_t v = 0; v < Vectors; ++v) b[v] = Method::weights(weights + v * Method::weight_bytes);
  weights += Vectors * Method::weight_bytes;
  INLAY_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    const auto a = Method::inputs(inputs[r] + offset);
    INLAY_UNROLL
    for (size_t v = 0; v < Vectors; ++v) sums[r][v] = Method::add(sums[r][v], a, b[v]);
  }
}

// Adds all steps of the panel at `column` to a tile.
template <class Method, size_t Rows, size_t Vectors>
HWY_INLINE void add_steps(Method /*method*/, const Tiles& job, size_t /*column*/,
                          const std::uint8_t* const (&inputs)[Rows], const std::int8_t* weights,
                          Ints (&sums)[Rows][Vectors]) {
  for (const size_t offset : job.step_offsets) add_step<Method>(inputs, offset, weights, sums);
}

#if HWY_TARGET == HWY_AVX3
// For too few rows to use the AMX that the weights were packed for.
struct TiledDotProducts : DotProducts {};

template <size_t Rows, size_t Vectors>
HWY_INLINE void add_steps(TiledDotProducts /*method*/, const Tiles& job, size_t /*column*/,
                          const std::uint8_t* const (&inputs)[Rows], const std::int8_t* weights,
                          Ints (&sums)[Rows][Vectors]) {
  // One row's sums would each wait for the step before, so two sets take turns.
  [[maybe_unused]] Ints resting[Vectors] = {};
  for (size_t step = 0; step < job.step_offsets.size(); ++step) {
    const std::int8_t* const first = weights + amx_panels.place(step, 0, Vectors) * vector_bytes;
    INLAY_UNROLL
    for (size_t i = 0; i < Rows * Vectors; ++i) {
      Ints& sum = sums[i / Vectors][i % Vectors];
      sum = DotProducts::add(sum, broadcast_lane(inputs[i / Vectors] + job.step_offsets[step]),
                             load_bytes(first + amx_panels.place(0, i % Vectors, Vectors) * vector_bytes));
      if constexpr (Rows == 1) std::swap(sum, resting[i]);
    }
  }
  INLAY_UNROLL
  for (size_t v = 0; Rows == 1 && v < Vectors; ++v) sums[0][v] += resting[v];
}
#endif

#if HWY_TARGET == HWY_AVX2
struct ClippedBytes {
  static constexpr size_t weight_bytes = vector_bytes;

  static HWY_INLINE Shorts products(Ints a, Bytes b) { return Shorts{_mm256_maddubs_epi16(a.raw, b.raw)}; }
};

// Two steps are summed in 16 bits before they are widened. The extra steps go one by one.
template <size_t Rows, size_t Vectors>
HWY_INLINE void add_steps(ClippedBytes /*method*/, const Tiles& job, size_t column,
                          const std::uint8_t* const (&inputs)[Rows], const std::int8_t* weights,
                          Ints (&sums)[Rows][Vectors]) {
  const Shorts ones = hn::Set(i16, 1);
  const size_t* offsets = job.step_offsets.data();
  for (const size_t* step = offsets; step != offsets + job.step_offsets.size(); step += 2) {
    Bytes b[2 * Vectors];
    INLAY_UNROLL
    for (size_t v = 0; v < 2 * Vectors; ++v, weights += vector_bytes) b[v] = load_bytes(weights);
    INLAY_UNROLL
    for (size_t r = 0; r < Rows; ++r) {
      const Ints first = broadcast_lane(inputs[r] + step[0]);
      const Ints second = broadcast_lane(inputs[r] + step[1]);
      INLAY_UNROLL
      for (size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = add_pair_products(
            sums[r][v], ClippedBytes::products(first, b[v]) + ClippedBytes::products(second, b[Vectors + v]),
            ones);
      }
    }
  }
  const std::uint32_t* starts = job.extras.starts + column / lanes;
  INLAY_UNROLL
  for (size_t v = 0; v < Vectors; ++v) {
    for (size_t extra = starts[v]; extra < starts[v + 1]; ++extra) {
      // The step is part of the pack, which may come from any file.
      const size_t offset = offsets[HWY_MIN(to_size(job.extras.steps[extra]), job.step_offsets.size() - 1)];
      const Bytes b = load_bytes(job.extras.weights + extra * vector_bytes);
      INLAY_UNROLL
      for (size_t r = 0; r < Rows; ++r) {
        sums[r][v] = add_pair_products(sums[r][v],
                                       ClippedBytes::products(broadcast_lane(inputs[r] + offset), b), ones);
      }
    }
  }
}
#endif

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
        parts[part] = to_ints((to_floats(sums[r][v]) + biases_[v]) * scales_[v]);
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

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The inner loops of NarrowMatrix.

#include <algorithm>

#include "kernels/cpu/narrow/narrow_matrix.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/narrow_tiles.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"
#include "kernels/cpu/quantized/integer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t narrow_vectors = 2;
constexpr size_t narrow_rows = 4;
constexpr size_t chunk_depth = 8;

void narrow_row(const NarrowLayout& layout, const float* row, std::byte* to) {
  constexpr float most = 32767;
  constexpr float least_range = 1e-32F;  // whose steps are still normal numbers
  const hn::Rebind<std::int16_t, IntTag> stored;
  const size_t block = layout.block;
  auto* numbers = reinterpret_cast<std::int16_t*>(to);
  auto* factors = reinterpret_cast<float*>(numbers + layout.blocks * block);
  float padded[2 * NarrowSource::least_block] = {};
  for (size_t first = 0; first < layout.depth; first += block, factors += 2) {
    const float* values = row + first;
    if (first + block > layout.depth) {
      std::copy(values, row + layout.depth, padded);
      values = padded;
    }
    Floats range = splat(least_range);
    Floats sum = splat(0);
    for (size_t i = 0; i < block; i += lanes) {
      range = hn::Max(hn::Abs(load(values + i)), range);
      sum += load(values + i);
    }
    range = hn::MaxOfLanes(f32, range);
    const Floats inverse = splat(most) / range;
    Ints total = hn::Zero(i32);
    for (size_t i = 0; i < block; i += lanes) {
      const Ints steps = to_ints(load(values + i) * inverse);
      hn::StoreU(hn::DemoteTo(stored, steps), stored, numbers + first + i);
      total += steps;
    }
    // A NaN or an infinity in the block makes its scale NaN.
    factors[0] = hn::GetLane(range) * (1 / most) + sum_of_lanes(sum * splat(0));
    // Weights are stored without sign, and each sum starts by making up for that. After a NaN it may wrap.
    const auto steps = static_cast<std::uint32_t>(hn::GetLane(hn::SumOfLanes(i32, total)));
    const std::uint32_t start = -steps * static_cast<std::uint32_t>(layout.centre());
    std::memcpy(factors + 1, &start, sizeof start);
  }
}

// Weights 2 * Pair and 2 * Pair + 1 of a chunk, for one vector of columns.
template <size_t Bits, int Pair>
HWY_INLINE Shorts weight_pair(const std::int8_t* chunk) {
  constexpr int per_word = 16 / Bits;
  constexpr int position = Pair % per_word;
  const hn::RebindToUnsigned<ShortTag> u16;
  auto words = hn::BitCast(u16, load_bytes(chunk + Pair / per_word * narrow_vectors * vector_bytes));
  if constexpr (position > 0) words = hn::ShiftRight<position * Bits>(words);
  if constexpr (position + 1 < per_word) words = hn::And(words, hn::Set(u16, (1 << Bits) - 1));
  return hn::BitCast(i16, words);
}

template <size_t Bits, size_t Rows, int Pair = 0>
HWY_INLINE void add_chunk(const std::byte* inputs, size_t row_bytes, const std::int8_t* chunk,
                          Ints (&sums)[Rows][narrow_vectors]) {
  const Shorts b[narrow_vectors] = {weight_pair<Bits, Pair>(chunk),
                                    weight_pair<Bits, Pair>(chunk + vector_bytes)};
  INLAY_UNROLL
  for (size_t r = 0; r < Rows; ++r) {
    const Shorts a = hn::BitCast(i16, broadcast_lane(inputs + r * row_bytes + Pair * sizeof(std::int32_t)));
    INLAY_UNROLL
    for (size_t v = 0; v < narrow_vectors; ++v) sums[r][v] = add_pair_products(sums[r][v], a, b[v]);
  }
  if constexpr (Pair < 3) add_chunk<Bits, Rows, Pair + 1>(inputs, row_bytes, chunk, sums);
}

template <size_t Bits, size_t Rows>
HWY_NOINLINE void multiply_rows(const NarrowLayout& layout, const std::byte* rows, const std::byte* panel,
                                Floats (*results)[narrow_vectors]) {
  constexpr size_t width = narrow_vectors * lanes;
  const size_t row_bytes = layout.row_bytes;
  const size_t blocks = layout.blocks;
  const size_t block_bytes = layout.block * sizeof(std::int16_t);
  const bool has_zero_points = layout.has_zero_points;
  const auto* scales = reinterpret_cast<const float*>(panel);
  const auto* chunk = reinterpret_cast<const std::int8_t*>(scales + layout.scale_floats);
  const std::byte* factors = rows + blocks * block_bytes;

  for (size_t r = 0; r < Rows; ++r) results[r][0] = results[r][1] = splat(0);
  for (size_t first = 0; first < blocks; first += layout.blocks_per_scale) {
    Floats totals[Rows][narrow_vectors];
    INLAY_UNROLL
    for (auto& total : totals) total[0] = total[1] = splat(0);
    for (size_t left = HWY_MIN(layout.blocks_per_scale, blocks - first); left > 0;
         --left, factors += 2 * sizeof(float)) {
      Ints sums[Rows][narrow_vectors];
      INLAY_UNROLL
      for (size_t r = 0; r < Rows; ++r)
        sums[r][0] = sums[r][1] = broadcast_lane(factors + r * row_bytes + sizeof(float));
      for (const std::byte* end = rows + block_bytes; rows != end;
           rows += chunk_depth * sizeof(std::int16_t)) {
        add_chunk<Bits>(rows, row_bytes, chunk, sums);
        chunk += width * chunk_depth * Bits / 8;
      }
      INLAY_UNROLL
      for (size_t i = 0; i < Rows * narrow_vectors; ++i) {
        const size_t r = i / narrow_vectors;
        const size_t v = i % narrow_vectors;
        const std::byte* factor = factors + r * row_bytes;
        Floats sum = to_floats(sums[r][v]);
        if (has_zero_points) {
          sum = hn::MulAdd(load(scales + width + v * lanes),
                           to_floats(broadcast_lane(factor + sizeof(float))), sum);
        }
        totals[r][v] = hn::MulAdd(sum, hn::BitCast(f32, broadcast_lane(factor)), totals[r][v]);
      }
    }
    INLAY_UNROLL
    for (size_t i = 0; i < Rows * narrow_vectors; ++i) {
      Floats& result = results[i / narrow_vectors][i % narrow_vectors];
      result = hn::MulAdd(totals[i / narrow_vectors][i % narrow_vectors],
                          load(scales + i % narrow_vectors * lanes), result);
    }
    scales += has_zero_points ? 2 * width : width;
  }
}

void multiply_narrow(const NarrowLayout& layout, const std::byte* rows, size_t count, const std::byte* panel,
                     size_t column, const Epilogue& epilogue, const Output& out) {
  const auto several = layout.bits == 8 ? multiply_rows<8, narrow_rows> : multiply_rows<4, narrow_rows>;
  const auto single = layout.bits == 8 ? multiply_rows<8, 1> : multiply_rows<4, 1>;
  for (size_t row = 0; row < count;) {
    const size_t height = count - row >= narrow_rows ? narrow_rows : 1;
    Floats results[narrow_rows][narrow_vectors];
    (height == 1 ? single : several)(layout, rows + row * layout.row_bytes, panel, results);
    for (size_t v = 0; v < narrow_vectors && column + v * lanes < layout.columns; ++v) {
      const size_t first = column + v * lanes;
      const size_t width = HWY_MIN(lanes, layout.columns - first);
      const VectorEpilogue finisher(epilogue, first, width);
      const Floats bias = epilogue.bias != nullptr ? load_first(epilogue.bias + first, width) : splat(0);
      for (size_t r = 0; r < height; ++r)
        finisher.finish(results[r][v] + bias, out, to_signed((row + r) * layout.columns + first));
    }
    row += height;
  }
}

constexpr NarrowKernels narrow_table{narrow_vectors * lanes, narrow_row, multiply_narrow};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const NarrowKernels& narrow_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, narrow_table); }

}  // namespace inlay::detail::cpu
#endif

// Winograd's F(2x2, 3x3) on words: 16 multiplications in place of 36. With G doubled everything is an
// integer, so four times each sum comes out exactly. Weights are transformed a panel at a time as they are
// needed, which costs little more than widening them, and no memory.

// Included again for each target, hence the toggle in place of #pragma once.
#if defined(INLAY_INTEGER_WINOGRAD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INLAY_INTEGER_WINOGRAD_INL
#undef INLAY_INTEGER_WINOGRAD_INL
#else
#define INLAY_INTEGER_WINOGRAD_INL
#endif

#include "kernels/cpu/quantized/panel-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

// Tile after tile, position after position. Where the block's size is odd, the last tiles read whatever
// follows it, and that reaches only the outputs which are dropped.
inline void transform_inputs(const std::uint8_t* staged, size_t line_bytes, const WinogradBlock& block,
                             std::uint8_t* to) {
  const size_t pixel_bytes = block.channels * sizeof(std::int16_t);
  const size_t position_bytes = block.position_bytes();
  for (size_t y = 0; y < block.lines; y += 2) {
    for (size_t x = 0; x < block.columns; x += 2, to += winograd_positions * position_bytes) {
      for (size_t byte = 0; byte < pixel_bytes; byte += vector_bytes) {
        const std::uint8_t* from = staged + y * line_bytes + x * pixel_bytes + byte;
        Shorts across[4][4];
        INLAY_UNROLL
        for (size_t i = 0; i < 4; ++i, from += line_bytes) {
          const Shorts d1 = load_shorts(from + pixel_bytes);
          const Shorts d2 = load_shorts(from + 2 * pixel_bytes);
          across[i][0] = load_shorts(from) - d2;
          across[i][1] = d1 + d2;
          across[i][2] = d2 - d1;
          across[i][3] = d1 - load_shorts(from + 3 * pixel_bytes);
        }
        INLAY_UNROLL
        for (size_t j = 0; j < 4; ++j) {
          const Shorts down[] = {across[0][j] - across[2][j], across[1][j] + across[2][j],
                                 across[2][j] - across[1][j], across[1][j] - across[3][j]};
          INLAY_UNROLL
          for (size_t i = 0; i < 4; ++i)
            hn::Store(hn::BitCast(u8, down[i]), u8, to + (i * 4 + j) * position_bytes + byte);
        }
      }
    }
  }
}

HWY_INLINE void times_doubled_g(Shorts a, Shorts b, Shorts c, Shorts (&to)[4]) {
  to[0] = a + a;
  to[1] = a + c + b;
  to[2] = a + c - b;
  to[3] = c + c;
}

// From nine taps of `count` vectors of bytes each, to sixteen positions of as many pairs of vectors of words.
inline void transform_weights(const std::int8_t* from, size_t count, const std::int32_t* zero_points,
                              size_t vectors, std::int8_t* to) {
  const size_t tap_bytes = count * vector_bytes;
  for (size_t half = 0; half < 2 * count; ++half) {
    const Shorts zero = load_doubled(zero_points + (half / 2 & (vectors - 1)) * lanes);
    const auto tap = [&](size_t index) HWY_ATTR {
      return load_signed_quads(from + index * tap_bytes + half / 2 * vector_bytes + half % 2).first - zero;
    };
    Shorts across[3][4];
    INLAY_UNROLL
    for (size_t i = 0; i < 3; ++i) times_doubled_g(tap(3 * i), tap(3 * i + 1), tap(3 * i + 2), across[i]);
    INLAY_UNROLL
    for (size_t j = 0; j < 4; ++j) {
      Shorts down[4];
      times_doubled_g(across[0][j], across[1][j], across[2][j], down);
      INLAY_UNROLL
      for (size_t i = 0; i < 4; ++i) {
        hn::Store(down[i], i16,
                  reinterpret_cast<std::int16_t*>(to + (i * 4 + j) * 2 * tap_bytes + half * vector_bytes));
      }
    }
  }
}

// Every position of `Count` tiles.
template <size_t Count, size_t Vectors>
HWY_NOINLINE void multiply_positions(const std::uint8_t* inputs, const WinogradBlock& block,
                                     const std::int8_t* weights,
                                     Ints (*products)[winograd_positions][Vectors]) {
  const size_t position_bytes = block.position_bytes();
  const size_t used_bytes = block.channels * sizeof(std::int16_t);
  for (size_t position = 0; position < winograd_positions; ++position, inputs += position_bytes) {
    Ints sums[Count][Vectors];
    const std::uint8_t* rows[Count];
    INLAY_UNROLL
    for (size_t r = 0; r < Count; ++r) {
      rows[r] = inputs + r * winograd_positions * position_bytes;
      INLAY_UNROLL
      for (Ints& sum : sums[r]) sum = hn::Zero(i32);
    }
    size_t offset = 0;
    do {
      add_step<Words<false, true>>(rows, offset, weights, sums);
      offset += step_depth * sizeof(std::int16_t);
    } while (offset < used_bytes);
    INLAY_UNROLL
    for (size_t i = 0; i < Count * Vectors; ++i)
      products[i / Vectors][position][i % Vectors] = sums[i / Vectors][i % Vectors];
  }
}

template <size_t Vectors>
HWY_INLINE void finish_tile(const Panel<Vectors>& panel, const Ints (&products)[winograd_positions][Vectors],
                            const size_t (&rows)[4]) {
  Ints sums[4][Vectors];
  panel.start(sums);
  INLAY_UNROLL
  for (size_t v = 0; v < Vectors; ++v) {
    Ints across[2][4];
    INLAY_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      across[0][i] = products[4 * i][v] + products[4 * i + 1][v] + products[4 * i + 2][v];
      across[1][i] = products[4 * i + 1][v] - products[4 * i + 2][v] - products[4 * i + 3][v];
    }
    INLAY_UNROLL
    for (size_t x = 0; x < 2; ++x) {
      sums[3 - x][v] += hn::ShiftRight<2>(across[x][0] + across[x][1] + across[x][2]);
      sums[1 - x][v] += hn::ShiftRight<2>(across[x][1] - across[x][2] - across[x][3]);
    }
  }
  panel.finish(sums, rows);
}

template <size_t Vectors>
void multiply_winograd(const Tiles& job, const WinogradBlock& block, const std::int32_t* zero_points,
                       size_t column) {
  constexpr size_t together = 4;
  const size_t steps = block.channels / step_depth;
  const size_t tiles = block.tiles();
  for (; column + (Vectors - 1) * lanes < job.columns; column += Vectors * lanes) {
    transform_weights(job.weights + column * 9 * block.channels, steps * Vectors, zero_points + column,
                      Vectors, job.widened);
    const Panel<Vectors> panel(job, column);
    size_t y = 0;
    size_t x = 0;
    for (size_t tile = 0; tile < tiles;) {
      const size_t count = tiles - tile >= together ? together : 1;
      Ints products[together][winograd_positions][Vectors];
      (count == 1 ? multiply_positions<1, Vectors>
                  : multiply_positions<together, Vectors>)(job.staged + tile * winograd_positions *
                                                                            block.position_bytes(),
                                                           block, job.widened, products);
      for (size_t i = 0; i < count; ++i, ++tile) {
        // Pixels outside the block go where a real one is stored after them.
        const size_t first = y * block.columns + x;
        const size_t right = x + 1 < block.columns ? 1 : 0;
        const size_t below = y + 1 < block.lines ? block.columns : 0;
        finish_tile(panel, products[i], {first + below + right, first + below, first + right, first});
        x += 2;
        if (x < block.columns) continue;
        x = 0;
        y += 2;
      }
    }
  }
  if constexpr (Vectors > 1) multiply_winograd<Vectors / 2>(job, block, zero_points, column);
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#include "kernels/cpu/conv/winograd_taps.hpp"

#include <algorithm>

#include "kernels/cpu/common/prefetch.hpp"
#include "kernels/cpu/conv/winograd_points.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_taps.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

constexpr size_t points = 6;
constexpr size_t side = 3;
constexpr size_t depth = TapProducts::slice_depth;
constexpr size_t tiles = TapProducts::tiles_together;
constexpr size_t tap_floats = depth * lanes;
constexpr size_t block_floats = side * side * tap_floats;
constexpr Coefficients<points> c{};

// The taps are only evaluated at each point. The inputs take the rest of their transform, which is this
// factor.
constexpr float weights[points] = {c.weight[2], c.weight[0], c.weight[0], c.weight[1], c.weight[1], 1};
constexpr float finite_points[] = {0, c.power[0][1], -c.power[0][1], c.power[1][1], -c.power[1][1]};

void gather_inputs(const TapProducts& job, size_t first_tile, size_t first_input, float* to) {
  for (size_t point = 0; point < points * points; ++point) {
    const Floats weight = splat(weights[point / points] * weights[point % points]);
    for (size_t tile = first_tile; tile < first_tile + tiles; ++tile, to += depth) {
      const float* const from = job.inputs + point * job.input_point_stride +
                                std::min(tile, job.tiles - 1) * job.depth + first_input;
      INLAY_UNROLL for (size_t i = 0; i < depth; i += lanes) store(load(from + i) * weight, to + i);
    }
  }
}

struct RowOfPoints {
  const float* taps;
  const float* inputs;
  float* products;
  size_t point_stride;
  size_t tile_stride;
  bool adds;
  std::uintptr_t ahead;
};

// At zero and at infinity, a column of the filter has the value of its first or its last tap.
template <bool PicksTaps>
HWY_NOINLINE void multiply_row(const RowOfPoints& given, float at) {
  const RowOfPoints row = given;
  Floats sums[points][tiles];
  const auto each = [&](const auto& visit) HWY_ATTR {
    float* point = row.products;
    INLAY_UNROLL for (size_t p = 0; p < points; ++p, point += row.point_stride) {
      INLAY_UNROLL for (size_t t = 0; t < tiles; ++t) visit(sums[p][t], point + t * row.tile_stride);
    }
  };
  each([&](Floats& sum, const float* from) HWY_ATTR { sum = row.adds ? load(from) : hn::Zero(f32); });
  const Floats height = splat(at);
  const float* taps = row.taps;
  std::uintptr_t ahead = row.ahead;
  for (const float* inputs = row.inputs; inputs != row.inputs + depth; ++inputs, taps += lanes) {
    const auto column = [&](size_t x) HWY_ATTR {
      const auto tap = [&](size_t y) HWY_ATTR { return load(taps + (y * side + x) * tap_floats); };
      return PicksTaps ? tap(0) : hn::MulAdd(hn::MulAdd(tap(2), height, tap(1)), height, tap(0));
    };
    const auto add = [&](size_t point, Floats value) HWY_ATTR {
      INLAY_UNROLL for (size_t t = 0; t < tiles; ++t) {
        auto raw = sums[point][t].raw;
        asm volatile("vfmadd231ps %2%{1to16%}, %1, %0"
                     : "+v"(raw)
                     : "v"(value.raw), "m"(inputs[(point * tiles + t) * depth]));
        sums[point][t] = Floats{raw};
      }
    };
    const Floats first = column(0);
    const Floats middle = column(1);
    const Floats last = column(2);
    add(0, first);
    add(points - 1, last);
    INLAY_UNROLL for (size_t pair = 0; pair < 2; ++pair) {
      const Floats even = hn::MulAdd(last, splat(c.power[pair][2]), first);
      add(2 * pair + 1, hn::MulAdd(middle, splat(c.power[pair][1]), even));
      add(2 * pair + 2, hn::NegMulAdd(middle, splat(c.power[pair][1]), even));
    }
    // Together, the rows fetch a block.
    INLAY_UNROLL for (size_t line = 0; line < (PicksTaps ? 1 : 2); ++line, ahead += cache_line_bytes)
        prefetch(ahead);
  }
  each([&](const Floats& sum, float* to) HWY_ATTR { store(sum, to); });
}

void multiply_taps(const TapProducts& job) {
  HWY_ALIGN float inputs[points * points * tiles * depth];
  for (size_t input = 0; input < job.depth; input += depth) {
    for (size_t tile = 0; tile < job.tiles; tile += tiles) {
      gather_inputs(job, tile, input, inputs);
      for (size_t column = 0; column < job.width; column += lanes) {
        const float* const taps = job.taps + (input * job.width + column * depth) * side * side;
        RowOfPoints row{taps,
                        inputs,
                        job.products + tile * job.width + column,
                        job.product_point_stride,
                        job.width,
                        input != 0,
                        reinterpret_cast<std::uintptr_t>(taps) + 2 * block_floats * sizeof(float)};
        for (size_t y = 0; y < points; ++y) {
          const bool picks_taps = y == 0 || y == points - 1;
          if (y == points - 1) row.taps += (side - 1) * side * tap_floats;
          picks_taps ? multiply_row<true>(row, 0) : multiply_row<false>(row, finite_points[y]);
          row.inputs += points * tiles * depth;
          row.products += points * job.product_point_stride;
          row.ahead += (picks_taps ? 1 : 2) * depth * cache_line_bytes;
        }
      }
    }
  }
}

MultiplyTaps find_kernel() { return multiply_taps; }

#else

MultiplyTaps find_kernel() { return nullptr; }

#endif

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

MultiplyTaps tap_products_kernel(Isa isa) { return INLAY_FOR_ISA(isa, find_kernel)(); }

}  // namespace inlay::detail::cpu
#endif

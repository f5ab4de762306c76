#include "kernels/cpu/attention/running_softmax.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/running_softmax.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

// exp(x) for x <= 0. It is zero below 2^-63, so that neither it nor its product with a value is subnormal.
HWY_INLINE Floats weight_of(Floats x) {
  const auto [power, remainder] = math::reduce_exponent<-64>(x);
  return power * math::exp_of_remainder(remainder, 0x1p64F);
}

HWY_INLINE void multiply(float* values, size_t count, size_t stride, Floats factor) {
  for (size_t i = 0; i < count; ++i, values += stride) store(load(values) * factor, values);
}

// Replaces vectors of scores by their weights, and sums those.
HWY_INLINE Floats weigh(float* scores, size_t count, size_t stride, Floats highest) {
  Floats sum = hn::Zero(f32);
  for (size_t i = 0; i < count; ++i, scores += stride) {
    const Floats weight = weight_of(load(scores) - highest);
    store(weight, scores);
    sum += weight;
  }
  return sum;
}

HWY_INLINE Floats highest_of(const float* scores, size_t count, size_t stride, Floats highest) {
  Floats other = load(scores + (count - 1) * stride);
  for (size_t i = 0; i + 1 < count; i += 2, scores += 2 * stride) {
    highest = hn::Max(highest, load(scores));
    other = hn::Max(other, load(scores + stride));
  }
  return hn::Max(highest, other);
}

void weigh_panel(float* scores, size_t keys, size_t width, const RunningSums& sums) {
  for (size_t query = 0; query < width; query += lanes) {
    const Floats before = load(sums.highest + query);
    const Floats highest = highest_of(scores + query, keys, width, before);
    const Floats factor = weight_of(before - highest);
    store(highest, sums.highest + query);
    store(hn::MulAdd(load(sums.weights + query), factor, weigh(scores + query, keys, width, highest)),
          sums.weights + query);
    if (!hn::AllTrue(f32, highest == before)) multiply(sums.values + query, sums.value_depth, width, factor);
  }
}

void weigh_rows(float* scores, size_t keys, size_t stride, size_t queries, const RunningSums& sums) {
  const size_t vectors = ceil_div(keys, lanes);
  for (size_t query = 0; query < queries; ++query, scores += stride) {
    if (keys % lanes != 0) {
      float* last = scores + keys / lanes * lanes;
      store(hn::IfThenElse(hn::FirstN(f32, keys % lanes), load(last),
                           splat(-std::numeric_limits<float>::infinity())),
            last);
    }
    const Floats before = splat(sums.highest[query]);
    Floats highest = highest_of(scores, vectors, lanes, before);
    if (!hn::AllTrue(f32, highest == before)) {
      highest = hn::MaxOfLanes(f32, highest);
      const Floats factor = weight_of(before - highest);
      sums.highest[query] = hn::GetLane(highest);
      sums.weights[query] *= hn::GetLane(factor);
      multiply(sums.values + query * sums.value_depth, sums.value_depth / lanes, lanes, factor);
    }
    sums.weights[query] += sum_of_lanes(weigh(scores, vectors, lanes, highest));
  }
}

void finish_panel(size_t width, const RunningSums& sums, bool zero_masked_rows) {
  for (size_t query = 0; query < width; query += lanes) {
    const Floats weight = load(sums.weights + query);
    Floats factor = splat(1) / weight;
    if (zero_masked_rows) factor = hn::IfThenZeroElse(weight == hn::Zero(f32), factor);
    Floats check = hn::Zero(f32);
    float* values = sums.values + query;
    for (size_t i = sums.value_depth; i != 0; --i, values += width) {
      const Floats result = load(values) * factor;
      store(result, values);
      check += result - result;
    }
    store(check, sums.weights + query);
  }
}

void cap(float* scores, size_t count, float limit) {
  const Floats inverse = splat(1 / limit);
  for (size_t i = 0; i < count; i += lanes)
    store(math::tanh(load(scores + i) * inverse) * splat(limit), scores + i);
}

void scale(const float* from, float factor, float* to, size_t count, bool adds) {
  size_t i = 0;
  for (; i + lanes <= count; i += lanes)
    store(hn::MulAdd(load(from + i), splat(factor), adds ? load(to + i) : hn::Zero(f32)), to + i);
  for (; i < count; ++i) to[i] = from[i] * factor + (adds ? to[i] : 0);
}

constexpr hn::FixedTag<float, 4> quad;
using Quad = hn::Vec<decltype(quad)>;

HWY_INLINE void transpose(Quad (&rows)[4]) {
  INLAY_UNROLL for (int round = 0; round < 2; ++round) {
    const Quad a = rows[0];
    const Quad b = rows[1];
    rows[0] = hn::InterleaveLower(quad, a, rows[2]);
    rows[1] = hn::InterleaveUpper(quad, a, rows[2]);
    rows[2] = hn::InterleaveLower(quad, b, rows[3]);
    rows[3] = hn::InterleaveUpper(quad, b, rows[3]);
  }
}

void add_to_panel(const Transposition<const float, float>& move, float factor) {
  const auto [rows, count, length, panel, width] = move;
  const size_t whole_rows = count / 4 * 4;
  const size_t whole_length = length / 4 * 4;
  for (size_t row = 0; row < whole_rows; row += 4) {
    const float* const from[] = {rows[row], rows[row + 1], rows[row + 2], rows[row + 3]};
    for (size_t k = 0; k < whole_length; k += 4) {
      Quad block[4];
      INLAY_UNROLL for (size_t i = 0; i < 4; ++i) block[i] = hn::LoadU(quad, from[i] + k);
      transpose(block);
      INLAY_UNROLL for (size_t i = 0; i < 4; ++i) {
        float* to = panel + (k + i) * width + row;
        hn::StoreU(hn::MulAdd(block[i], hn::Set(quad, factor), hn::LoadU(quad, to)), quad, to);
      }
    }
  }
  for (size_t row = 0; row < count; ++row) {
    for (size_t k = row < whole_rows ? whole_length : 0; k < length; ++k)
      panel[k * width + row] += factor * rows[row][k];
  }
}

void copy_from_panel(const Transposition<float, const float>& move) {
  const auto [rows, count, length, panel, width] = move;
  const size_t whole_rows = count / 4 * 4;
  const size_t whole_length = length / 4 * 4;
  for (size_t row = 0; row < whole_rows; row += 4) {
    float* const to[] = {rows[row], rows[row + 1], rows[row + 2], rows[row + 3]};
    for (size_t k = 0; k < whole_length; k += 4) {
      Quad block[4];
      INLAY_UNROLL for (size_t i = 0; i < 4; ++i) block[i] = hn::LoadU(quad, panel + (k + i) * width + row);
      transpose(block);
      INLAY_UNROLL for (size_t i = 0; i < 4; ++i) hn::StoreU(block[i], quad, to[i] + k);
    }
  }
  for (size_t row = 0; row < count; ++row) {
    for (size_t k = row < whole_rows ? whole_length : 0; k < length; ++k)
      rows[row][k] = panel[k * width + row];
  }
}

constexpr SoftmaxKernels kernels{weigh_panel, weigh_rows,   finish_panel,   cap,
                                 scale,       add_to_panel, copy_from_panel};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const SoftmaxKernels& softmax_kernels(Isa isa) { return *INLAY_FOR_ISA(isa, kernels); }

}  // namespace inlay::detail::cpu
#endif

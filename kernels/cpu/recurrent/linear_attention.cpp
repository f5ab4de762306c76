#include "kernels/cpu/recurrent/linear_attention.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent/linear_attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr size_t vectors = 4;
constexpr size_t band_columns = vectors * lanes;

// `band_columns` columns of a state.
struct Rows {
  const float* first;
  size_t stride;
};

// Adds the rows, each times its weight and its factor, to zero. `factor_step` is 0 or 1.
HWY_NOINLINE void weigh_rows(Rows rows, size_t depth, const float* weights, const float* factors,
                             size_t factor_step, float* result) {
  Floats sums[vectors];
  INLAY_UNROLL for (Floats& sum : sums) sum = hn::Zero(f32);
  for (size_t row = 0; row < depth; ++row) {
    const Floats weight = splat(weights[row] * factors[row * factor_step]);
    INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) {
      sums[i] = hn::MulAdd(weight, load(rows.first + row * rows.stride + i * lanes), sums[i]);
    }
  }
  INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) store(sums[i], result + i * lanes);
}

// Decays the rows and adds k times `line` to them. Leaves in `line` what q reads from the new rows.
HWY_NOINLINE void update_rows(Rows from, float* to, size_t to_stride, size_t depth, const float* q,
                              const float* k, const float* factors, size_t factor_step, float* line) {
  Floats change[vectors];
  Floats sums[vectors];
  INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) {
    change[i] = load(line + i * lanes);
    sums[i] = hn::Zero(f32);
  }
  for (size_t row = 0; row < depth; ++row) {
    const Floats factor = splat(factors[row * factor_step]);
    const Floats key = splat(k[row]);
    const Floats query = splat(q[row]);
    INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) {
      const Floats updated =
          hn::MulAdd(key, change[i], factor * load(from.first + row * from.stride + i * lanes));
      store(updated, to + row * to_stride + i * lanes);
      sums[i] = hn::MulAdd(query, updated, sums[i]);
    }
  }
  INLAY_UNROLL for (size_t i = 0; i < vectors; ++i) store(sums[i], line + i * lanes);
}

HWY_NOINLINE void copy_columns(Rows from, float* to, size_t to_stride, size_t rows, size_t columns) {
  for (size_t row = 0; row < rows; ++row)
    std::memcpy(to + row * to_stride, from.first + row * from.stride, columns * sizeof(float));
}

// Between tokens the band stays in scratch memory, where it is dense and fits the first cache. A whole band
// is read from the old state by the first token, and written to the new one by the last.
void run_band(const StateBand& band) {
  constexpr float one = 1;
  const bool direct = band.columns == band_columns && band.tokens > 0;
  float* factors = band.scratch + band.depth * band_columns;
  const float* scaling = band.decays == 0 ? &one : factors;
  const size_t factor_step = band.decays > 1 ? 1 : 0;
  Rows state{band.before, band.width};
  if (!direct) {
    std::memset(band.scratch, 0, band.depth * band_columns * sizeof(float));
    copy_columns(state, band.scratch, band_columns, band.depth, band.columns);
    state = {band.scratch, band_columns};
  }
  HWY_ALIGN float line[band_columns] = {};
  HWY_ALIGN float recalled[band_columns];
  for (size_t token = 0; token < band.tokens; ++token) {
    for (size_t i = 0; i < band.decays; ++i) factors[i] = std::exp(band.decay[token][i]);
    std::memcpy(line, band.v[token], band.columns * sizeof(float));
    std::memset(line + band.columns, 0, (band_columns - band.columns) * sizeof(float));
    if (band.beta.first != nullptr) {
      weigh_rows(state, band.depth, band.k[token], scaling, factor_step, recalled);
      for (size_t i = 0; i < band_columns; i += lanes)
        store((load(line + i) - load(recalled + i)) * splat(*band.beta[token]), line + i);
    }
    const bool leaves = direct && token + 1 == band.tokens;
    float* to = leaves ? band.after : band.scratch;
    const size_t stride = leaves ? band.width : band_columns;
    update_rows(state, to, stride, band.depth, band.q[token], band.k[token], scaling, factor_step, line);
    state = {to, stride};
    for (size_t query = 0; query < band.queries; ++query) {
      if (query > 0) weigh_rows(state, band.depth, band.q[token] + query * band.depth, &one, 0, line);
      std::memcpy(band.y[token] + query * band.width, line, band.columns * sizeof(float));
    }
  }
  if (!direct) copy_columns(state, band.after, band.width, band.depth, band.columns);
}

constexpr LinearAttentionKernel kernel{band_columns, run_band};

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

const LinearAttentionKernel& linear_attention_kernel(Isa isa) { return *INLAY_FOR_ISA(isa, kernel); }

}  // namespace inlay::detail::cpu
#endif

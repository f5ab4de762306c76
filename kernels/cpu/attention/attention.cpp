#include "kernels/cpu/attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr float lowest = -std::numeric_limits<float>::infinity();

// Scales and masks one row, and returns its highest score.
HWY_INLINE float prepare_scores(float* scores, size_t count, float scale, const float* mask,
                                bool one_mask_value) {
  const Floats scales = splat(scale);
  const Floats offset = splat(mask != nullptr && one_mask_value ? *mask : 0);
  if (one_mask_value) mask = nullptr;

  Floats highest = splat(lowest);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const Floats score = hn::MulAdd(load(scores + i), scales, mask == nullptr ? offset : load(mask + i));
    highest = hn::Max(highest, score);
    store(score, scores + i);
  }
  if (i < count) {
    Floats score =
        hn::MulAdd(load(scores + i), scales, mask == nullptr ? offset : load_first(mask + i, count - i));
    score = hn::IfThenElse(hn::FirstN(f32, count - i), score, splat(lowest));
    highest = hn::Max(highest, score);
    store(score, scores + i);
  }
  return max_of_lanes(highest);
}

// Each pass takes all rows, so that none waits for the lanes of the one before to be combined.
void exponentiate_scores(const ScoreRows& rows, float* sums) {
  const ScoreRows all = rows;
  for (size_t row = 0; row < all.count; ++row) {
    sums[row] = prepare_scores(all.scores + row * all.stride, all.keys, all.scale,
                               all.mask == nullptr ? nullptr : all.mask + to_signed(row) * all.mask_stride,
                               all.one_mask_value);
  }
  for (size_t row = 0; row < all.count; ++row) {
    float* const scores = all.scores + row * all.stride;
    // A row that is masked out altogether sums to zero.
    const Floats shift = splat(sums[row] == lowest ? 0 : sums[row]);
    Floats sum = hn::Zero(f32);
    for (size_t i = 0; i < all.keys; i += lanes) {
      const Floats weight = math::exp_bounded(load(scores + i) - shift);
      sum += weight;
      store(weight, scores + i);
    }
    sums[row] = sum_of_lanes(sum);
  }
}

void scale_rows(float* values, size_t stride, size_t count, std::span<const float> factors) {
  for (const float factor : factors) {
    size_t i = 0;
    for (; i + lanes <= count; i += lanes) store(load(values + i) * splat(factor), values + i);
    for (; i < count; ++i) values[i] *= factor;
    values += stride;
  }
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {
namespace {

constexpr size_t min_block_rows = 24;
constexpr size_t max_block_rows = 48;
constexpr size_t block_score_floats = 32 * 1024;

}  // namespace

AttentionPlan::AttentionPlan(Isa isa, const GemmKernel& gemm, const AttentionShape& shape, ThreadPool& pool)
    : shape_(shape),
      pool_(pool),
      gemm_(gemm),
      multiply_vector_(vector_matrix_kernel(isa)),
      exponentiate_(INLAY_FOR_ISA(isa, exponentiate_scores)),
      scale_(INLAY_FOR_ISA(isa, scale_rows)),
      threads_(
          pool.threads_for(shape.batch * shape.heads *
                           gemm_.cycles(shape.queries, shape.key_depth + shape.value_depth, shape.keys))),
      // Each chunk packs the keys and values again, so heads are cut only as far as an even load needs.
      chunks_(shape.batch * shape.heads >= 4 * threads_
                  ? 1
                  : std::min(threads_ / std::gcd(threads_, shape.batch * shape.heads),
                             ceil_div(shape.queries, min_block_rows))),
      block_rows_(shape.keys * max_block_rows <= block_score_floats ? max_block_rows : min_block_rows),
      score_stride_(spread_stride(shape.keys)),
      packed_key_floats_(round_up(gemm_.packed_floats(shape.key_depth, shape.keys), cache_line_floats)),
      packed_value_floats_(round_up(gemm_.packed_floats(shape.keys, shape.value_depth), cache_line_floats)),
      worker_floats_(packed_key_floats_ + packed_value_floats_ + block_rows_ * score_stride_) {}

void AttentionPlan::run(const AttentionBuffers& buffers) const {
  pool_.for_each(shape_.batch * shape_.heads * chunks_, threads_, [&](size_t index, size_t worker) {
    const size_t chunk = index % chunks_;
    const size_t head = index / chunks_ % shape_.heads;
    const size_t batch = index / chunks_ / shape_.heads;
    const auto of_head = [&](const float* all, const HeadStrides& strides) {
      return all == nullptr ? nullptr
                            : all + to_signed(batch) * strides.batch + to_signed(head) * strides.head;
    };
    run_queries({of_head(buffers.q, shape_.q), of_head(buffers.k, shape_.k), of_head(buffers.v, shape_.v),
                 of_head(buffers.mask, shape_.mask),
                 buffers.out + (batch * shape_.queries * shape_.heads + head) * shape_.value_depth,
                 buffers.scratch + worker * worker_floats_},
                part_start(shape_.queries, chunks_, chunk), part_start(shape_.queries, chunks_, chunk + 1));
  });
}

void AttentionPlan::run_queries(const AttentionBuffers& head, size_t begin, size_t end) const {
  const MatrixView keys{head.k, shape_.key_depth, shape_.keys, shape_.k.column, shape_.k.row};
  const MatrixView values{head.v, shape_.keys, shape_.value_depth, shape_.v.row, shape_.v.column};
  float* const packed_keys = head.scratch;
  float* const packed_values = packed_keys + packed_key_floats_;
  float* const scores = packed_values + packed_value_floats_;
  const bool packs = !is_better_unpacked(end - begin, keys) || !is_better_unpacked(end - begin, values);
  if (packs) {
    gemm_.pack(keys, packed_keys, keys.rows, 0);
    gemm_.pack(values, packed_values, values.rows, 0);
  }
  const auto multiply = [&](const float* a, const RowBlock& rows, const MatrixView& b, const float* packed,
                            size_t columns, float* out) {
    if (packs) return gemm_.multiply({a, Runs{b.rows}, packed, columns, {out}}, rows);
    for (size_t row = 0; row < rows.count; ++row)
      multiply_vector_(a + rows.in[row], b, {out + rows.out[row]}, {});
  };

  const size_t out_stride = shape_.heads * shape_.value_depth;
  RowBlock rows;
  float sums[max_block_rows];
  for (size_t first = begin; first < end; first += rows.count) {
    rows.fill(std::min(block_rows_, end - first), shape_.q.row, to_signed(score_stride_));
    multiply(head.q + to_signed(first) * shape_.q.row, rows, keys, packed_keys,
             round_up(shape_.keys, gemm_.lanes), scores);
    const float* const mask =
        head.mask == nullptr || shape_.keys == 0 ? nullptr : head.mask + to_signed(first) * shape_.mask.row;
    exponentiate_({scores, score_stride_, rows.count, shape_.keys, shape_.scale, mask, shape_.mask.row,
                   shape_.mask.column == 0},
                  sums);
    for (size_t row = 0; row < rows.count; ++row) {
      if (shape_.zero_nan_rows && std::isnan(sums[row])) {
        std::fill_n(scores + row * score_stride_, shape_.keys, 0.0F);
        sums[row] = 0;
      }
      sums[row] = sums[row] == 0 && (shape_.zero_masked_rows || shape_.keys == 0) ? 0 : 1 / sums[row];
    }
    float* const out = head.out + first * out_stride;
    rows.fill(rows.count, to_signed(score_stride_), to_signed(out_stride));
    multiply(scores, rows, values, packed_values, shape_.value_depth, out);
    scale_(out, out_stride, shape_.value_depth, {sums, rows.count});
  }
}

}  // namespace inlay::detail::cpu
#endif

#include "kernels/cpu/attention/grouped_attention.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace inlay::detail::cpu {
namespace {

constexpr float hidden = -std::numeric_limits<float>::infinity();
constexpr size_t most_panel_rows = BlockProducts::panel_vectors * cache_line_floats;
// Enough that starting a tile costs little, while a panel's scores stay well inside the second-level cache.
constexpr size_t panel_keys = 256;
constexpr size_t most_token_keys = 128;
constexpr size_t token_block_floats = 4096;
// With this many tasks a thread, an uneven share costs little.
constexpr size_t tasks_per_thread = 4;

size_t whole_lines(size_t floats) { return round_up(floats, cache_line_floats); }

// A sink is a first score. The lowest float, unlike minus infinity, can be subtracted from any score.
void start_sums(const RunningSums& sums, size_t query, const float* sink) {
  const bool sinks = sink != nullptr && *sink != hidden;
  sums.highest[query] = sinks ? *sink : std::numeric_limits<float>::lowest();
  sums.weights[query] = sinks ? 1 : 0;
}

}  // namespace

GroupedAttentionPlan::GroupedAttentionPlan(Isa isa, const GroupedShape& shape, ThreadPool& pool)
    : shape_(shape),
      pool_(pool),
      products_(block_products(isa)),
      softmax_(softmax_kernels(isa)),
      read_cache_(cache_reader(isa, shape.cache)),
      group_heads_(shape.heads / shape.key_heads),
      padded_key_depth_(round_up(shape.key_depth, products_.lanes)),
      padded_value_depth_(round_up(shape.value_depth, products_.lanes)),
      token_reads_cache_(padded_key_depth_ == shape.key_depth && padded_value_depth_ == shape.value_depth &&
                         (shape.cache == CacheType::f32 ||
                          (shape.cache == CacheType::f16 && products_.of_halves.dots != nullptr))),
      token_products_(token_reads_cache_ && shape.cache == CacheType::f16 ? products_.of_halves
                                                                          : products_.of_floats),
      sums_floats_(whole_lines(group_heads_ * (padded_value_depth_ + 2))) {
  const size_t lanes = products_.lanes;
  const size_t depth = std::max(padded_key_depth_, padded_value_depth_);
  const size_t rows = shape.queries * group_heads_;
  const size_t groups = shape.batch * shape.key_heads;
  const bool panels = shape.queries > 1 && rows > lanes / 2;
  if (panels) panel_rows_ = BlockProducts::panel_vectors * lanes;
  threads_ = pool.threads_for(cycles(shape.keys));
  while (panel_rows_ > lanes && groups * ceil_div(rows, panel_rows_) < threads_) panel_rows_ -= lanes;
  if (!panels && threads_ > 1)
    most_parts_ = std::min(groups * shape.queries, tasks_per_thread * threads_) * threads_;

  token_keys_ = std::min(whole_lines(ceil_div(token_block_floats, depth)), most_token_keys);
  const size_t for_token =
      sums_floats_ + group_heads_ * (token_keys_ + padded_key_depth_) + token_keys_ * depth;
  const size_t for_panel =
      panel_rows_ * (2 + shape.key_depth + panel_keys + round_up(shape.value_depth, BlockProducts::padding)) +
      (shape.cache == CacheType::f32 ? 0 : panel_keys * depth);
  worker_floats_ = whole_lines(panels ? std::max(for_token, for_panel) : for_token);
}

// For queries that see this many keys each.
size_t GroupedAttentionPlan::cycles(size_t keys) const {
  constexpr size_t bytes_per_cycle = 4;
  if (shape_.window != 0) keys = std::min(keys, shape_.window + (shape_.causal ? 0 : shape_.queries));
  const size_t elements = shape_.batch * shape_.key_heads * keys * (shape_.key_depth + shape_.value_depth);
  return elements * shape_.queries * group_heads_ / (2 * products_.lanes) +
         elements * bytes_of(shape_.cache) / bytes_per_cycle;
}

void GroupedAttentionPlan::run(const GroupedBuffers& buffers) const {
  const std::int64_t latest = *std::max_element(buffers.starts, buffers.starts + shape_.batch);
  const size_t keys = to_size(latest + to_signed(shape_.queries));
  const size_t threads = std::min(threads_, pool_.threads_for(cycles(keys)));
  if (!uses_panels()) return run_tokens(buffers, keys, threads);

  const size_t rows = shape_.queries * group_heads_;
  const size_t panels = ceil_div(rows, panel_rows_);
  pool_.for_each(shape_.batch * shape_.key_heads * panels, threads, [&](size_t index, size_t worker) {
    // Later queries see more keys, so the short tasks come last.
    const size_t first = (panels - 1 - index % panels) * panel_rows_;
    run_panel(group_at(buffers, index / panels), first, std::min(panel_rows_, rows - first),
              buffers.scratch + worker * worker_floats_);
  });
}

GroupedAttentionPlan::Group GroupedAttentionPlan::group_at(const GroupedBuffers& buffers,
                                                           size_t index) const {
  const size_t batch = index / shape_.key_heads;
  const size_t key_head = index % shape_.key_heads;
  const size_t head = key_head * group_heads_;
  const auto offset = [&](const HeadStrides& strides, size_t at) {
    return to_signed(batch) * strides.batch + to_signed(at) * strides.head;
  };
  const ptrdiff_t bytes = to_signed(bytes_of(shape_.cache));
  return {buffers.q + offset(shape_.q, head),
          static_cast<const std::byte*>(buffers.k) + offset(shape_.k, key_head) * bytes,
          static_cast<const std::byte*>(buffers.v) + offset(shape_.v, key_head) * bytes,
          buffers.mask == nullptr ? nullptr : buffers.mask + offset(shape_.mask, head),
          buffers.sinks == nullptr ? nullptr : buffers.sinks + head,
          buffers.out + (batch * shape_.queries * shape_.heads + head) * shape_.value_depth,
          buffers.starts[batch],
          buffers.replaced == nullptr ? nullptr : buffers.replaced + offset(shape_.mask, head)};
}

// Both ends rise with the query.
GroupedAttentionPlan::KeyRange GroupedAttentionPlan::visible(std::int64_t start, size_t query) const {
  const std::int64_t next = start + to_signed(query) + 1;
  const std::int64_t end = shape_.causal ? next : start + to_signed(shape_.queries);
  return {shape_.window == 0 ? 0 : to_size(std::max<std::int64_t>(next - to_signed(shape_.window), 0)),
          std::min(to_size(std::max<std::int64_t>(end, 0)), shape_.unmasked_keys)};
}

const std::byte* GroupedAttentionPlan::row_at(const std::byte* rows, const HeadStrides& strides,
                                              size_t key) const {
  return rows + to_signed(key * bytes_of(shape_.cache)) * strides.row;
}

Upcoming GroupedAttentionPlan::upcoming(const std::byte* rows, const HeadStrides& strides, size_t depth,
                                        KeyRange keys) const {
  if (keys.count() == 0 || strides.row != to_signed(depth)) return {rows, 0};
  return {row_at(rows, strides, keys.first), keys.count() * depth * bytes_of(shape_.cache)};
}

// Unless it is read in place, a block is copied as floats, and its rows are padded to whole vectors.
GroupedAttentionPlan::Block GroupedAttentionPlan::block_of(const std::byte* rows, const HeadStrides& strides,
                                                           size_t depth, KeyRange keys, bool in_place,
                                                           float* staging) const {
  const std::byte* first = row_at(rows, strides, keys.first);
  if (in_place) return {first, strides.row};
  const size_t padded = (depth + products_.lanes - 1) & ~(products_.lanes - 1);
  read_cache_({first, strides.row, staging, to_signed(padded), keys.count(), depth});
  return {staging, to_signed(padded)};
}

// Zeroes the scores of one query that are to be just their entries of `mask`.
void GroupedAttentionPlan::clear_replaced(const Group& group, const float* mask, size_t keys, float* scores,
                                          size_t stride) const {
  const std::uint8_t* flags = group.replaced + (mask - group.mask);
  const size_t step = to_size(shape_.mask.column);
  for (size_t key = 0; key < keys;) {
    // Most flags come in long runs.
    std::uint64_t eight = 1;
    if (step == 1 && key + sizeof eight <= keys) std::memcpy(&eight, flags + key, sizeof eight);
    const size_t end = std::min(key + sizeof eight, keys);
    for (; eight != 0 && key < end; ++key) {
      if (flags[key * step] != 0) scores[key * stride] = 0;
    }
    key = end;
  }
}

// A group's rows are the heads of its first query, then those of its second, and so on.
void GroupedAttentionPlan::run_panel(const Group& group, size_t first_row, size_t rows,
                                     float* scratch) const {
  const size_t width = round_up(rows, products_.lanes);
  const size_t value_rows = round_up(shape_.value_depth, BlockProducts::padding);
  float* const queries = scratch + 2 * width;
  const RunningSums sums{scratch, scratch + width, queries + shape_.key_depth * width, shape_.value_depth};
  float* const scores = sums.values + value_rows * width;
  float* const staging = scores + panel_keys * width;
  const bool is_float = shape_.cache == CacheType::f32;
  std::fill(scratch, scores, 0.0F);

  const float* q_rows[most_panel_rows];
  const float* mask_rows[most_panel_rows];
  float* out_rows[most_panel_rows];
  const size_t first_query = first_row / group_heads_;
  const size_t last_query = (first_row + rows - 1) / group_heads_;
  const KeyRange early = visible(group.start, first_query);
  const KeyRange late = visible(group.start, last_query);
  for (size_t row = 0, query = first_query, head = first_row % group_heads_; row < rows; ++row) {
    q_rows[row] = group.q + to_signed(query) * shape_.q.row + to_signed(head) * shape_.q.head;
    if (group.mask != nullptr) {
      mask_rows[row] = group.mask + to_signed(query) * shape_.mask.row + to_signed(head) * shape_.mask.head +
                       to_signed(std::min(early.first, late.end)) * shape_.mask.column;
    }
    out_rows[row] = group.out + (query * shape_.heads + head) * shape_.value_depth;
    start_sums(sums, row, group.sinks == nullptr ? nullptr : group.sinks + head);
    if (++head == group_heads_) {
      head = 0;
      ++query;
    }
  }
  softmax_.add_to_panel({q_rows, rows, shape_.key_depth, queries, width}, shape_.scale);

  const auto block_from = [&](size_t key) { return KeyRange{key, std::min(key + panel_keys, late.end)}; };
  for (KeyRange keys = block_from(early.first); keys.count() != 0; keys = block_from(keys.end)) {
    const size_t count = keys.count();
    const Block k = block_of(group.k, shape_.k, shape_.key_depth, keys, is_float, staging);
    products_.tall({static_cast<const float*>(k.data), k.stride, 1, queries, to_signed(width), scores, width,
                    count, shape_.key_depth, width, false,
                    upcoming(group.v, shape_.v, shape_.value_depth, keys)});
    if (shape_.softcap > 0) softmax_.cap(scores, count * width, shape_.softcap);
    for (size_t row = 0; group.replaced != nullptr && row < rows; ++row)
      clear_replaced(group, mask_rows[row], count, scores + row, width);
    if (group.mask != nullptr && shape_.mask.column != 0) {
      softmax_.add_to_panel({mask_rows, rows, count, scores, width}, 1);
      for (size_t row = 0; row < rows; ++row) mask_rows[row] += count;
    } else if (group.mask != nullptr) {
      for (size_t key = 0; key < count; ++key)
        softmax_.add_to_panel({mask_rows, rows, 1, scores + key * width, width}, 1);
    }
    if (keys.first < late.first || keys.end > early.end) hide_in_panel(group, first_row, rows, keys, scores);
    softmax_.weigh_panel(scores, count, width, sums);
    const Block v = block_of(group.v, shape_.v, shape_.value_depth, keys, is_float, staging);
    products_.tall({static_cast<const float*>(v.data), 1, v.stride, scores, to_signed(width), sums.values,
                    width, shape_.value_depth, count, width, true,
                    upcoming(group.k, shape_.k, shape_.key_depth, block_from(keys.end))});
  }
  softmax_.finish_panel(width, sums, shape_.zero_masked_rows);
  softmax_.copy_from_panel({out_rows, rows, shape_.value_depth, sums.values, width});

  // A value that is hidden from a query but not from its neighbours has a weight of zero, which does not
  // cancel a NaN. So a result that is not finite is made again from just the keys that it sees.
  bool again[most_panel_rows];
  for (size_t row = 0; row < rows; ++row) again[row] = std::isnan(sums.weights[row]);
  for (size_t row = 0; row < rows; ++row) {
    if (again[row])
      run_token({group, (first_row + row) / group_heads_, (first_row + row) % group_heads_, 1}, scratch);
  }
}

void GroupedAttentionPlan::hide_in_panel(const Group& group, size_t first_row, size_t rows, KeyRange keys,
                                         float* scores) const {
  const size_t width = round_up(rows, products_.lanes);
  for (size_t row = 0, query = first_row / group_heads_; row < rows; ++query) {
    const KeyRange seen = visible(group.start, query);
    for (const size_t end = std::min(rows, (query + 1) * group_heads_ - first_row); row < end; ++row) {
      for (size_t key = keys.first; key < std::min(seen.first, keys.end); ++key)
        scores[(key - keys.first) * width + row] = hidden;
      for (size_t key = std::max(seen.end, keys.first); key < keys.end; ++key)
        scores[(key - keys.first) * width + row] = hidden;
    }
  }
}

void GroupedAttentionPlan::run_tokens(const GroupedBuffers& buffers, size_t keys, size_t threads) const {
  const size_t tokens = shape_.batch * shape_.key_heads * shape_.queries;
  const size_t parts = tokens >= tasks_per_thread * threads
                           ? 1
                           : std::min(threads / std::gcd(threads, tokens), keys / token_keys_);
  if (parts <= 1) {
    return pool_.for_each(tokens, threads, [&](size_t index, size_t worker) {
      const Group group = group_at(buffers, index / shape_.queries);
      run_token({group, index % shape_.queries, 0, group_heads_}, buffers.scratch + worker * worker_floats_);
    });
  }
  const auto sums_of = [&](size_t index) {
    return token_sums(buffers.scratch + threads_ * worker_floats_ + index * sums_floats_);
  };
  pool_.for_each(tokens * parts, threads, [&](size_t index, size_t worker) {
    const Group group = group_at(buffers, index / parts / shape_.queries);
    sum_token({group, index / parts % shape_.queries, 0, group_heads_}, index % parts, parts, sums_of(index),
              buffers.scratch + worker * worker_floats_);
  });
  for (size_t index = 0; index < tokens; ++index) {
    const Group group = group_at(buffers, index / shape_.queries);
    for (size_t part = 1; part < parts; ++part) merge(sums_of(index * parts + part), sums_of(index * parts));
    finish_token({group, index % shape_.queries, 0, group_heads_}, sums_of(index * parts));
  }
}

RunningSums GroupedAttentionPlan::token_sums(float* memory) const {
  float* const highest = memory + group_heads_ * padded_value_depth_;
  return {highest, highest + group_heads_, memory, padded_value_depth_};
}

void GroupedAttentionPlan::run_token(const Token& token, float* scratch) const {
  const RunningSums sums = token_sums(scratch);
  sum_token(token, 0, 1, sums, scratch + sums_floats_);
  finish_token(token, sums);
}

void GroupedAttentionPlan::sum_token(const Token& token, size_t part, size_t parts, const RunningSums& sums,
                                     float* scratch) const {
  const auto& [group, query, first_head, heads] = token;
  float* const scores = scratch;
  float* const queries = scores + heads * token_keys_;
  float* const staging = queries + heads * padded_key_depth_;
  const KeyRange seen = visible(group.start, query);
  const size_t end = seen.first + part_start(seen.count(), parts, part + 1);
  const auto block_from = [&](size_t key) { return KeyRange{key, std::min(key + token_keys_, end)}; };

  std::fill_n(sums.values, heads * padded_value_depth_, 0.0F);
  for (size_t i = 0; i < heads; ++i) {
    const size_t head = first_head + i;
    float* const to = queries + i * padded_key_depth_;
    softmax_.scale(group.q + to_signed(query) * shape_.q.row + to_signed(head) * shape_.q.head, shape_.scale,
                   to, shape_.key_depth, false);
    std::fill(to + shape_.key_depth, to + padded_key_depth_, 0.0F);
    start_sums(sums, i, group.sinks == nullptr || part != 0 ? nullptr : group.sinks + head);
  }
  for (KeyRange keys = block_from(seen.first + part_start(seen.count(), parts, part)); keys.count() != 0;
       keys = block_from(keys.end)) {
    const size_t count = keys.count();
    const Block k = block_of(group.k, shape_.k, shape_.key_depth, keys, token_reads_cache_, staging);
    token_products_.dots({queries, to_signed(padded_key_depth_), 1, k.data, k.stride, scores, token_keys_,
                          heads, padded_key_depth_, count, false,
                          upcoming(group.v, shape_.v, shape_.value_depth, keys)});
    for (size_t i = 0; (shape_.softcap > 0 || group.mask != nullptr) && i < heads; ++i) {
      float* const row = scores + i * token_keys_;
      if (shape_.softcap > 0) softmax_.cap(row, count, shape_.softcap);
      if (group.mask == nullptr) continue;
      const float* mask =
          group.mask + to_signed(query) * shape_.mask.row + to_signed(first_head + i) * shape_.mask.head;
      if (group.replaced != nullptr)
        clear_replaced(group, mask + to_signed(keys.first) * shape_.mask.column, count, row, 1);
      if (shape_.mask.column != 0) softmax_.scale(mask + keys.first, 1, row, count, true);
      for (size_t key = 0; shape_.mask.column == 0 && key < count; ++key) row[key] += *mask;
    }
    softmax_.weigh_rows(scores, count, token_keys_, heads, sums);
    const Block v = block_of(group.v, shape_.v, shape_.value_depth, keys, token_reads_cache_, staging);
    token_products_.wide({scores, to_signed(token_keys_), 1, v.data, v.stride, sums.values,
                          padded_value_depth_, heads, count, padded_value_depth_, true,
                          upcoming(group.k, shape_.k, shape_.key_depth, block_from(keys.end))});
  }
}

void GroupedAttentionPlan::merge(const RunningSums& part, const RunningSums& sums) const {
  for (size_t head = 0; head < group_heads_; ++head) {
    const float highest = std::max(sums.highest[head], part.highest[head]);
    const float kept = std::exp(sums.highest[head] - highest);
    const float added = std::exp(part.highest[head] - highest);
    sums.highest[head] = highest;
    sums.weights[head] = kept * sums.weights[head] + added * part.weights[head];
    float* const values = sums.values + head * sums.value_depth;
    softmax_.scale(values, kept, values, sums.value_depth, false);
    softmax_.scale(part.values + head * sums.value_depth, added, values, sums.value_depth, true);
  }
}

void GroupedAttentionPlan::finish_token(const Token& token, const RunningSums& sums) const {
  const auto& [group, query, first_head, heads] = token;
  const bool sees_nothing = visible(group.start, query).count() == 0;
  for (size_t i = 0; i < heads; ++i) {
    float* const out = group.out + (query * shape_.heads + first_head + i) * shape_.value_depth;
    const float weight = sums.weights[i];
    if (sees_nothing || (shape_.zero_nan_rows && std::isnan(weight))) {
      std::fill_n(out, shape_.value_depth, 0.0F);
    } else {
      softmax_.scale(sums.values + i * sums.value_depth,
                     weight == 0 && shape_.zero_masked_rows ? 0 : 1 / weight, out, shape_.value_depth, false);
    }
  }
}

}  // namespace inlay::detail::cpu

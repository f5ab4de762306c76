#pragma once

#include <cstdint>

#include "kernels/cpu/attention/attention.hpp"
#include "kernels/cpu/attention/block_products.hpp"
#include "kernels/cpu/attention/cache_rows.hpp"
#include "kernels/cpu/attention/running_softmax.hpp"

namespace inlay::detail::cpu {

// op::GroupQueryAttention. `keys` is the cache's capacity, and the columns of q, k and v are adjacent.
struct GroupedShape : AttentionShape {
  size_t key_heads = 0;
  CacheType cache = CacheType::f32;
  size_t unmasked_keys = 0;  // those from here on are hidden
  size_t window = 0;
  bool causal = false;
  float softcap = 0;
};

struct GroupedBuffers {
  const float* q;
  const void* k;
  const void* v;
  const std::int64_t* starts;  // for each sequence, already checked
  const float* mask;           // or null
  const float* sinks;          // or null
  float* out;
  float* scratch;
  const std::uint8_t* replaced = nullptr;  // or flags with the mask's strides
};

// Takes the live keys a block at a time, with a running softmax, so that memory does not grow with the cache.
// Queries that share a key head share each pass over it.
//
// Many queries are transposed into panels, with one in each lane, and so keys and values need no packing. The
// few heads of a single token instead have their elements in the lanes, and threads may split its keys.
class GroupedAttentionPlan {
 public:
  GroupedAttentionPlan(Isa isa, const GroupedShape& shape, ThreadPool& pool);

  bool uses_panels() const { return panel_rows_ != 0; }
  size_t scratch_floats() const { return threads_ * worker_floats_ + most_parts_ * sums_floats_; }
  void run(const GroupedBuffers& buffers) const;

 private:
  struct KeyRange {
    size_t first;
    size_t end;

    size_t count() const { return end > first ? end - first : 0; }
  };
  // One key head of one sequence, and the first of its query heads.
  struct Group {
    const float* q;
    const std::byte* k;
    const std::byte* v;
    const float* mask;
    const float* sinks;
    float* out;
    std::int64_t start;
    const std::uint8_t* replaced;
  };
  // Some of a group's heads, for one query.
  struct Token {
    const Group& group;
    size_t query;
    size_t first_head;
    size_t heads;
  };
  struct Block {
    const void* data;
    ptrdiff_t stride;
  };

  Group group_at(const GroupedBuffers& buffers, size_t index) const;
  KeyRange visible(std::int64_t start, size_t query) const;
  size_t cycles(size_t keys) const;
  const std::byte* row_at(const std::byte* rows, const HeadStrides& strides, size_t key) const;
  Upcoming upcoming(const std::byte* rows, const HeadStrides& strides, size_t depth, KeyRange keys) const;
  Block block_of(const std::byte* rows, const HeadStrides& strides, size_t depth, KeyRange keys,
                 bool in_place, float* staging) const;

  void clear_replaced(const Group& group, const float* mask, size_t keys, float* scores, size_t stride) const;
  void run_panel(const Group& group, size_t first_row, size_t rows, float* scratch) const;
  void hide_in_panel(const Group& group, size_t first_row, size_t rows, KeyRange keys, float* scores) const;

  void run_tokens(const GroupedBuffers& buffers, size_t keys, size_t threads) const;
  RunningSums token_sums(float* memory) const;
  void run_token(const Token& token, float* scratch) const;
  void sum_token(const Token& token, size_t part, size_t parts, const RunningSums& sums,
                 float* scratch) const;
  void merge(const RunningSums& part, const RunningSums& sums) const;
  void finish_token(const Token& token, const RunningSums& sums) const;

  GroupedShape shape_;
  ThreadPool& pool_;
  const BlockProducts& products_;
  const SoftmaxKernels& softmax_;
  RowMover read_cache_;
  size_t group_heads_;
  size_t padded_key_depth_;
  size_t padded_value_depth_;
  bool token_reads_cache_;  // where it lies, and not through a copy in floats
  TokenProducts token_products_;
  size_t token_keys_;  // in a block
  size_t panel_rows_ = 0;
  size_t threads_;  // for a full cache
  size_t most_parts_ = 0;
  size_t sums_floats_;  // of one token
  size_t worker_floats_;
};

}  // namespace inlay::detail::cpu

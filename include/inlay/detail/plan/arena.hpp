#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <vector>

namespace inlay::detail {

/// Bytes that must be left alone from step `first` to step `last`, both included.
struct Block {
  std::size_t bytes = 0;
  int first = 0;
  int last = 0;
  std::size_t offset = 0;
};

/// Largest first, each in the tightest gap among the blocks alive with it. Near the optimum, but quadratic.
inline void place_largest_first(std::span<Block> blocks) {
  std::vector<Block*> order;
  for (Block& block : blocks) order.push_back(&block);
  std::stable_sort(order.begin(), order.end(),
                   [](const Block* a, const Block* b) { return a->bytes > b->bytes; });
  std::vector<const Block*> by_offset;
  for (Block* block : order) {
    std::size_t end = 0;
    std::size_t best_gap = 0;
    for (const Block* other : by_offset) {
      if (other->last < block->first || block->last < other->first) continue;
      const std::size_t gap = other->offset > end ? other->offset - end : 0;
      if (gap >= block->bytes && gap != 0 && (best_gap == 0 || gap < best_gap)) {
        best_gap = gap;
        block->offset = end;
      }
      end = std::max(end, other->offset + other->bytes);
    }
    if (best_gap == 0) block->offset = end;
    const auto after = std::partition_point(by_offset.begin(), by_offset.end(), [&](const Block* other) {
      return other->offset <= block->offset;
    });
    by_offset.insert(after, block);
  }
}

/// The starts and ends of the blocks' lives, in order of time. An end is the block's position complemented.
inline std::vector<std::pair<std::int64_t, std::int64_t>> life_events(std::span<const Block> blocks) {
  std::vector<std::pair<std::int64_t, std::int64_t>> events;
  for (std::int64_t i = 0; i < std::ssize(blocks); ++i) {
    events.emplace_back(std::int64_t{2} * blocks[i].first, i);
    events.emplace_back(std::int64_t{2} * blocks[i].last + 1, ~i);
  }
  std::sort(events.begin(), events.end());
  return events;
}

/// In order of time, each in the tightest free gap.
inline void place_in_order(std::span<Block> blocks) {
  constexpr std::size_t endless = ~std::size_t{0} / 2;
  std::map<std::size_t, std::size_t> gap_at{{0, endless}};
  std::set<std::pair<std::size_t, std::size_t>> gaps_by_size{{endless, 0}};
  const auto add = [&](std::size_t offset, std::size_t bytes) {
    gap_at.emplace(offset, bytes);
    gaps_by_size.emplace(bytes, offset);
  };
  const auto take = [&](std::size_t offset) {
    const std::size_t bytes = gap_at.extract(offset).mapped();
    gaps_by_size.erase({bytes, offset});
    return bytes;
  };
  for (const auto& [time, event] : life_events(blocks)) {
    Block& block = blocks[event < 0 ? ~event : event];
    if (block.bytes == 0) continue;
    if (event >= 0) {
      block.offset = gaps_by_size.lower_bound({block.bytes, 0})->second;
      const std::size_t left = take(block.offset) - block.bytes;
      if (left != 0) add(block.offset + block.bytes, left);
      continue;
    }
    std::size_t offset = block.offset;
    std::size_t end = offset + block.bytes;
    if (gap_at.contains(end)) end += take(end);
    auto before = gap_at.lower_bound(offset);
    if (before != gap_at.begin() && (--before, before->first + before->second == offset))
      offset -= take(before->first);
    add(offset, end - offset);
  }
}

/// Sets the offsets so that blocks alive together never overlap, and returns the size of the arena.
/// The blocks' sizes must add up to less than 2^62.
inline std::size_t place_blocks(std::span<Block> blocks) {
  constexpr std::size_t most_for_quadratic = 1500;
  blocks.size() <= most_for_quadratic ? place_largest_first(blocks) : place_in_order(blocks);
  std::size_t end = 0;
  for (const Block& block : blocks) end = std::max(end, block.offset + block.bytes);
  return end;
}

inline std::size_t peak_live_bytes(std::span<const Block> blocks) {
  std::size_t live = 0;
  std::size_t peak = 0;
  for (const auto& [time, event] : life_events(blocks)) {
    live = event < 0 ? live - blocks[~event].bytes : live + blocks[event].bytes;
    peak = std::max(peak, live);
  }
  return peak;
}

}  // namespace inlay::detail

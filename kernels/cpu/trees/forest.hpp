#pragma once

#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/cpu/common/sizes.hpp"

// Decision trees, walked eight at a time without branches: a comparison cannot be predicted, and the loads of
// separate walks overlap.

namespace inlay::detail::cpu {

inline constexpr size_t walks = 8;
inline constexpr size_t most_block_rows = 512;

// Numbers become unsigned keys in the same order, with NaN first, so that one comparison tests both bounds.
template <class Real>
using TreeKey = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;

// A walk goes on to record `next` if its key is within `span` above `low`, and otherwise to the one after.
// A leaf spans every key and is its own `next`, so that a walk can wait there; `low` is then its number.
template <class Real>
struct TreeRecord {
  TreeKey<Real> low;
  TreeKey<Real> span;
  std::uint32_t key;
  std::uint32_t next;
};

template <class Real>
struct Forest {
  // Takes op::TreeEnsemble's tables, which must be valid.
  void arrange(std::span<const std::int32_t> roots, std::span<const std::int32_t> nodes, const Real* bounds);

  // Room for the keys of `walks` rows.
  size_t group_keys() const { return columns.size() * walks; }
  // Writes a row's keys `walks` apart, between which go those of the other rows of its group.
  void write_keys(const Real* row, TreeKey<Real>* keys) const;
  // Takes up to `most_block_rows` rows through one tree before the next. `keys` holds whole groups.
  void score_rows(const TreeKey<Real>* keys, size_t rows, Real* y) const;
  // For one row: the leaves of some groups of `walks` trees, and then the scores from all of them.
  void find_leaves(const TreeKey<Real>* keys, size_t first_group, size_t end_group,
                   std::uint32_t* leaves) const;
  void score_leaves(const std::uint32_t* leaves, Real* y) const;

  // The roots come first, with leaves after them to fill a group.
  std::vector<TreeRecord<Real>> records;
  // Of x: those that some node reads.
  std::vector<std::uint32_t> columns;
  // The most nodes on a path through each tree.
  std::vector<std::uint32_t> depths;
  // Each leaf's first target; empty if they are all 0.
  std::vector<std::uint32_t> first_targets;
  const Real* weights = nullptr;
  size_t trees = 0;
  size_t width = 0;
  size_t targets = 0;
  bool largest = false;
};

extern template struct Forest<float>;
extern template struct Forest<double>;

}  // namespace inlay::detail::cpu

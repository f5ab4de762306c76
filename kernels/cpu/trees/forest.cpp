#include "kernels/cpu/trees/forest.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace inlay::detail::cpu {
namespace {

template <class Real>
TreeKey<Real> key_of(Real number) {
  using Key = TreeKey<Real>;
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  const auto bits = std::bit_cast<Key>(number);
  const Key magnitude = bits & ~sign;
  const Key negative = 0 - (bits >> (8 * sizeof(Key) - 1));
  const Key key = sign + ((magnitude ^ negative) - negative);
  return magnitude > std::bit_cast<Key>(std::numeric_limits<Real>::infinity()) ? 0 : key;
}

// Takes `walks` rows through the tree at `root`, or one row through as many trees from there.
template <bool ByRows, class Real>
void walk(const TreeRecord<Real>* records, const TreeKey<Real>* keys, size_t root, size_t depth,
          std::uint32_t* leaves) {
  std::array<size_t, walks> at{};
#pragma GCC unroll 8
  for (size_t lane = 0; lane < walks; ++lane) at[lane] = ByRows ? root : root + lane;
  // Walks only move on to later records, so the sum stands still once they have all ended.
  for (size_t sum = 0; depth != 0; --depth) {
    const size_t before = sum;
    sum = 0;
#pragma GCC unroll 8
    for (size_t lane = 0; lane < walks; ++lane) {
      const TreeRecord<Real>& record = records[at[lane]];
      const TreeKey<Real> above = keys[size_t{record.key} + (ByRows ? lane : 0)] - record.low;
      at[lane] = record.next + static_cast<std::uint32_t>(above > record.span);
      sum += at[lane];
    }
    if (sum == before) break;
  }
#pragma GCC unroll 8
  for (size_t lane = 0; lane < walks; ++lane)
    leaves[lane] = static_cast<std::uint32_t>(records[at[lane]].low);
}

// Adds the votes of `count` leaves, each `step` further on in y.
template <class Real>
[[gnu::noinline]] void vote(const Forest<Real>& forest, const std::uint32_t* leaves, size_t count, Real* y,
                            size_t step) {
  const Real* const weights = forest.weights;
  const std::uint32_t* const firsts = forest.first_targets.empty() ? nullptr : forest.first_targets.data();
  const size_t width = forest.width;
  if (width == 1 && !forest.largest) {
    if (firsts != nullptr) {
      for (size_t i = 0; i < count; ++i) y[i * step + firsts[leaves[i]]] += weights[leaves[i]];
    } else if (step != 0) {
      for (size_t i = 0; i < count; ++i) y[i * step] += weights[leaves[i]];
    } else {
      Real total = *y;
      for (size_t i = 0; i < count; ++i) total += weights[leaves[i]];
      *y = total;
    }
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    const Real* const votes = weights + leaves[i] * width;
    Real* const totals = y + i * step + (firsts != nullptr ? firsts[leaves[i]] : 0);
    size_t done = 0;
    if (forest.largest) {
      for (; done < width; ++done) totals[done] = std::fmax(totals[done], votes[done]);
    }
    // Copies tell the compiler that it may add a vector at a time.
    constexpr size_t vector = 16 / sizeof(Real);
    for (; done + vector <= width; done += vector) {
      std::array<Real, vector> sums{};
      for (size_t lane = 0; lane < vector; ++lane) sums[lane] = totals[done + lane] + votes[done + lane];
      std::memcpy(totals + done, sums.data(), sizeof sums);
    }
    for (; done < width; ++done) totals[done] += votes[done];
  }
}

template <class Real>
void begin_votes(const Forest<Real>& forest, Real* y, size_t rows) {
  std::fill_n(y, rows * forest.targets, forest.largest ? std::numeric_limits<Real>::quiet_NaN() : 0);
}

template <class Real>
void end_votes(const Forest<Real>& forest, Real* y, size_t rows) {
  if (forest.largest)
    std::replace_if(
        y, y + rows * forest.targets, [](Real v) { return std::isnan(v); }, 0);
}

}  // namespace

template <class Real>
[[gnu::cold]] void Forest<Real>::arrange(std::span<const std::int32_t> roots,
                                         std::span<const std::int32_t> nodes, const Real* bounds) {
  const size_t count = nodes.size() / 3;
  trees = roots.size();
  depths = std::vector<std::uint32_t>(round_up(trees, walks));
  records = std::vector<TreeRecord<Real>>(depths.size() + 2 * count);

  // Each node's key, by a table of columns that is at most half full.
  std::vector<std::uint32_t> keys(count);
  std::vector<std::uint32_t> places(std::bit_ceil(2 * count));
  for (size_t node = 0; node < count; ++node) {
    const auto column = static_cast<std::uint32_t>(nodes[3 * node]);
    size_t slot = (column * std::uint64_t{0x9e3779b97f4a7c15} >> 32) & (places.size() - 1);
    while (places[slot] != 0 && columns[places[slot] - 1] != column) slot = (slot + 1) & (places.size() - 1);
    if (places[slot] == 0) {
      columns.push_back(column);
      places[slot] = static_cast<std::uint32_t>(columns.size());
    }
    keys[node] = (places[slot] - 1) * walks;
  }

  // Later nodes are nearer the roots, so their pairs of children come first.
  const auto children_of = [&](size_t node) { return records.size() - 2 * (node + 1); };
  const auto put = [&](size_t record, std::int32_t link) {
    if (link < 0) {
      records[record] = {static_cast<TreeKey<Real>>(~link), ~TreeKey<Real>{0}, 0,
                         static_cast<std::uint32_t>(record)};
      return;
    }
    const size_t node = to_size(link);
    const TreeKey<Real> low = key_of(bounds[2 * node]);
    records[record] = {low, key_of(bounds[2 * node + 1]) - low, keys[node],
                       static_cast<std::uint32_t>(children_of(node))};
  };
  std::vector<std::uint32_t> heights(count);
  const auto height = [&](std::int32_t link) { return link < 0 ? 0 : heights[to_size(link)]; };
  for (size_t node = 0; node < count; ++node) {
    const bool is_empty = key_of(bounds[2 * node]) > key_of(bounds[2 * node + 1]);
    const std::int32_t inside = nodes[3 * node + (is_empty ? 2 : 1)];
    const std::int32_t outside = nodes[3 * node + 2];
    put(children_of(node), inside);
    put(children_of(node) + 1, outside);
    heights[node] = 1 + std::max(height(inside), height(outside));
  }
  for (size_t tree = 0; tree < depths.size(); ++tree) {
    const std::int32_t root = tree < trees ? roots[tree] : -1;
    put(tree, root);
    depths[tree] = height(root);
  }
}

template <class Real>
void Forest<Real>::write_keys(const Real* row, TreeKey<Real>* keys) const {
  for (size_t i = 0; i < columns.size(); ++i) keys[i * walks] = key_of(row[columns[i]]);
}

template <class Real>
void Forest<Real>::score_rows(const TreeKey<Real>* keys, size_t rows, Real* y) const {
  begin_votes(*this, y, rows);
  std::array<std::uint32_t, most_block_rows> leaves{};
  const size_t step = group_keys();
  for (size_t tree = 0; tree < trees; ++tree) {
    for (size_t group = 0; group * walks < rows; ++group)
      walk<true>(records.data(), keys + group * step, tree, depths[tree], leaves.data() + group * walks);
    vote(*this, leaves.data(), rows, y, targets);
  }
  end_votes(*this, y, rows);
}

template <class Real>
void Forest<Real>::find_leaves(const TreeKey<Real>* keys, size_t first_group, size_t end_group,
                               std::uint32_t* leaves) const {
  for (size_t tree = first_group * walks; tree < end_group * walks; tree += walks) {
    std::uint32_t depth = 0;
    for (size_t lane = 0; lane < walks; ++lane) depth = std::max(depth, depths[tree + lane]);
    walk<false>(records.data(), keys, tree, depth, leaves + tree);
  }
}

template <class Real>
void Forest<Real>::score_leaves(const std::uint32_t* leaves, Real* y) const {
  begin_votes(*this, y, 1);
  vote(*this, leaves, trees, y, 0);
  end_votes(*this, y, 1);
}

template struct Forest<float>;
template struct Forest<double>;

}  // namespace inlay::detail::cpu

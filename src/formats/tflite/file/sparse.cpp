#include "src/formats/tflite/file/sparse.hpp"

#include <algorithm>

#include <inlay/detail/tensor/layout.hpp>

namespace inlay::detail::tflite {
namespace {

namespace field = schema::sparse_level;

/// One loop of the nest that visits the stored values in order: over an axis, or within a block.
struct Level {
  std::int64_t extent = 1;
  std::int64_t stride = 0;
  bool compressed = false;
  /// Where compressed: parent p visits indices[segments[p]] up to indices[segments[p + 1]].
  std::vector<std::int32_t> segments;
  std::vector<std::int32_t> indices;
};

template <class T>
std::vector<std::int32_t> widened(const FlatTable& table) {
  const std::vector<T> stored = table[List<T>{0}];
  return {stored.begin(), stored.end()};
}

std::vector<std::int32_t> read_indices(field::IndexType type, const FlatTable& table) {
  switch (type) {
    case field::IndexType::int32: return widened<std::int32_t>(table);
    case field::IndexType::uint16: return widened<std::uint16_t>(table);
    case field::IndexType::uint8: return widened<std::uint8_t>(table);
    default: return {};
  }
}

void read_compression(const FlatTable& table, Level& level) {
  level.compressed = table[field::compressed];
  if (!level.compressed) {
    if (table[field::dense_size] == level.extent) return;
    malformed("a dense level of its sparse form does not match its shape");
  }
  level.segments = read_indices(table[field::segments_type], table[field::segments]);
  level.indices = read_indices(table[field::indices_type], table[field::indices]);
  const auto outside = [&](std::int32_t index) { return index < 0 || index >= level.extent; };
  if (level.segments.empty() || !std::is_sorted(level.segments.begin(), level.segments.end()) ||
      level.segments.front() < 0 || level.segments.back() > std::ssize(level.indices) ||
      std::any_of(level.indices.begin(), level.indices.end(), outside))
    malformed("its sparse indices are out of range");
}

std::vector<Level> read_levels(const FlatTable& sparsity, const Shape& shape) {
  const auto order = sparsity[schema::sparsity::traversal_order];
  const auto blocked_axes = sparsity[schema::sparsity::block_map];
  const auto tables = sparsity[schema::sparsity::levels];
  const int rank = shape.rank();
  if (std::ssize(blocked_axes) > rank || order.size() != rank + blocked_axes.size() ||
      tables.size() != order.size())
    malformed("its sparse form does not have a level for each axis and block");

  // The order numbers the axes first, then the blocks.
  std::vector<int> places(order.size(), -1);
  for (int place = 0; place < std::ssize(order); ++place) {
    if (order[place] < 0 || order[place] >= std::ssize(order) || places[order[place]] != -1)
      malformed("its sparse traversal order is not a permutation");
    places[order[place]] = place;
  }
  std::vector<Level> levels(order.size());
  const Shape strides = dense_strides(shape);
  for (int axis = 0; axis < rank; ++axis) levels[places[axis]] = {shape[axis], strides[axis]};
  for (int block = 0; block < std::ssize(blocked_axes); ++block) {
    const int axis = blocked_axes[block];
    const std::int64_t size = tables[places[rank + block]][field::dense_size];
    if (axis < 0 || axis >= rank || size <= 0 || levels[places[axis]].extent % size != 0)
      malformed("its sparse blocks do not divide its shape");
    Level& outer = levels[places[axis]];
    levels[places[rank + block]] = {size, outer.stride};
    outer.extent /= size;
    outer.stride *= size;
  }
  for (std::size_t place = 0; place < levels.size(); ++place) {
    read_compression(tables[place], levels[place]);
  }
  return levels;
}

struct Walk {
  Bytes values;
  std::byte* dense;
  std::size_t element_size;

  /// `node` counts the nodes of this depth in storage order. False if the file has too few of them.
  bool visit(std::span<const Level> levels, std::int64_t node, std::int64_t offset) const {
    if (levels.empty()) {
      if (static_cast<std::size_t>(node) >= values.size() / element_size) return false;
      std::memcpy(dense + offset * element_size, &values[node * element_size], element_size);
      return true;
    }
    const Level& level = levels.front();
    if (level.compressed && node + 1 >= std::ssize(level.segments)) return false;
    std::int64_t first = 0;
    if (level.compressed) {
      first = level.segments[node];
    } else if (__builtin_mul_overflow(node, level.extent, &first) || first > std::int64_t{1} << 56) {
      return false;
    }
    const std::int64_t last = level.compressed ? level.segments[node + 1] : first + level.extent;
    for (std::int64_t child = first; child < last; ++child) {
      const std::int64_t index = level.compressed ? level.indices[child] : child - first;
      if (!visit(levels.subspan(1), child, offset + index * level.stride)) return false;
    }
    return true;
  }
};

}  // namespace

void densify(const FlatTable& sparsity, Bytes values, const AnyMutableView& dense) {
  if (dense.shape.count() == 0) return;
  const std::vector<Level> levels = read_levels(sparsity, dense.shape);
  const Walk walk{values, static_cast<std::byte*>(dense.data), size_of(dense.type)};
  require(walk.visit(levels, 0, 0), "its sparse form has too few values or segments");
}

}  // namespace inlay::detail::tflite

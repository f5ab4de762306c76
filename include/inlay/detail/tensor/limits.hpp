#pragma once

#include <cstddef>
#include <cstdint>

#include <inlay/detail/tensor/shape.hpp>

// What Inlay refuses with `limit_exceeded`, all far above real use; docs/reliability.md explains each.
// `max_rank` comes with Shape, and the limit on memory is an option.

namespace inlay::detail {

/// In a file, and in the graph made from it, with subgraphs and functions counted at each use.
inline constexpr std::int64_t max_nodes = 1'000'000;
/// Subgraphs and function calls inside one another.
inline constexpr int max_nesting = 64;

inline constexpr std::size_t max_option_bytes = std::size_t{1} << 20;
inline constexpr int max_option_depth = 16;
inline constexpr int max_option_values = 10'000;

/// What an importer or a pass may spend on new constants, for a model that came with `bytes` of its own.
constexpr std::uint64_t constant_allowance(std::uint64_t bytes) {
  return (std::uint64_t{64} << 20) + 32 * bytes;
}

/// Whether no tensor can have this shape, whatever its unknown dimensions turn out to be.
inline bool is_too_large(DataType type, const Shape& shape) {
  Shape least = shape.has_rank() ? shape : Shape();
  for (std::int64_t& dim : least) dim = dim > 1 ? dim : 1;
  return !byte_size(type, least);
}

}  // namespace inlay::detail

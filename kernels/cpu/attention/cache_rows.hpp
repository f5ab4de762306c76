#pragma once

#include <cstdint>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

// Moving the rows of a decoder's cache from and to floats.

namespace inlay::detail::cpu {

enum class CacheType : std::uint8_t { f32, f16, bf16 };

constexpr size_t bytes_of(CacheType type) { return type == CacheType::f32 ? 4 : 2; }

// Strides are in elements.
struct RowMove {
  const void* from;
  ptrdiff_t from_stride;
  void* to;
  ptrdiff_t to_stride;
  size_t rows;
  size_t columns;
};

using RowMover = void (*)(const RowMove& move);

// Rounds floats to the cache's type.
RowMover cache_writer(Isa isa, CacheType type);
// For rows that already have the cache's 16-bit type.
void copy_narrow_rows(const RowMove& move);
// Gives floats, and pads each row with zeros to whole vectors.
RowMover cache_reader(Isa isa, CacheType type);

}  // namespace inlay::detail::cpu

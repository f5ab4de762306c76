#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace inlay::detail::opencl {

// A chain's grid is made of bays: work-groups of the chain kernel, each of which runs one work-group of a
// link, or several small ones side by side. A wave is a bay for every compute unit.

constexpr std::size_t warp_size = 32;
constexpr std::size_t bay_size = 256;
/// Just under half of a compute unit's local memory, so that a bay can get ready beside one at work.
constexpr std::size_t bay_local_bytes = 112 << 10;
/// A kernel with more local memory than this has a bay to itself.
constexpr std::size_t most_sharing_bytes = 48 << 10;

/// The chain kernel's arguments are this many buffers, and then a ChainTable. The first buffer is the
/// ChainCounts, and the second is null.
constexpr std::size_t chain_handles = 24;

/// One launch in a chain. Its arguments follow it, where a buffer is its byte offset among the handles.
struct alignas(16) Link {
  std::uint32_t first_bay = 0;  ///< And so the number of bays that it waits for.
  std::uint32_t kernel = 0;
  std::uint32_t groups = 0;
  std::uint32_t groups_per_bay = 1;
  std::uint32_t group_size = 0;
  std::uint32_t per_warp = 0;  ///< 256 over the warps of a group, rounded up.
  std::uint32_t deep = 0;
  std::uint32_t bays = 0;                 ///< Groups are dealt out to these in turn.
  std::array<std::uint32_t, 4> across{};  ///< The number of groups along the first axis, as a Divisor.
  std::array<std::uint32_t, 4> down{};
  std::uint32_t mark = 0;  ///< Differs between links whose bays claim their places. Zero for the others.
};

constexpr std::size_t most_chain_waves = 94;

/// A queue's chains share this, on the device. Each leaves `finished_bays` and `claims` at zero.
struct ChainCounts {
  std::uint32_t finished_bays;
  alignas(128) std::array<std::uint32_t, 256> marks;   ///< The last that each compute unit saw.
  std::array<std::uint32_t, most_chain_waves> claims;  ///< Of each wave.
};

struct alignas(16) ChainTable {
  std::uint32_t last_bay = 0;
  std::array<std::uint16_t, most_chain_waves>
      waves{};  ///< Where each one's link is, from the start of the table.
  alignas(16) std::array<std::byte, 12 << 10> links{};
};

/// Where an argument of `size` bytes goes, after others that take `used`. The host knows only sizes.
constexpr std::size_t argument_place(std::size_t used, std::size_t size) {
  const std::size_t alignment = std::min<std::size_t>(size & (~size + 1), 16);
  return (used + alignment - 1) / alignment * alignment;
}

}  // namespace inlay::detail::opencl

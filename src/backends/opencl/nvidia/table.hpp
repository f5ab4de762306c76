#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace inlay::detail::opencl {

// A chain's work is made of tasks: turns of a work-group of the chain kernel, each of which runs one
// work-group of an entry, or several small ones side by side. A wave is a task for every compute unit. A
// work-group's ticket is the number of its next task.

constexpr std::size_t warp_size = 32;
constexpr std::size_t task_size = 256;
/// The waves that fit the device at a time.
constexpr std::size_t resident_waves = 2;
/// Just under half of a compute unit's local memory, so that a task can get ready beside one at work. With
/// 112 KB, an H200 runs only one work-group on each unit.
constexpr std::size_t task_local_bytes = (110 << 10) + 256;
/// A kernel with more local memory than this has a task to itself.
constexpr std::size_t most_sharing_bytes = 48 << 10;

/// The chain kernel's arguments are this many buffers, and then a ChainTable. The first buffer is the
/// ChainCounts, and the second is null.
constexpr std::size_t chain_handles = 48;

constexpr std::size_t line_bytes = 128;

/// Weights of a later entry that this one's tasks send for while they wait. Each compute unit has a slice.
struct ChainPrefetch {
  std::uint32_t start = 0;   ///< In lines.
  std::uint16_t lines = 0;   ///< Of a slice.
  std::uint16_t handle = 0;  ///< Its byte offset among the handles.
};

/// One launch in a chain. Its arguments follow it, where a buffer is its byte offset among the handles.
struct alignas(16) ChainEntry {
  std::uint32_t first_task = 0;  ///< And so the number of tasks that it waits for.
  std::uint32_t kernel = 0;
  std::uint32_t groups = 0;
  std::uint32_t groups_per_task = 1;
  std::uint32_t group_size = 0;
  std::uint32_t per_warp = 0;  ///< 256 over the warps of a group, rounded up.
  std::uint32_t deep = 0;
  std::uint32_t tasks = 0;                ///< Groups are dealt out to these in turn.
  std::array<std::uint32_t, 4> across{};  ///< The number of groups along the first axis, as a Divisor.
  std::array<std::uint32_t, 4> down{};
  ChainPrefetch prefetch;
  std::uint32_t shared = 0;  ///< Where its shared arguments are, from the start of the table.
};

/// How a token's kernel has its arguments shortened, so that more layers fit a table.
struct ArgumentPacking {
  /// This many buffers come first, and take a byte each: their number among the handles.
  std::size_t buffers = 0;
  /// Those from this argument_place on are held once, for all the entries that agree in them.
  std::size_t shared_from = SIZE_MAX;

  /// Where the argument that follows those buffers is, from the start of the entry.
  std::size_t rest_place() const { return sizeof(ChainEntry) + (buffers + 15) / 16 * 16; }
};

constexpr std::size_t most_chain_waves = 90;

/// Trials change these, to reach what an idle device never does.
struct ChainRules {
  /// How often a task looks for the end of earlier entries before it gives up: some twenty seconds.
  std::uint32_t patience = 1 << 26;
  bool always_draws_tickets = false;
};

/// A queue's chains share this, on the device. Each leaves the counts at zero.
struct ChainCounts {
  std::uint32_t finished_tasks;
  std::uint32_t gave_up;  ///< All ones once a task has. It is read along with the count, and ends every wait.
  /// The work-groups that have started: those with ready tasks, and in the upper half the others.
  alignas(128) std::uint32_t roll;
  std::uint32_t tickets;
  std::uint32_t berths;  ///< Those claimed: even ones, and in the upper half odd ones.
  std::uint32_t departures;
  alignas(128) std::array<std::uint32_t, 256> marks;  ///< The last that each compute unit saw.
};

struct alignas(16) ChainTable {
  std::uint32_t last_task = 0;
  /// The work-groups that begin with a task of the first entry: one wave, or both.
  std::uint32_t ready_tasks = 0;
  std::uint32_t full_roll = 0;
  /// How often a work-group looks for a full roll before it settles for drawing tickets.
  std::uint32_t roll_looks = 0;
  std::uint32_t patience = 0;
  std::uint32_t launch_mark = 0;  ///< Even, and new for each chain.
  std::uint32_t unit_count = 0;
  std::array<std::uint16_t, most_chain_waves>
      waves{};  ///< Where each one's entry is, from the start of the table.
  alignas(16) std::array<std::byte, 12 << 10> entries{};
};

}  // namespace inlay::detail::opencl

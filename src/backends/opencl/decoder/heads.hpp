#pragma once

#include <optional>
#include <vector>

#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

// The host's side of heads.cl: what happens to new heads between their products and attention.

namespace inlay::detail::opencl {

/// The nodes that take one of q, k and v to where attention reads it, and perhaps turn it on the way.
struct Move {
  enum class Into : std::uint8_t {
    tokens,   ///< Its own layout.
    cache,    ///< A CacheAppend.
    concat,   ///< The end of a Concat with the past.
    by_heads  ///< The layout of a cache, with no past.
  };

  std::vector<NodeId> nodes;
  Into into = Into::tokens;
  const Node* rotary = nullptr;
  const Node* last = nullptr;
  ValueId x = no_value;
  bool x_is_by_heads = false;

  ValueId y() const { return last->outputs[0]; }
  bool has_past() const { return into == Into::cache || into == Into::concat; }
};

/// The move that ends at a free node, if that is one that a move can end at.
std::optional<Move> move_ending_at(const Lowering& lowering, NodeId id);
/// Whether nothing reads its result before the node `last`.
bool can_wait_for(const Lowering& lowering, const Move& move, NodeId last);
/// Whether one program and one set of angles and starts serve both.
bool go_together(const Lowering& lowering, const Move& a, const Move& b);

/// Makes up to three moves in one launch. They are a step's first outputs.
class HeadMover {
 public:
  static constexpr std::size_t most_moves = 3;
  /// A step's first inputs are each move's past, each move's x, and what they share.
  enum Input : std::uint8_t {
    pasts = 0,
    heads = most_moves,
    starts = 2 * most_moves,
    cosines,
    sines,
    input_count
  };

  /// Fills in those of `unit`, with their nodes. With `half_copies`, moves by heads are also stored as half.
  static Result<HeadMover> lower(Lowering& lowering, std::vector<Move> moves, bool half_copies, Unit& unit);
  static bool reads_strided(std::size_t input, const Layout& layout) {
    return input >= heads && input < starts && layout.offset % 4 == 0;
  }

  const std::vector<Move>& moves() const { return moves_; }
  /// Of a move's x: batch, token, head, channel.
  cl_int4 strides_of_heads(const PlanContext& plan, std::size_t move) const;
  std::int64_t tokens(const PlanContext& plan, std::size_t move) const;
  static std::int64_t angle_batch_stride(const PlanContext& plan);
  /// The error of new tokens that do not fit their cache.
  Result<Fault> overflow(const PlanContext& plan, LaunchStep& step, std::size_t move) const;

  /// Adds the launch that fills a move's result with its past, unless that is there already.
  void add_past(const PlanContext& plan, LaunchStep& step, std::size_t move) const;
  /// Adds all launches, and gives the place of each move's half copy.
  Result<std::vector<Slot>> add(const PlanContext& plan, LaunchStep& step) const;

 private:
  /// Whether all heads lie in aligned runs of four.
  bool moves_vectors(const PlanContext& plan) const;

  std::vector<Move> moves_;
  std::vector<Program> copy_programs_;
  Source source_ = Source("width.cl").file("heads.cl");
  bool half_copies_ = false;
};

}  // namespace inlay::detail::opencl

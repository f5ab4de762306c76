#pragma once

#include "src/formats/onnx/call.hpp"

// From trees as ONNX describes them to op::TreeEnsemble.

namespace inlay::detail::onnx {

/// In the order of TreeEnsemble's numbers.
enum class Comparison : std::uint8_t { less_equal, less, greater_equal, greater, equal, not_equal, member };
enum class Aggregate : std::uint8_t { average, sum, min, max };

/// A link is the number of a branch, or -1 minus the number of a leaf. Each must exist.
struct Branch {
  std::int64_t feature = 0;
  std::int64_t if_true = 0;
  std::int64_t if_false = 0;
  double threshold = 0;
  /// For `member`: where the set starts among the members.
  std::size_t first_member = 0;
  Comparison comparison = Comparison::less_equal;
  bool missing_is_true = false;
};

struct Vote {
  std::int64_t leaf = 0;
  std::int64_t target = 0;
  double weight = 0;
};

struct Trees {
  Integers roots;
  std::vector<Branch> branches;
  /// Sets, each of which ends at a NaN or at the end.
  std::vector<double> members;
  std::int64_t leaves = 0;
  std::vector<Vote> votes;
};

/// [rows, targets] for a matrix x of f32 or f64. Refuses cycles, and features or targets out of range.
Term tree_scores(const Call& call, const Term& x, const Trees& trees, std::int64_t targets,
                 Aggregate aggregate);

}  // namespace inlay::detail::onnx

#pragma once

#include <inlay/detail/graph/op.hpp>

namespace inlay::op {

/// TreeEnsemble's inputs. The bounds and the weights have x's type, and the others are int32.
enum TreeInput : std::uint8_t {
  tree_x,       ///< [rows, at least `features`]
  tree_roots,   ///< [trees]: a link to where each tree starts.
  tree_nodes,   ///< [nodes, 3]: a column of x, and the links to follow inside and outside the bounds.
  tree_bounds,  ///< [nodes, 2]: the lowest and the highest value that is inside. NaN is lower than any other.
  tree_weights,  ///< [leaves, width]: each leaf's votes, for consecutive targets.
  tree_targets,  ///< [leaves]: the first of those targets.
};

/// (x, roots, nodes, bounds, weights, targets) -> [rows, targets]: the sum, in order, of the votes of the
/// leaf that a row reaches in each tree.
///
/// A link is the number of a node, or -1 minus the number of a leaf. A node links only to earlier nodes, so
/// every walk ends.
struct TreeEnsemble {
  static constexpr OpTraits traits{
      .name = "TreeEnsemble", .kind = OpKind::product, .min_inputs = 6, .max_inputs = 6};
  std::int64_t features = 0;
  std::int64_t targets = 1;
  /// Takes the largest vote in place of the sum. A NaN is then no vote, and a target without any is 0.
  bool largest = false;

  void fields(FieldVisitor& visit) {
    visit("features", features);
    visit("targets", targets);
    visit("largest", largest);
  }
  /// Refuses a link, a column or a target that is out of range. Needs the elements of the tables.
  Status check_tables(OpInputs inputs) const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

}  // namespace inlay::op

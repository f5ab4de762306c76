#pragma once

// Keeps instance and group normalisation channels-last. Normalize works on trailing axes, so around it an
// image would be transposed twice.

#include <inlay/detail/passes/permutation.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

inline ValueId sink_transpose_through_normalization(Rewriter& graph, const Node& node) {
  const auto* normalize = node.op.as<op::Normalize>();
  if (normalize == nullptr || normalize->rms || node.inputs.size() != 1 || !graph.is_f32(node.inputs[0]) ||
      !graph.is_f32(node.outputs[0]))
    return no_value;
  // A group normalisation first reshapes the image to [N, groups, ...].
  const auto grouping = graph.producer<op::Reshape>(node.inputs[0]);
  const auto moved = transposition(graph, grouping ? grouping->inputs[0] : node.inputs[0]);
  const Shape shape = graph.shape(node.inputs[0]);
  if (!moved || moved->rank() < 3 || shape.rank() < 3 || axis_from_front(normalize->axis, shape.rank()) != 2)
    return no_value;
  const ValueId x = moved->source;
  const Shape image = graph.shape(x);
  const std::int64_t groups = shape[1];
  if (moved->permutation[0] != 0 || moved->permutation[1] != moved->rank() - 1 || shape[0] != image[0] ||
      shape[0] == unknown_dim || groups < 1 || image.back() < 1 || image.back() % groups != 0)
    return no_value;

  const ValueId y = graph.transposed(graph.add_for(node, op::GroupNormalize{groups, normalize->epsilon}, {x}),
                                     moved->permutation);
  return grouping ? graph.repeat(*grouping, {y, grouping->inputs[1]}) : y;
}

}  // namespace inlay::detail

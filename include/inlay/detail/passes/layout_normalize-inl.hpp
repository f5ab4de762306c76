#pragma once

// Keeps instance and group normalisation channels-last. Normalize works on trailing axes, so around it an
// image would be transposed twice; two means and element-wise arithmetic do the same in any layout.

#include <inlay/detail/passes/permutation.hpp>
#include <inlay/ops/reduce.hpp>

namespace inlay::detail {

/// The mean of `x` [N, spatial..., C] over each group of channels, repeated for each channel of the group.
inline ValueId mean_of_groups(Rewriter& graph, ValueId x, const Shape& image, std::int64_t groups) {
  Axes spatial = identity_permutation(image.rank() - 1);
  spatial.erase(spatial.begin());
  const op::Reduce mean{op::ReduceFunction::mean};
  const ValueId of_channels = graph.add(mean, {x, graph.integers(spatial)});
  if (groups == image.back()) return of_channels;
  const std::int64_t members = image.back() / groups;
  const ValueId grouped = graph.add(op::Reshape{}, {of_channels, graph.integers({0, groups, members})});
  const ValueId of_groups = graph.add(mean, {grouped, graph.integers({2})});
  Axes shape(static_cast<std::size_t>(image.rank()), 1);
  shape.front() = 0;
  shape.back() = image.back();
  return graph.add(op::Reshape{},
                   {graph.add(op::Expand{}, {of_groups, graph.integers({members})}), graph.integers(shape)});
}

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

  const auto binary = [&](BinaryFunction function, ValueId a, ValueId b) {
    return graph.add(op::Binary{function}, {a, b});
  };
  const ValueId mean = mean_of_groups(graph, x, image, groups);
  const ValueId variance =
      mean_of_groups(graph, binary(BinaryFunction::squared_difference, x, mean), image, groups);
  const ValueId factor =
      graph.add(op::Unary{{UnaryFunction::rsqrt}},
                {binary(BinaryFunction::add, variance, graph.scalar(DataType::f32, normalize->epsilon))});
  const ValueId y = graph.transposed(
      binary(BinaryFunction::mul, binary(BinaryFunction::sub, x, mean), factor), moved->permutation);
  return grouping ? graph.repeat(*grouping, {y, grouping->inputs[1]}) : y;
}

}  // namespace inlay::detail

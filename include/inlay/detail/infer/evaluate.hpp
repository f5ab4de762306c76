#pragma once

#include <span>
#include <vector>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/tensor/tensor.hpp>

namespace inlay::detail {

/// Checks that `quantization` fits a tensor: integer type, counts, axis, finite scales, zero points in range.
Status check_quantization(const Quantization& quantization, DataType type, const Shape& shape);

/// Runs an operator's shape rule under its traits: checks the counts of inputs and outputs, shows `real`
/// operators f32 in place of quantised types, and passes quantisation through `moved` ones. Outputs that come
/// in with a quantisation keep it and their type; the output of Reinterpret keeps its type regardless.
/// Refuses shapes that are too long or too large. The output of ShapeOf may come back as a constant.
Status infer_outputs(const Op& op, std::span<const TensorInfo* const> inputs, std::span<TensorInfo> outputs);

/// Runs an operator's plain kernel under its traits, for every kind but `control`. All inputs have data,
/// except that of a `shape` operator.
Status evaluate(const Op& op, std::span<const TensorInfo* const> inputs, const OpOutputs& outputs);

/// Evaluates into fresh memory (or shares the input's, for a `reshape`), and sets `data` in the outputs that
/// `infer_outputs` described; also `shape`, for a `dynamic` operator.
Status evaluate_constants(const Op& op, std::span<const TensorInfo* const> inputs,
                          std::span<TensorInfo> outputs);

/// The real numbers that a constant stands for, as f32, whether it is quantised or of any float type.
Result<AnyTensor> to_float(const TensorInfo& constant);

/// Adds the node's name, operator and input shapes to an error that has none.
Status blame(const Status& failure, const Node& node, std::span<const TensorInfo* const> inputs);

}  // namespace inlay::detail

#pragma once

#include "src/formats/onnx/proto.hpp"

namespace inlay::detail::onnx {

/// The positions of a graph's nodes, with each after those that it reads from, and otherwise as in the file.
/// Refuses a cycle.
std::vector<std::size_t> node_order(const GraphProto& graph);

}  // namespace inlay::detail::onnx

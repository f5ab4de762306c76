#pragma once

#include <span>
#include <string>
#include <vector>

#include <inlay/detail/memory/allocator.hpp>

#include "src/formats/common/importers.hpp"
#include "src/hosts/onnxruntime/api.hpp"

namespace inlay::detail::hosts::ort {

/// Some of ONNX Runtime's nodes as an ONNX model, whose weights are its external data.
class Subgraph {
 public:
  struct Input {
    ValueInfo value;
    /// For an initialiser that a run may replace: its encoding, and its place among the weights.
    std::string initializer;
    std::size_t weight = 0;

    bool is_default() const { return !initializer.empty(); }
  };

  /// The inputs are whatever else the nodes read, constants aside.
  Subgraph(const Api& api, const OrtGraph* graph, std::span<const OrtNode* const> nodes,
           std::span<const ValueInfo> outputs);

  /// Copies the weights, which ONNX Runtime only lends while it shows the graph.
  void own_weights(const Allocator& allocator);

  const std::vector<Input>& inputs() const { return inputs_; }
  const SharedBytes& default_of(const Input& input) const { return weights_[input.weight]; }
  /// The places of the inputs that are no defaults.
  std::vector<std::size_t> required_inputs() const;
  std::vector<Shape> declared_shapes(std::span<const std::size_t> fed) const;
  /// The graph's inputs are those that `fed` lists, with these shapes. The other defaults are constants.
  Graph import(std::span<const std::size_t> fed, const std::vector<Shape>& shapes,
               Needs* lacking = nullptr) const;

 private:
  /// The ModelProto without its graph, and the GraphProto without its inputs and defaults.
  std::string model_;
  std::string graph_;
  std::vector<Input> inputs_;
  std::vector<SharedBytes> weights_;
};

/// Refuses a node that cannot be written, such as one with an attribute that ONNX Runtime does not show.
void check_writable(const Api& api, const OrtNode* node);

}  // namespace inlay::detail::hosts::ort

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/formats/flat/flat_table.hpp"
#include "src/hosts/common/claims.hpp"
#include "src/hosts/litert/abi.hpp"

namespace inlay::detail::hosts::litert {

/// One of LiteRT's nodes, which it shows only while a delegate is being applied. What this points at lasts.
struct Operator {
  int code = 0;
  int version = 1;
  /// A builtin's name in the schema, or a custom operator's own.
  std::string name;
  std::vector<int> inputs;
  std::vector<int> outputs;
  const void* options = nullptr;
  flat::Bytes custom_options;

  static Operator read(Context& context, int index);
  /// Why it cannot be written for the importer; empty if it can.
  std::string obstacle(const Context& context) const;
};

/// Nothing unless LiteRT and Inlay lay the tensor's elements out alike.
std::optional<DataType> port_type(const Tensor& tensor);
Shape shape_of(const Tensor& tensor);
/// What Inlay calls a tensor, and the node whose first output it is.
std::string name_of(const Context& context, int tensor);

/// Some of LiteRT's nodes as a TFLite model, whose constants stay in LiteRT's memory.
///
/// LiteRT keeps the variables, so that the application can reset them: one that the nodes update is both an
/// input and an output.
class Subgraph {
 public:
  /// The inputs are whatever else the operators read, constants aside.
  Subgraph(const Context& context, std::vector<Operator> operators, const std::vector<int>& outputs);

  const std::vector<int>& inputs() const { return inputs_; }
  const std::vector<int>& outputs() const { return outputs_; }
  std::vector<Shape> input_shapes() const;
  /// The graph's ports are inputs() and outputs().
  Graph import(const std::vector<Shape>& shapes, Needs* lacking = nullptr) const;

 private:
  class Writer;

  const Context& context_;
  std::vector<Operator> operators_;
  /// Each ends with the `variables_` tensors that are updated.
  std::vector<int> inputs_;
  std::vector<int> outputs_;
  std::size_t variables_ = 0;
};

}  // namespace inlay::detail::hosts::litert

#pragma once

#include <inlay/detail/graph/graph.hpp>
#include <inlay/ops/elementwise.hpp>

#include "kernels/cpu/elementwise/element_program.hpp"

namespace inlay::detail::cpu {

// Turns Unary, Binary, Where and Cast nodes into one program.
class ElementCompiler {
 public:
  // So many nodes always fit a program.
  static constexpr size_t max_nodes = 15;

  ElementCompiler(const Graph& graph, Isa isa) : graph_(graph), isa_(isa) {}

  // Nodes come in order, and each but the last is read by a later one. False if a kernel is missing.
  bool add(const Node& node);
  ElementProgram finish();

  // The value behind each input of the program.
  const std::vector<ValueId>& inputs() const { return inputs_; }

 private:
  struct Operand {
    ElementProgram::Value value = 0;
    DataType type = DataType::f32;
  };

  Operand operand(ValueId value);
  Operand emit(ElementKernel kernel, DataType type, std::initializer_list<Operand> operands,
               ArrayFunction function = {});
  Operand cast(Operand x, DataType to);
  Operand widened(Operand x) { return cast(x, working_type(x.type)); }
  Operand unary(const Activation& activation, Operand x);
  Operand binary(BinaryFunction function, Operand a, Operand b);
  Operand power(Operand base, ValueId exponent);
  Operand binary_node(const op::Binary& op, const Node& node);

  const Graph& graph_;
  Isa isa_;
  ElementProgram program_;
  std::vector<ValueId> inputs_;
  std::vector<std::pair<ValueId, Operand>> computed_;
  bool complete_ = true;
};

}  // namespace inlay::detail::cpu

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// Element-wise nodes written out for elementwise.cl. Numbers are parameters and not text, so fusion groups
/// of the same form share a program.
struct Expression {
  /// A tensor that the kernel reads: a value, or the scales or zero points along one of its axes.
  struct Operand {
    enum class Part : std::uint8_t { elements, scales, zero_points };
    ValueId value = no_value;
    Part part = Part::elements;
  };

  std::vector<Operand> operands;
  std::vector<float> constants;
  std::string operand_list;  ///< OPERANDS(X)
  std::string statements;
  const Node* integer_division = nullptr;  ///< The node to blame for a divisor of zero, if there is one.
};

/// Whether an element-wise node can be written out, or else why not.
Status check_expressible(const Graph& graph, const Node& node);
/// Whether the value becomes one of the `constants` rather than an operand.
bool is_scalar_constant(const TensorInfo& value);
Expression write_expression(const Lowering& lowering, std::span<const NodeId> nodes);

}  // namespace inlay::detail::opencl

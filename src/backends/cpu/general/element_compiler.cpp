#include "src/backends/cpu/general/element_compiler.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/gemm/activation.hpp"

namespace inlay::detail::cpu {

bool ElementCompiler::add(const Node& node) {
  Operand result;
  if (const auto* two = node.op.as<op::Binary>()) {
    result = binary_node(*two, node);
  } else if (const auto* one = node.op.as<op::Unary>()) {
    result = unary(one->function, operand(node.inputs[0]));
  } else if (node.op.is<op::Where>()) {
    const Operand condition = operand(node.inputs[0]);
    const Operand a = operand(node.inputs[1]);
    result =
        emit(select_kernel(size_of(a.type)), a.type, {condition, a, cast(operand(node.inputs[2]), a.type)});
  } else if (node.op.is<op::Cast>()) {
    result = operand(node.inputs[0]);
  } else {
    return false;
  }
  computed_.emplace_back(node.outputs[0], cast(result, graph_[node.outputs[0]].type));
  return complete_;
}

ElementProgram ElementCompiler::finish() {
  const Operand result = computed_.back().second;
  if (program_.instructions.empty()) emit(cast_kernel(result.type, result.type), result.type, {result});
  return std::move(program_);
}

ElementCompiler::Operand ElementCompiler::operand(ValueId value) {
  for (const auto& [id, known] : computed_) {
    if (id == value) return known;
  }
  const Operand input{static_cast<ElementProgram::Value>(inputs_.size()), graph_[value].type};
  inputs_.push_back(value);
  program_.input_widths.push_back(size_of(input.type));
  computed_.emplace_back(value, input);
  return input;
}

ElementCompiler::Operand ElementCompiler::emit(ElementKernel kernel, DataType type,
                                               std::initializer_list<Operand> operands,
                                               ArrayFunction function) {
  complete_ = complete_ && (kernel != nullptr || function);
  ElementProgram::Instruction instruction{kernel, function, operands.size(), {}, size_of(type)};
  std::transform(operands.begin(), operands.end(), instruction.operands, [](Operand x) { return x.value; });
  program_.instructions.push_back(instruction);
  return {static_cast<ElementProgram::Value>(ElementProgram::max_inputs + program_.instructions.size() - 1),
          type};
}

ElementCompiler::Operand ElementCompiler::cast(Operand x, DataType to) {
  const auto step_to = [&](DataType type) {
    if (x.type != type) x = emit(cast_kernel(x.type, type), type, {x});
  };
  if (x.type == to) return x;
  step_to(working_type(x.type));
  // Floats saturate at the range of uint32, which its working type would not do.
  step_to(is_float(x.type) && to == DataType::u32 ? DataType::f64 : working_type(to));
  step_to(to);
  return x;
}

ElementCompiler::Operand ElementCompiler::unary(const Activation& activation, Operand x) {
  const UnaryFunction function = activation.function;
  const bool rounds = function >= UnaryFunction::floor && function <= UnaryFunction::round;
  if (activation.is_identity() || (rounds && !is_float(x.type))) return x;
  x = widened(x);
  if (x.type == DataType::f32 && activation.is_fusable())
    return emit(nullptr, x.type, {x}, activation_function(isa_, activation));
  return emit(unary_kernel(isa_, function, x.type), gives_boolean(function) ? DataType::boolean : x.type, {x},
              {.alpha = activation.alpha, .beta = activation.beta});
}

ElementCompiler::Operand ElementCompiler::binary(BinaryFunction function, Operand a, Operand b) {
  return emit(binary_kernel(isa_, function, a.type), gives_boolean(function) ? DataType::boolean : a.type,
              {a, b});
}

ElementCompiler::Operand ElementCompiler::power(Operand base, ValueId exponent) {
  const TensorInfo& info = graph_[exponent];
  const double known = info.is_constant() && info.shape.count() == 1 ? info.real() : 0;
  if (known == 1) return base;
  if (known == 2) return unary({UnaryFunction::square}, base);
  if (known == 4) return unary({UnaryFunction::square}, unary({UnaryFunction::square}, base));
  if (known == 3) return binary(BinaryFunction::mul, unary({UnaryFunction::square}, base), base);
  if (base.type == DataType::f32) {
    if (known == -1) return unary({UnaryFunction::reciprocal}, base);
    // Whole exponents keep the library's function, which is exact where the result is a whole number.
    const auto single = static_cast<float>(known);
    if (single != std::floor(single) && std::abs(single) < 8)
      return emit(fractional_power_kernel(isa_, single), base.type, {base}, {.alpha = single});
  }
  return binary(BinaryFunction::pow, base, cast(operand(exponent), base.type));
}

ElementCompiler::Operand ElementCompiler::binary_node(const op::Binary& op, const Node& node) {
  const Operand a = widened(operand(node.inputs[0]));
  Operand result = op.function == BinaryFunction::pow
                       ? power(a, node.inputs[1])
                       : binary(op.function, a, widened(operand(node.inputs[1])));
  // A narrow integer wraps before its activation.
  if (is_integer(result.type)) result = cast(result, graph_[node.outputs[0]].type);
  return unary(op.activation, result);
}

}  // namespace inlay::detail::cpu

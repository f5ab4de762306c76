#include "src/backends/opencl/ops/expression.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/elementwise.hpp>

#include "src/backends/opencl/lowering/operands.hpp"

namespace inlay::detail::opencl {
namespace {

using Part = Expression::Operand::Part;

/// The suffix of a function in functions.cl, or the operator of a comparison.
std::string_view name_of(BinaryFunction function) {
  constexpr std::array names = {"add",
                                "sub",
                                "mul",
                                "div",
                                "floor_div",
                                "floor_mod",
                                "trunc_mod",
                                "pow",
                                "min",
                                "max",
                                "squared_difference",
                                "prelu",
                                "atan2",
                                "bitwise_and",
                                "bitwise_or",
                                "bitwise_xor",
                                "shift_left",
                                "shift_right",
                                "==",
                                "!=",
                                "<",
                                "<=",
                                ">",
                                ">="};
  static_assert(names.size() == static_cast<std::size_t>(BinaryFunction::greater_equal) + 1);
  return names[static_cast<std::size_t>(function)];
}

bool is_division(BinaryFunction function) {
  return function >= BinaryFunction::div && function <= BinaryFunction::trunc_mod;
}

bool is_real_number(const TensorInfo& value) { return is_float(value.real_type()); }

bool leaves_integers_alone(UnaryFunction function) {
  using enum UnaryFunction;
  return function == identity || function == floor || function == ceil || function == round;
}

Status check_integer_function(const Activation& activation) {
  using enum UnaryFunction;
  constexpr std::array known = {clamp, neg, abs, sign, square, bitwise_not, logical_not};
  if (leaves_integers_alone(activation.function) ||
      std::count(known.begin(), known.end(), activation.function) > 0) {
    return {};
  }
  return fail(ErrorCode::unsupported, "there is no OpenCL kernel for ", activation.label(), " on integers");
}

bool rounds(const Graph& graph, const Node& node) {
  const auto* unary = node.op.as<op::Unary>();
  return graph[node.outputs[0]].is_quantized() ||
         (unary != nullptr && unary->function.function == UnaryFunction::round);
}

class Writer {
 public:
  explicit Writer(const Lowering& lowering) : lowering_(lowering), graph_(lowering.graph()) {}

  Expression write(std::span<const NodeId> nodes) {
    is_rounded_ =
        std::any_of(nodes.begin(), nodes.end(), [&](NodeId id) { return rounds(graph_, graph_.nodes[id]); });
    ValueId last = no_value;
    for (const NodeId id : nodes) {
      const Node& node = graph_.nodes[id];
      last = node.outputs[0];
      const auto terms =
          byte_terms(node.op, graph_[node.inputs[0]], graph_[node.inputs.back()], graph_[last]);
      declare(last, terms ? compute_bytes(node, *terms) : as_stored(last, compute(node)));
    }
    expression_.statements += text("const ", variable_type(last), " result = ", stored(last), ";");
    return std::move(expression_);
  }

 private:
  std::string_view variable_type(ValueId value) const {
    return is_float(graph_[value].type) ? "float" : type_name(graph_[value].type);
  }

  std::string constant(float number) {
    expression_.constants.push_back(number);
    return text("c", expression_.constants.size() - 1);
  }

  std::string operand(ValueId value, Part part, DataType type) {
    const std::string name = text("x", expression_.operands.size());
    expression_.operands.push_back({value, part});
    expression_.operand_list += text("X(", name, ", ", type_name(type), ") ");
    return text("WIDEN(", type_name(type), ", ", name, ")");
  }

  /// The number that a value stores.
  std::string stored(ValueId value) {
    std::string& name = names_[value];
    if (name.empty()) {
      name = is_scalar_constant(graph_[value]) ? constant(static_cast<float>(graph_[value].real()))
                                               : operand(value, Part::elements, lowering_.storage(value));
    }
    return name;
  }

  /// A value's scale or zero point.
  std::string term(ValueId value, Part part) {
    std::string& name = terms_[{value, part}];
    if (name.empty()) {
      name = graph_[value].quantization->per_tensor()
                 ? constant(scaling(graph_, value).s[part == Part::scales ? 0 : 1])
                 : operand(value, part, DataType::f32);
    }
    return name;
  }

  /// "scale, zero point"
  std::string quantization(ValueId value) {
    const std::string scale = term(value, Part::scales);
    return scale + ", " + term(value, Part::zero_points);
  }

  /// The number that a value means.
  std::string number(ValueId value) {
    std::string element = stored(value);
    return graph_[value].is_quantized() ? text("DEQUANTIZE(", element, ", ", quantization(value), ")")
                                        : element;
  }

  std::string as_stored(ValueId value, std::string result) {
    const Value& output = graph_[value];
    if (output.is_quantized()) {
      result = text("QUANTIZE(", type_name(output.type), ", ", result, ", ", quantization(value), ")");
    } else if (output.type == DataType::f16) {
      result = text("from_half(to_half(", result, "))");
    } else if (output.type == DataType::bf16) {
      result = text("from_bfloat(to_bfloat(", result, "))");
    } else if (output.type == DataType::boolean) {
      result = text("(", result, ") != 0");
    }
    return result;
  }

  void declare(ValueId value, const std::string& result) {
    const std::string name = text("v", names_.size());
    expression_.statements += text("const ", variable_type(value), " ", name, " = ", result, "; ");
    names_[value] = name;
  }

  std::string compute_bytes(const Node& node, const ByteTerms& terms) {
    std::array<std::string, 2> operands;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const std::string element = stored(node.inputs[i]);
      const std::string scale = constant(terms.scales[i]);
      operands[i] =
          text("DEQUANTIZE(", element, ", ", scale, ", ", term(node.inputs[i], Part::zero_points), ")");
    }
    const Value& y = graph_[node.outputs[0]];
    const std::string_view function = name_of(node.op.as<op::Binary>()->function);
    const std::string steps =
        apply(terms.activation, text("real_", function, "(", operands[0], ", ", operands[1], ")"), y);
    return text("ROUND_STEPS(", type_name(y.type), ", ", steps, ", ",
                term(node.outputs[0], Part::zero_points), ")");
  }

  std::string compute(const Node& node) {
    const ValueId x = node.inputs[0];
    if (const auto* unary = node.op.as<op::Unary>()) return apply(unary->function, number(x), graph_[x]);
    if (const auto* binary = node.op.as<op::Binary>()) {
      return apply(binary->activation, combine(node, binary->function), graph_[node.outputs[0]]);
    }
    if (const auto* cast = node.op.as<op::Cast>()) return convert(stored(x), graph_[x].type, cast->to);
    if (node.op.is<op::Where>()) {
      const std::string condition = stored(x);
      const std::string if_true = number(node.inputs[1]);
      return text("(", condition, " ? ", if_true, " : ", number(node.inputs[2]), ")");
    }
    // Quantize and Dequantize are all in how their values are read and assigned.
    return number(x);
  }

  std::string apply(const Activation& activation, const std::string& x, const TensorInfo& like) {
    const bool real = is_real_number(like);
    if (real ? activation.is_identity() : leaves_integers_alone(activation.function)) return x;
    const bool negates = like.type == DataType::boolean && activation.function == UnaryFunction::bitwise_not;
    const std::string alpha = constant(activation.alpha);
    return text(real ? "" : "integer_",
                function_name(negates ? UnaryFunction::logical_not : activation.function), "(",
                real ? "" : text("(", type_name(like.type), ")"), x, ", ", alpha, ", ",
                constant(activation.beta), ")");
  }

  std::string combine(const Node& node, BinaryFunction function) {
    const std::string a = number(node.inputs[0]);
    const std::string b = number(node.inputs[1]);
    if (gives_boolean(function)) return text("(", a, " ", name_of(function), " ", b, ")");
    const bool real = is_real_number(graph_[node.inputs[0]]);
    if (real && function == BinaryFunction::div && is_rounded_)
      return text("rounded_quotient(", a, ", ", b, ")");
    if (!real && is_division(function)) {
      expression_.statements += text("CHECK_DIVISOR(", b, "); ");
      expression_.integer_division = &node;
    }
    return text(real ? "real_" : "integer_", name_of(function), "(", a, ", ", b, ")");
  }

  static std::string convert(const std::string& x, DataType from, DataType to) {
    if (!is_float(from) || !is_integer(to)) return x;
    const char* range = to == DataType::i64 ? "long" : to == DataType::u32 ? "uint" : "int";
    return text("truncate_to_", range, "(", x, ")");
  }

  const Lowering& lowering_;
  const Graph& graph_;
  Expression expression_;
  std::map<ValueId, std::string> names_;
  std::map<std::pair<ValueId, Part>, std::string> terms_;
  bool is_rounded_ =
      false;  ///< Whether the group rounds to whole numbers, which shows a quotient's last bit.
};

}  // namespace

bool is_scalar_constant(const TensorInfo& value) {
  return value.is_constant() && is_float(value.type) && value.shape.count() == 1;
}

Status check_expressible(const Graph& graph, const Node& node) {
  for (const ValueId id : node.inputs) {
    const Value& input = graph[id];
    const bool readable = input.is_quantized() ? input.quantization->block == 0 && size_of(input.type) <= 4
                                               : is_plain_float(input) || is_plain_integer(input);
    if (!readable) return refuse_type(input);
  }
  const Value& output = graph[node.outputs[0]];
  const bool writable = output.is_quantized() ? output.quantization->block == 0 && size_of(output.type) <= 2
                                              : is_plain_float(output) || is_plain_integer(output);
  if (!writable) return refuse_type(output);

  if (is_real_number(graph[node.inputs[0]])) return {};
  if (const auto* unary = node.op.as<op::Unary>()) return check_integer_function(unary->function);
  if (const auto* binary = node.op.as<op::Binary>()) {
    if (is_real_number(graph[node.inputs[1]]) || binary->function == BinaryFunction::atan2) {
      return fail(ErrorCode::unsupported, "there is no OpenCL kernel for ", node.op.label(),
                  " on these types");
    }
    return check_integer_function(binary->activation);
  }
  return {};
}

Expression write_expression(const Lowering& lowering, std::span<const NodeId> nodes) {
  return Writer(lowering).write(nodes);
}

}  // namespace inlay::detail::opencl

#include "src/backends/opencl/lowering/lowering.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/linear_attention.hpp>
#include <inlay/ops/products.hpp>

#include "src/backends/common/rules.hpp"

namespace inlay::detail::opencl {

// The branch of a merged decoder that has no cache yet must hold its weights as the other does.
bool is_decoder(const Region& region) {
  return std::ranges::any_of(region.graph().nodes, [&](const Node& node) {
    // An encoder's attention is a GroupQueryAttention too, if it replaces scores.
    return (node.op.is<op::GroupQueryAttention>() && node.input(op::attention_replaced) == no_value) ||
           is_one_of<op::CacheAppend, op::LinearAttention>(node) ||
           (region.enclosure() != nullptr && is_attention(node.op));
  });
}

Unit Lowering::unit(std::vector<NodeId> nodes, std::vector<ValueId> inputs,
                    std::unique_ptr<Kernel> kernel) const {
  Unit unit{.nodes = std::move(nodes), .inputs = std::move(inputs), .kernel = std::move(kernel)};
  unit.outputs = node(unit.nodes.back()).outputs;
  for (const ValueId output : unit.outputs) {
    unit.storage.push_back(output == no_value ? DataType::f32 : storage(output));
  }
  return unit;
}

std::string_view type_name(DataType type) {
  constexpr std::array<std::string_view, data_type_count> names = {
      "f32", "f16", "bf16", "f64", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "b8"};
  return names[static_cast<std::size_t>(type)];
}

std::string function_name(UnaryFunction function, DataType result) {
  constexpr std::array names = {
      "identity",   "clamp", "leaky_relu",  "sigmoid",     "tanh",     "silu",       "hard_sigmoid",
      "hard_swish", "gelu",  "gelu_tanh",   "elu",         "softplus", "affine",     "neg",
      "abs",        "sign",  "square",      "sqrt",        "rsqrt",    "reciprocal", "exp",
      "log",        "erf",   "floor",       "ceil",        "round",    "sin",        "cos",
      "tan",        "asin",  "acos",        "atan",        "sinh",     "cosh",       "asinh",
      "acosh",      "atanh", "bitwise_not", "logical_not", "is_nan",   "is_inf"};
  static_assert(names.size() == static_cast<std::size_t>(UnaryFunction::is_inf) + 1);
  using enum UnaryFunction;
  const bool is_quick =
      result == DataType::f16 && (function == gelu || function == gelu_tanh || function == silu);
  return text("fn_", names[static_cast<std::size_t>(function)], is_quick ? "_to_half" : "");
}

}  // namespace inlay::detail::opencl

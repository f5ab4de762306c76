#include "src/backends/opencl/lowering/lowering.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <utility>

#include <inlay/detail/support/activity_frame.hpp>

#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {

Unit Lowering::unit(std::vector<NodeId> nodes, std::vector<ValueId> inputs,
                    std::unique_ptr<Kernel> kernel) const {
  Unit unit{.nodes = std::move(nodes), .inputs = std::move(inputs), .kernel = std::move(kernel)};
  unit.outputs = node(unit.nodes.back()).outputs;
  for (const ValueId output : unit.outputs) {
    unit.storage.push_back(output == no_value ? DataType::f32 : storage(output));
  }
  return unit;
}

Result<std::vector<Unit>> lower_region(const Setup& setup, Region& region) {
  Lowering lowering(setup, region);
  std::vector<Unit> units;
  std::unordered_set<NodeId> covered;
  const std::span<const NodeId> nodes = region.nodes();
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
    const Node& node = lowering.node(*id);
    if (node.op.kind() == OpKind::reshape || covered.contains(*id)) continue;
    const OperatorScope named(node.name, node.op.label());
    INLAY_ASSIGN(Unit unit, lower_node(lowering, *id));
    covered.insert(unit.nodes.begin(), unit.nodes.end());
    region.release_weights(unit);
    units.push_back(std::move(unit));
  }
  std::reverse(units.begin(), units.end());
  return units;
}

std::string_view type_name(DataType type) {
  constexpr std::array<std::string_view, data_type_count> names = {
      "f32", "f16", "bf16", "f64", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "b8"};
  return names[static_cast<std::size_t>(type)];
}

std::string function_name(UnaryFunction function) {
  constexpr std::array names = {
      "identity",   "clamp", "leaky_relu",  "sigmoid",     "tanh",     "silu",       "hard_sigmoid",
      "hard_swish", "gelu",  "gelu_tanh",   "elu",         "softplus", "affine",     "neg",
      "abs",        "sign",  "square",      "sqrt",        "rsqrt",    "reciprocal", "exp",
      "log",        "erf",   "floor",       "ceil",        "round",    "sin",        "cos",
      "tan",        "asin",  "acos",        "atan",        "sinh",     "cosh",       "asinh",
      "acosh",      "atanh", "bitwise_not", "logical_not", "is_nan",   "is_inf"};
  static_assert(names.size() == static_cast<std::size_t>(UnaryFunction::is_inf) + 1);
  return std::string("fn_") + names[static_cast<std::size_t>(function)];
}

}  // namespace inlay::detail::opencl

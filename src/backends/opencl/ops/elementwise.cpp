// Element-wise operators, with one launch for each fusion group.

#include <algorithm>
#include <set>
#include <utility>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/common/fusion.hpp"
#include "src/backends/common/tables.hpp"
#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/expression.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

using Part = Expression::Operand::Part;

// These keep a kernel's parameters within the 1024 bytes that every device allows.
constexpr std::size_t most_tensors = 6;
constexpr std::size_t most_nodes = 12;

constexpr auto is_elementwise =
    is_one_of<op::Unary, op::Binary, op::Where, op::Cast, op::Quantize, op::Dequantize>;

bool has_scales_per_axis(const Graph& graph, const Node& node) {
  const auto per_axis = [&](ValueId id) {
    return graph[id].is_quantized() && !graph[id].quantization->per_tensor();
  };
  return per_axis(node.outputs[0]) || std::any_of(node.inputs.begin(), node.inputs.end(), per_axis);
}

std::size_t count_tensors_read(const Region& region, const std::set<NodeId>& group) {
  std::set<ValueId> tensors;
  for (const NodeId id : group) {
    for (const ValueId input : region.graph().nodes[id].inputs) {
      if (!group.contains(region.index().producer(input)) && !is_scalar_constant(region.graph()[input])) {
        tensors.insert(input);
      }
    }
  }
  return tensors.size();
}

/// `last` with the element-wise nodes that feed nothing else, in graph order.
std::vector<NodeId> find_fusion(const Region& region, NodeId last) {
  const Graph& graph = region.graph();
  if (has_scales_per_axis(graph, graph.nodes[last])) return {last};
  return fusion_ending_at(region, last, most_nodes, [&](NodeId id, std::set<NodeId> group) {
    const Node& node = graph.nodes[id];
    if (!is_elementwise(node) || has_scales_per_axis(graph, node) || needs_table(graph, node)) return false;
    group.insert(id);
    return count_tensors_read(region, group) <= most_tensors;
  });
}

Result<Program> build(const Lowering& lowering, const Expression& expression, ValueId output) {
  std::string constants;
  for (std::size_t i = 0; i < expression.constants.size(); ++i) constants += text(", float c", i);
  Source source("activations.cl");
  source.file("types.cl").file("walk.cl").file("rounding.cl").file("functions.cl").file("elementwise.cl");
  source.define("OPERANDS(X)", expression.operand_list).define("CONSTANTS", constants);
  source.define("STATEMENTS", expression.statements).define("Y_T", storage_name(lowering, output));
  return lowering.context().program(with_exact_division(lowering, source));
}

struct Fusion {
  Program program;
  Expression expression;
  std::vector<Memory> tables;  ///< For each operand; empty for those that are inputs of the step.

  Status operator()(const PlanContext& plan, LaunchStep& step) const {
    const Argument& y = plan.outputs[0];
    const int rank = y.shape.rank();
    std::vector<Shape> strides{y.strides};
    std::size_t input = 0;
    for (const Expression::Operand& operand : expression.operands) {
      if (operand.part != Part::elements) {
        const TensorInfo& value = plan[operand.value];
        strides.emplace_back(Shape::filled(rank, 0))[rank - value.shape.rank() + value.quantization->axis] =
            1;
        continue;
      }
      const Argument& x = plan.inputs[input];
      strides.push_back(broadcast_strides(x.shape, x.strides, rank));
      if (x.count() == y.count() && size_of(x.type) == size_of(y.type) &&
          expression.integer_division == nullptr) {
        step.reusable_inputs |= 1U << input;
      }
      ++input;
    }
    const Walk walk = Walk::merged(y.shape, strides);
    const Walk::Argument runs = walk.argument(4);

    Fault fault;
    if (expression.integer_division != nullptr) {
      INLAY_ASSIGN(fault, step.fault(*expression.integer_division, "an integer is divided by zero"));
    }
    std::vector<Slot> slots{Slot::output(0)};
    input = 0;
    for (std::size_t i = 0; i < tables.size(); ++i) {
      const bool is_input = expression.operands[i].part == Part::elements;
      slots.push_back(is_input ? Slot::input(input++) : Slot::fixed(tables[i].buffer));
    }
    Launch& launch = step.add(program, "elementwise");
    launch.bundle(slots).args(runs, fault.flag, fault.code);
    for (std::size_t i = 0; i < slots.size(); ++i) launch.args(walk.strides_of(i));
    for (const float constant : expression.constants) launch.args(constant);
    launch.over(runs.items);
    step.algorithm = "element-wise";
    return {};
  }
};

Result<Unit> lower(NodeId id, Lowering& lowering) {
  std::vector<NodeId> nodes = find_fusion(lowering.region(), id);
  Fusion fusion{.expression = write_expression(lowering, nodes)};
  INLAY_ASSIGN(fusion.program, build(lowering, fusion.expression, lowering.node(id).outputs[0]));

  std::vector<ValueId> inputs;
  for (const Expression::Operand& operand : fusion.expression.operands) {
    Memory& table = fusion.tables.emplace_back();
    if (operand.part == Part::elements) {
      inputs.push_back(operand.value);
      continue;
    }
    const Quantization& quantization = *lowering.graph()[operand.value].quantization;
    const auto fill = [&](float* to) {
      if (operand.part == Part::scales) {
        std::copy(quantization.scales.begin(), quantization.scales.end(), to);
      } else {
        std::copy(quantization.zero_points.begin(), quantization.zero_points.end(), to);
      }
    };
    const PackName name{operand.part == Part::scales ? "scales" : "zero points",
                        {{.quantization = lowering.graph()[operand.value].quantization}}};
    INLAY_ASSIGN(table, lowering.pack<float>(name, std::ssize(quantization.scales), fill));
  }
  return lowering.unit(std::move(nodes), std::move(inputs), make_kernel(std::move(fusion), is_cheap_to_walk));
}

}  // namespace

std::span<const Rule> elementwise_rules() {
  static constexpr Rule rules[] = {{is_elementwise, check_expressible, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl

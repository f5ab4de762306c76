#include <algorithm>

#include "src/backends/cpu/general/element_compiler.hpp"
#include "src/backends/cpu/general/reductions.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(ElementProgram program, ThreadPool& pool) : program_(std::move(program)), pool_(pool) {}

  // Tiles are too narrow to transpose a large tensor well.
  bool reads_strided(size_t /*index*/, const Layout& layout) const override {
    constexpr std::int64_t few_elements = 128;
    int inner = layout.shape.rank() - 1;
    while (inner >= 0 && layout.shape[inner] == 1) --inner;
    return inner < 0 || std::abs(layout.strides[inner]) <= 4 || layout.shape.count() <= few_elements;
  }

  Planned plan(const PlanContext& context) const override {
    const Argument& result = context.outputs[0];
    std::vector<Shape> strides(context.inputs.size(), Shape::filled(result.shape.rank(), 0));
    std::uint32_t reusable = 0;
    for (size_t index = 0; index < strides.size(); ++index) {
      const Argument& input = context.inputs[index];
      const int added = result.shape.rank() - input.shape.rank();
      for (int axis = 0; axis < input.shape.rank(); ++axis) {
        if (input.shape[axis] != 1) strides[index][added + axis] = input.strides[axis];
      }
      if (input.dense && input.count() == result.count() && size_of(input.type) == size_of(result.type))
        reusable |= 1U << index;
    }
    ElementPlan plan(program_, result.shape, strides, pool_);
    const size_t scratch = plan.scratch_bytes();
    auto step = make_step(
        "element-wise", scratch,
        [plan = std::move(plan), count = strides.size()](const StepBuffers& buffers) -> Status {
          const std::byte* inputs[ElementProgram::max_inputs];
          for (size_t index = 0; index < count; ++index)
            inputs[index] = buffers.inputs[index].host<std::byte>();
          if (plan.run(inputs, buffers.outputs[0].host<std::byte>(), buffers.scratch.host<std::byte>()))
            return {};
          return fail(ErrorCode::invalid_argument, "an integer is divided by zero");
        });
    step->reusable_inputs = reusable;
    return step;
  }

 private:
  ElementProgram program_;
  ThreadPool& pool_;
};

Status supports(const Graph& graph, const Node& node, const Machine& machine) {
  if (!node.op.is<op::Cast>()) INLAY_TRY(supports_plain(graph, node, machine));
  return ElementCompiler(graph, machine.isa).add(node) ? Status()
                                                       : no_kernel_for(node, graph[node.inputs[0]].type);
}

// Whether computing `part` anew for each element of `whole` is known to repeat work.
bool is_broadcast(const Shape& part, const Shape& whole) {
  if (!part.has_rank() || !whole.has_rank()) return part.has_rank() != whole.has_rank();
  const int added = whole.rank() - part.rank();
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (whole[axis] != 1 && (axis < added || part[axis - added] == 1)) return true;
  }
  return false;
}

// `first` and the later nodes that can share its pass: those whose results feed one last node and nothing
// else.
std::vector<NodeId> fusable_nodes(NodeId first, const Lowering& lowering) {
  constexpr NodeId lookahead = 64;
  const Graph& graph = lowering.graph();
  const GraphIndex& index = lowering.region().index();
  std::vector<NodeId> nodes;
  const NodeId end = std::min(first + lookahead, static_cast<NodeId>(graph.nodes.size()));
  for (NodeId id = first; id < end && nodes.size() < ElementCompiler::max_nodes; ++id) {
    const Op& op = graph.nodes[id].op;
    const bool elementwise =
        op.is<op::Unary>() || op.is<op::Binary>() || op.is<op::Where>() || op.is<op::Cast>();
    if (elementwise && lowering.is_free(id) && supports(graph, graph.nodes[id], lowering.machine()))
      nodes.push_back(id);
  }
  // Going backwards, a node joins the pass that all its readers are in.
  std::vector<NodeId> last_of_pass(lookahead, no_node);
  const auto pass_of = [&](NodeId id) { return id < end ? last_of_pass[id - first] : no_node; };
  for (auto id = nodes.rbegin(); id != nodes.rend(); ++id) {
    const ValueId result = graph.nodes[*id].outputs[0];
    const auto readers = index.readers(result);
    const NodeId last = readers.empty() || index.is_output(result) ? no_node : pass_of(readers[0]);
    const bool joins =
        last != no_node &&
        std::all_of(readers.begin(), readers.end(), [&](NodeId reader) { return pass_of(reader) == last; }) &&
        !is_broadcast(graph[result].shape, graph[graph.nodes[last].outputs[0]].shape);
    last_of_pass[*id - first] = joins ? last : *id;
  }
  std::erase_if(nodes, [&](NodeId id) { return pass_of(id) != pass_of(first); });
  return nodes;
}

Result<Unit> lower(NodeId first, Lowering& lowering) {
  if (auto unit = lower_sum_of_squares(first, lowering)) return std::move(*unit);
  const Graph& graph = lowering.graph();
  Unit unit{.nodes = fusable_nodes(first, lowering)};
  ElementCompiler compiler(graph, lowering.machine().isa);
  for (const NodeId node : unit.nodes) compiler.add(graph.nodes[node]);
  unit.inputs = compiler.inputs();
  unit.outputs = graph.nodes[unit.nodes.back()].outputs;
  unit.kernel = std::make_unique<ElementwiseKernel>(compiler.finish(), lowering.machine().pool);
  return unit;
}

}  // namespace

std::span<const Rule> elementwise_rules() {
  static constexpr Rule rules[] = {{op::Unary::traits.name, supports, lower},
                                   {op::Binary::traits.name, supports, lower},
                                   {op::Where::traits.name, supports, lower},
                                   {op::Cast::traits.name, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::cpu

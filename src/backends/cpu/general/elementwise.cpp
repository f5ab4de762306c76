#include <algorithm>

#include <inlay/detail/support/config.hpp>

#include "src/backends/common/fusion.hpp"
#include "src/backends/cpu/general/element_compiler.hpp"
#include "src/backends/cpu/general/reductions.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr auto is_elementwise = is_one_of<op::Unary, op::Binary, op::Where, op::Cast>;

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

// `first` and the later nodes that can share its pass.
std::vector<NodeId> find_fusion(NodeId first, const Lowering& lowering) {
  constexpr NodeId lookahead = 64;
  const Graph& graph = lowering.graph();
  std::set<NodeId> candidates;
  const NodeId end = std::min(first + lookahead, static_cast<NodeId>(graph.nodes.size()));
  for (NodeId id = first; id < end && candidates.size() < ElementCompiler::max_nodes; ++id) {
    const Node& node = graph.nodes[id];
    if (is_elementwise(node) && lowering.is_free(id) && supports(graph, node, lowering.machine()))
      candidates.insert(id);
  }
  const auto shape_of = [&](NodeId id) -> const Shape& { return graph[graph.nodes[id].outputs[0]].shape; };
  return fusion_starting_among(lowering.region(), std::move(candidates),
                               [&](NodeId id, const std::set<NodeId>& group) {
                                 return !is_broadcast(shape_of(id), shape_of(*group.rbegin()));
                               });
}

INLAY_COLD Result<Unit> lower(NodeId first, Lowering& lowering) {
  if (auto unit = lower_sum_of_squares(first, lowering)) return std::move(*unit);
  const Graph& graph = lowering.graph();
  Unit unit{.nodes = find_fusion(first, lowering)};
  ElementCompiler compiler(graph, lowering.machine().isa);
  for (const NodeId node : unit.nodes) compiler.add(graph.nodes[node]);
  unit.inputs = compiler.inputs();
  unit.outputs = graph.nodes[unit.nodes.back()].outputs;
  unit.kernel = std::make_unique<ElementwiseKernel>(compiler.finish(), lowering.machine().pool);
  return unit;
}

}  // namespace

std::span<const Rule> elementwise_rules() {
  static constexpr Rule rules[] = {{is_elementwise, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::cpu

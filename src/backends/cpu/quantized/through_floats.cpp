// Whatever has no integer kernel: one step decodes its inputs into scratch memory, runs the float kernel, and
// encodes the results.

#include <algorithm>
#include <array>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// A graph of one node, with f32 in place of its quantised values.
struct FloatTwin {
  Graph graph;
  std::vector<ValueId> originals;  // by the twin's values
  std::vector<bool> converted;
};

Result<FloatTwin> twin_of(const Graph& graph, const Node& node) {
  FloatTwin twin;
  bool possible = true;
  const auto copy = [&](ValueId id, bool converts, bool is_output) {
    if (id == no_value) return no_value;
    Value value = graph[id];
    converts &= value.is_quantized();
    if (converts) {
      possible &= is_output ? TensorConversion::encodes(value) : TensorConversion::decodes(value);
      static_cast<TensorInfo&>(value) = {.shape = value.shape};
    }
    const auto copied = static_cast<ValueId>(twin.originals.size());
    if (is_output || !value.is_constant())
      (is_output ? twin.graph.outputs : twin.graph.inputs).push_back({value.name, copied});
    twin.graph.values.push_back(std::move(value));
    twin.originals.push_back(id);
    twin.converted.push_back(converts);
    return copied;
  };
  Node copied{.name = node.name, .op = node.op};
  for (const ValueId input : node.inputs) {
    // Products turn their constant weights, bias and slopes into floats once, as they pack them.
    const size_t position = copied.inputs.size();
    const bool packed = node.op.traits().numbers == Numbers::stored && position != op::product_x &&
                        position != op::product_residual && input != no_value && graph[input].is_constant();
    copied.inputs.push_back(copy(input, !packed, false));
  }
  for (const ValueId output : node.outputs) copied.outputs.push_back(copy(output, true, true));
  twin.graph.nodes.push_back(std::move(copied));
  if (!possible || std::count(twin.converted.begin(), twin.converted.end(), true) == 0)
    return no_integer_kernel(node);
  return twin;
}

class TwinRegion final : public Region {
 public:
  TwinRegion(const Graph& graph, Region& outer) : graph_(graph), index_(graph), outer_(outer) {}

  const Graph& graph() const override { return graph_; }
  const GraphIndex& index() const override { return index_; }
  std::span<const NodeId> nodes() const override { return {&only_node, 1}; }
  bool contains(NodeId node) const override { return node == only_node; }
  bool escapes(ValueId /*value*/) const override { return true; }
  Result<Memory> pack(const PackName& name, std::size_t bytes, FunctionRef<void(void*)> fill) override {
    return outer_.pack(name, bytes, fill);
  }

 private:
  static constexpr NodeId only_node = 0;

  const Graph& graph_;
  GraphIndex index_;
  Region& outer_;
};

// The inputs or the outputs of the float step.
struct Operands {
  struct Converted {
    size_t index;
    size_t offset;  // in the scratch memory
    TensorConversion conversion;
  };

  std::vector<Converted> converted;
  std::vector<Buffer> buffers;

  const Buffer* bind(const Buffer* given, Buffer scratch) {
    std::copy_n(given, buffers.size(), buffers.begin());
    for (const Converted& operand : converted) buffers[operand.index] = scratch + operand.offset;
    return buffers.data();
  }
};

struct TwinStep final : Step {
  Status run(const StepBuffers& buffers) override {
    const StepBuffers floats{inputs.bind(buffers.inputs, buffers.scratch),
                             outputs.bind(buffers.outputs, buffers.scratch), buffers.scratch + float_scratch};
    for (const auto& input : inputs.converted) {
      input.conversion.decode(buffers.inputs[input.index].host(), floats.inputs[input.index].host<float>());
    }
    INLAY_TRY(float_step->run(floats));
    for (const auto& output : outputs.converted) {
      output.conversion.encode(floats.outputs[output.index].host<float>(),
                               buffers.outputs[output.index].host());
    }
    return {};
  }

  std::unique_ptr<Step> float_step;
  Operands inputs;
  Operands outputs;
  size_t float_scratch = 0;
};

struct TwinKernel final : Kernel {
  TwinKernel(FloatTwin made, const Machine& target) : twin(std::move(made)), machine(target) {}

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    std::vector<TensorInfo> values;
    for (size_t id = 0; id < twin.originals.size(); ++id) {
      const TensorInfo& original = context[twin.originals[id]];
      values.push_back(twin.converted[id] ? TensorInfo{.shape = original.shape} : original);
    }
    auto step = std::make_unique<TwinStep>();
    const auto convert = [&](const std::vector<ValueId>& ids, std::span<const Argument> given,
                             Operands& operands) {
      std::vector<Argument> arguments(given.begin(), given.end());
      operands.buffers.resize(ids.size());
      for (size_t index = 0; index < ids.size(); ++index) {
        if (ids[index] == no_value || !twin.converted[ids[index]]) continue;
        arguments[index].type = DataType::f32;
        arguments[index].quantization = nullptr;
        operands.converted.push_back(
            {index, step->float_scratch, {context[twin.originals[ids[index]]], machine}});
        // The extra line is for kernels that read past their inputs.
        step->float_scratch +=
            round_up(to_size(arguments[index].count()) * sizeof(float), cache_line_bytes) + cache_line_bytes;
      }
      return arguments;
    };
    const std::vector<Argument> inputs = convert(unit.inputs, context.inputs, step->inputs);
    const std::vector<Argument> outputs = convert(unit.outputs, context.outputs, step->outputs);
    INLAY_ASSIGN(step->float_step, unit.kernel->plan({inputs, outputs, context.stream, values}));
    step->scratch_bytes = step->float_scratch + step->float_step->scratch_bytes;
    step->algorithm = step->float_step->algorithm + ", through floats";
    return step;
  }

  FloatTwin twin;
  const Machine& machine;
  Unit unit;  // of the twin
};

Status supports_twin(const Graph& graph, const Node& node, const Machine& machine) {
  const auto is_quantized = [&](ValueId id) { return id != no_value && graph[id].is_quantized(); };
  if (std::none_of(node.inputs.begin(), node.inputs.end(), is_quantized) &&
      std::none_of(node.outputs.begin(), node.outputs.end(), is_quantized)) {
    return no_integer_kernel(node);
  }
  // Floats would add up in another order on each processor.
  if (node.op.is<op::Reduce>() && sum_ratio(node.op, graph[node.inputs[0]], graph[node.outputs[0]]))
    return no_integer_kernel(node);
  INLAY_ASSIGN(const FloatTwin twin, twin_of(graph, node));
  return find_rule(twin.graph, twin.graph.nodes[0], machine).status();
}

Result<Unit> lower_twin(NodeId id, Lowering& lowering) {
  INLAY_ASSIGN(FloatTwin twin, twin_of(lowering.graph(), lowering.graph().nodes[id]));
  auto kernel = std::make_unique<TwinKernel>(std::move(twin), lowering.machine());
  TwinRegion region(kernel->twin.graph, lowering.region());
  INLAY_ASSIGN(std::vector<Unit> units, Lowering(region, lowering.machine()).run());
  kernel->unit = std::move(units[0]);
  const auto originals = [&](std::vector<ValueId> values) {
    for (ValueId& value : values) value = value == no_value ? no_value : kernel->twin.originals[value];
    return values;
  };
  Unit unit{.nodes = {id},
            .inputs = originals(kernel->unit.inputs),
            .outputs = originals(kernel->unit.outputs),
            .reads_past_inputs = kernel->unit.reads_past_inputs};
  unit.kernel = std::move(kernel);
  return unit;
}

template <class... Operators>
constexpr std::array<Rule, sizeof...(Operators)> twin_rules{
    Rule{is_one_of<Operators>, supports_twin, lower_twin}...};

}  // namespace

std::span<const Rule> through_floats_rules() {
  return twin_rules<op::Unary, op::Binary, op::Where, op::Pool, op::Resize, op::Reduce, op::ArgReduce,
                    op::Softmax, op::Normalize, op::GroupNormalize, op::CumSum, op::TopK, op::Conv,
                    op::ConvTranspose, op::MatMul, op::Attention>;
}

}  // namespace inlay::detail::cpu

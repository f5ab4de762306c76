// Float inputs times large weights that stay at their own width. Products of one input share a step.

#include <algorithm>

#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>

#include "src/backends/cpu/float/conv_problem.hpp"
#include "src/backends/cpu/float/gemm.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/integer_gemm.hpp"
#include "src/backends/cpu/quantized/narrow_weights.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// Smaller matrices fit in the nearest caches as floats, and are as fast that way.
constexpr std::int64_t least_weights = 1 << 14;
// With more pixels, a convolution is bound by arithmetic, and may join its neighbours in a block.
constexpr std::int64_t most_pixels = 16;
// Their results all take memory at once.
constexpr size_t most_products = 4;
// After the inputs of the first product come the weights of each, or a gap where those are packed.
constexpr size_t first_weights = op::product_slope + 1;

struct NarrowKernel final : Kernel {
  struct Part {
    NarrowMatrix matrix;
    GemmEpilogue epilogue;
    Memory packed;
  };

  explicit NarrowKernel(ThreadPool& threads) : pool(threads) {}
  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override;

  ThreadPool& pool;
  std::vector<Part> parts;
  bool gated = false;
};

class NarrowStep final : public Step {
 public:
  NarrowStep(const NarrowKernel& kernel, size_t rows)
      : kernel_(kernel), products_(products_of(kernel)), plan_(products_, kernel.gated, rows, kernel.pool) {
    scratch_bytes = plan_.scratch_bytes();
    reusable_inputs = kernel.parts[0].epilogue.reusable_inputs();
    algorithm = kernel.parts[0].matrix.description();
    if (kernel.parts.size() > 1)
      algorithm += kernel.gated ? ", gated" : text(", ", kernel.parts.size(), " products");
  }

  Status run(const StepBuffers& buffers) override {
    for (size_t i = 0; i < products_.size(); ++i) {
      const NarrowKernel::Part& part = kernel_.parts[i];
      products_[i].data =
          (part.packed.bytes != 0 ? part.packed.buffer : buffers.inputs[first_weights + i]).host();
      products_[i].epilogue = part.epilogue.bound(buffers);
      products_[i].out = part.epilogue.output(buffers);
      if (!kernel_.gated) products_[i].out.values = buffers.outputs[i].host<float>();
    }
    plan_.run(buffers.inputs[op::product_x].host<float>(), products_, buffers.scratch.host<std::byte>());
    return {};
  }

 private:
  static std::vector<NarrowProduct> products_of(const NarrowKernel& kernel) {
    std::vector<NarrowProduct> products(kernel.parts.size());
    for (size_t i = 0; i < products.size(); ++i) products[i].matrix = &kernel.parts[i].matrix;
    return products;
  }

  const NarrowKernel& kernel_;
  std::vector<NarrowProduct> products_;
  NarrowProducts plan_;
};

Result<std::unique_ptr<Step>> NarrowKernel::plan(const PlanContext& context) const {
  return std::make_unique<NarrowStep>(*this, to_size(context.outputs[0].count()) / parts[0].matrix.columns());
}

bool is_matrix_product(const Graph& graph, const Node& node) {
  const Shape x = with_least_batch(graph[node.inputs[op::product_x]].shape);
  const Shape& weights = graph[node.inputs[op::product_weights]].shape;
  if (node.op.is<op::MatMul>()) return weights.rank() == 2;
  return x.is_static() && x.count(0, x.rank() - 1) <= most_pixels &&
         ConvProblem(node, x, weights).is_pointwise();
}

Status supports_narrow(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const Value& weights = graph[node.inputs[op::product_weights]];
  if (const auto* product = node.op.as<op::BlockMatMul>()) {
    if (!is_constant(block_matrix_of(graph, node, product->format)) || weights.shape[0] == 0)
      return fail(ErrorCode::unsupported, "the CPU's ", node.op.label(), " needs constant weights");
    return check_float_gemm(graph, node);
  }
  if (!weights.is_constant() || weights.shape.count() < least_weights) return no_integer_kernel(node);
  const bool is_narrow =
      weights.is_quantized()
          ? is_byte(weights.type) && is_matrix_product(graph, node) && source_of(node, weights)
          : is_half(weights.type) && node.op.is<op::MatMul>() && weights.shape.rank() == 2;
  return is_narrow ? check_float_gemm(graph, node) : no_integer_kernel(node);
}

// Whether the node is a product for this file that reads nothing at run time but `x`.
bool can_join(const Lowering& lowering, NodeId id, ValueId x) {
  const Node& node = lowering.node(id);
  if (!lowering.is_free(id) || !is_one_of<op::MatMul, op::BlockMatMul>(node) ||
      node.inputs[op::product_x] != x)
    return false;
  const std::vector<ValueId> inputs = gemm_inputs(lowering.graph(), node);
  if (std::count(inputs.begin(), inputs.end(), no_value) + 1 != std::ssize(inputs)) return false;
  const Result<const Rule*> rule = find_rule(lowering.graph(), node, lowering.machine());
  return rule && ((*rule)->lower == lower_narrow ||
                  ((*rule)->lower == float_matmul_rules()[0].lower && is_shared_matrix(lowering, node)));
}

// The Mul that alone reads a product's result, and its other factor's node.
struct Gate {
  NodeId mul = no_node;
  NodeId partner = no_node;
};

Gate gate_of(const Lowering& lowering, NodeId id) {
  const Graph& graph = lowering.graph();
  const ValueId result = lowering.node(id).outputs[0];
  const NodeId reader = lowering.free_reader(result);
  const auto* binary = reader != no_node ? lowering.node(reader).op.as<op::Binary>() : nullptr;
  if (binary == nullptr || binary->function != BinaryFunction::mul || !binary->activation.is_identity())
    return {};
  const Node& mul = lowering.node(reader);
  const ValueId other = mul.inputs[mul.inputs[0] == result ? 1 : 0];
  const NodeId partner = lowering.region().index().producer(other);
  if (partner == no_node || lowering.free_reader(other) != reader ||
      graph[mul.outputs[0]].type != DataType::f32 ||
      !can_join(lowering, partner, lowering.node(id).inputs[op::product_x]) ||
      !graph[result].shape.has_rank() || graph[other].shape.back() != graph[result].shape.back())
    return {};
  return {reader, partner};
}

Status add_part(NodeId id, const NarrowWeights& weights, const Lowering& lowering, NarrowKernel& kernel,
                Unit& unit) {
  const Node& node = lowering.node(id);
  INLAY_ASSIGN(GemmEpilogue epilogue,
               GemmEpilogue::of(lowering, node, gemm_activation(node), weights.matrix().columns()));
  Memory packed;
  if (weights.is_packed()) {
    INLAY_ASSIGN(packed, weights.pack(lowering));
  }
  kernel.parts.push_back({weights.matrix(), std::move(epilogue), std::move(packed)});
  unit.nodes.push_back(id);
  unit.inputs.push_back(weights.is_packed() ? no_value : node.inputs[op::product_weights]);
  unit.outputs.push_back(node.outputs[0]);
  return {};
}

// Adds the other half of a gated layer, or else the other products of the same input.
Status add_siblings(NodeId id, const Lowering& lowering, NarrowKernel& kernel, Unit& unit) {
  const ValueId x = lowering.node(id).inputs[op::product_x];
  if (!can_join(lowering, id, x)) return {};
  const Gate gate = gate_of(lowering, id);
  std::span<const NodeId> candidates(&gate.partner, 1);
  if (gate.mul == no_node) {
    // Looking at all of very many readers would take quadratic time.
    const std::span<const NodeId> readers = lowering.region().index().readers(x);
    candidates = {std::upper_bound(readers.begin(), readers.end(), id), readers.end()};
    candidates = candidates.first(std::min(candidates.size(), 2 * most_products));
  }
  for (const NodeId other : candidates) {
    if (kernel.parts.size() == most_products || !can_join(lowering, other, x) ||
        (gate.mul == no_node && gate_of(lowering, other).mul != no_node))
      continue;
    const NarrowWeights weights = NarrowWeights::of(lowering, lowering.node(other));
    if (weights.matrix().shares_inputs(kernel.parts[0].matrix))
      INLAY_TRY(add_part(other, weights, lowering, kernel, unit));
  }
  kernel.gated = gate.mul != no_node && kernel.parts.size() == 2;
  if (kernel.gated) {
    unit.nodes.push_back(gate.mul);
    unit.outputs = lowering.node(gate.mul).outputs;
  }
  return {};
}

}  // namespace

bool is_shared_matrix(const Lowering& lowering, const Node& node) {
  constexpr std::int64_t least_shared_weights = 1 << 17;
  const ValueId id = node.inputs[op::product_weights];
  const Value& weights = lowering.graph()[id];
  if (!weights.is_constant() || weights.type != DataType::f32 || weights.shape.rank() != 2 ||
      weights.shape.count() < least_shared_weights)
    return false;
  // The other branch of a merged decoder has the same weights.
  const Enclosure* enclosure = lowering.region().enclosure();
  if (enclosure != nullptr && enclosure->graph.nodes[enclosure->node].op.is<op::If>()) return true;
  const std::span<const NodeId> readers = lowering.region().index().readers(id);
  return std::ranges::any_of(readers.first(std::min<size_t>(readers.size(), 16)),
                             [&](NodeId reader) { return lowering.node(reader).op.is<op::Gather>(); });
}

Result<Unit> lower_narrow(NodeId id, Lowering& lowering) {
  auto kernel = std::make_unique<NarrowKernel>(lowering.machine().pool);
  Unit unit{.inputs = gemm_inputs(lowering.graph(), lowering.node(id))};
  INLAY_TRY(add_part(id, NarrowWeights::of(lowering, lowering.node(id)), lowering, *kernel, unit));
  INLAY_TRY(add_siblings(id, lowering, *kernel, unit));
  unit.kernel = std::move(kernel);
  return unit;
}

std::span<const Rule> narrow_gemm_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Conv, op::MatMul, op::BlockMatMul>, supports_narrow, lower_narrow}};
  return rules;
}

}  // namespace inlay::detail::cpu

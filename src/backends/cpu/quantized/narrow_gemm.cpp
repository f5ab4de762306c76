// Float inputs times large quantised weights, which stay narrow in memory.

#include "kernels/cpu/narrow/narrow_matrix.hpp"
#include "src/backends/cpu/float/conv_problem.hpp"
#include "src/backends/cpu/float/gemm.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/integer_gemm.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// Smaller matrices fit in the nearest caches as floats, and are as fast that way.
constexpr std::int64_t least_weights = 1 << 14;
// With more pixels, a convolution is bound by arithmetic, and may join its neighbours in a block.
constexpr std::int64_t most_pixels = 16;

struct NarrowKernel final : Kernel {
  NarrowKernel(const Machine& machine, const NarrowSource& source, GemmEpilogue finish)
      : pool(machine.pool), matrix(machine.isa, source), epilogue(std::move(finish)) {}
  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override;

  ThreadPool& pool;
  NarrowMatrix matrix;
  GemmEpilogue epilogue;
  Memory packed;
};

class NarrowStep final : public Step {
 public:
  NarrowStep(const NarrowKernel& kernel, size_t rows) : kernel_(kernel), rows_(rows) {
    scratch_bytes = kernel.matrix.scratch_bytes(rows);
    reusable_inputs = kernel.epilogue.reusable_inputs();
    algorithm = text(kernel.matrix.bits(), "-bit weights");
  }

  Status run(const StepBuffers& buffers) override {
    kernel_.matrix.multiply(buffers.inputs[op::product_x].host<float>(), rows_,
                            kernel_.packed.buffer.host<std::byte>(), kernel_.epilogue.bound(buffers),
                            kernel_.epilogue.output(buffers), buffers.scratch.host<std::byte>(),
                            kernel_.pool);
    return {};
  }

 private:
  const NarrowKernel& kernel_;
  size_t rows_;
};

Result<std::unique_ptr<Step>> NarrowKernel::plan(const PlanContext& context) const {
  return std::make_unique<NarrowStep>(*this, to_size(context.outputs[0].count()) / matrix.columns());
}

// Nothing if the scales do not follow the columns, or blocks of the depth.
std::optional<NarrowSource> source_of(const Node& node, const Value& weights) {
  const Quantization& quantization = *weights.quantization;
  const int axis = channel_axis(node, weights.shape);
  const bool by_rows = axis == 0;
  const auto columns = to_size(weights.shape[axis]);
  const size_t depth = to_size(weights.shape.count()) / columns;
  NarrowSource source{.weights = weights.as<std::uint8_t>(),
                      .type = weights.type,
                      .depth = depth,
                      .columns = columns,
                      .depth_step = by_rows ? 1 : columns,
                      .column_step = by_rows ? depth : 1,
                      .scales = quantization.scales,
                      .zero_points = quantization.zero_points};
  if (quantization.per_tensor()) return source;
  if (quantization.block == 0) {
    source.scale_step = 1;
    return quantization.axis == axis ? std::optional(source) : std::nullopt;
  }
  source.scale_block = to_size(quantization.block);
  if (to_size(weights.shape[quantization.axis]) != depth || quantization.axis == axis ||
      source.scale_block % NarrowSource::least_block != 0) {
    return std::nullopt;
  }
  source.block_step = by_rows ? 1 : columns;
  source.scale_step = by_rows ? ceil_div(depth, source.scale_block) : 1;
  return source;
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
  if (!weights.is_constant() || !weights.is_quantized() || !is_byte(weights.type) ||
      weights.shape.count() < least_weights || !is_matrix_product(graph, node) || !source_of(node, weights)) {
    return no_integer_kernel(node);
  }
  return check_float_gemm(graph, node);
}

Result<Unit> lower_narrow(NodeId id, Lowering& lowering) {
  const Graph& graph = lowering.graph();
  const Node& node = graph.nodes[id];
  const NarrowSource source =
      source_of(node, graph[node.inputs[op::product_weights]]).value_or(NarrowSource());
  INLAY_ASSIGN(GemmEpilogue epilogue,
               GemmEpilogue::of(lowering, node, gemm_activation(node), source.columns));
  auto kernel = std::make_unique<NarrowKernel>(lowering.machine(), source, std::move(epilogue));
  const std::string layout =
      kernel->matrix.layout() + layout_name("from steps", source.depth_step, source.column_step);
  INLAY_ASSIGN(kernel->packed, lowering.pack(layout, {graph[node.inputs[op::product_weights]]},
                                             kernel->matrix.packed_bytes(), [&](void* packed) {
                                               kernel->matrix.pack(source, static_cast<std::byte*>(packed),
                                                                   kernel->pool);
                                             }));
  return Unit{.nodes = {id},
              .inputs = gemm_inputs(graph, node),
              .outputs = node.outputs,
              .kernel = std::move(kernel)};
}

}  // namespace

std::span<const Rule> narrow_gemm_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Conv>, supports_narrow, lower_narrow},
                                   {is_one_of<op::MatMul>, supports_narrow, lower_narrow}};
  return rules;
}

}  // namespace inlay::detail::cpu

// Rows of a block-quantised table. One that a product has too is read from that product's packed form.

#include <algorithm>

#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/quantized/narrow_weights.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

struct GatherKernel final : Kernel {
  GatherKernel(const op::BlockMatrix& matrix, ThreadPool& threads)
      : table(matrix), rows(matrix.codes->shape[0]), pool(threads) {}

  void read_row(std::int64_t row, float* to) const {
    if (!tied) return table.read_row(row, to);
    tied->layout().read_column(packed.buffer.host<std::byte>(), tied->levels(), to_size(row), to);
  }

  Status run(DataType type, const void* indices, size_t count, float* out) const {
    const auto index_at = [&](size_t i) { return element_as_integer(type, indices, to_signed(i)); };
    for (size_t i = 0; i < count; ++i) {
      if (index_at(i) < -rows || index_at(i) >= rows) return index_out_of_range(index_at(i), rows);
    }
    const auto depth = to_size(table.format.depth);
    pool.for_ranges(count, pool.threads_for(4 * count * depth),
                    [&](size_t begin, size_t end, size_t /*worker*/) {
                      for (size_t i = begin; i < end; ++i)
                        read_row((index_at(i) + rows) % rows, out + i * depth);
                    });
    return {};
  }

  Planned plan(const PlanContext& context) const override {
    return make_step(tied ? "rows of packed weights" : "rows of blocks", 0,
                     [this, type = context.inputs[0].type,
                      count = to_size(context.inputs[0].count())](const StepBuffers& buffers) {
                       return run(type, buffers.inputs[0].host(), count, buffers.outputs[0].host<float>());
                     });
  }

  op::BlockMatrix table;
  std::int64_t rows;
  ThreadPool& pool;
  std::optional<NarrowMatrix> tied;
  Memory packed;
};

Status supports_gather(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  if (is_constant(block_matrix_of(graph, node, node.op.as<op::BlockGather>()->format))) return {};
  return fail(ErrorCode::unsupported, "the CPU's ", node.op.label(), " needs a constant table");
}

// A product with the same matrix that this back end can run, or null.
const Node* tied_product(const Lowering& lowering, const Node& node, const op::BlockFormat& format) {
  constexpr size_t most_readers = 16;
  const std::span<const NodeId> readers = lowering.region().index().readers(node.inputs[op::block_codes]);
  for (const NodeId id : readers.first(std::min(readers.size(), most_readers))) {
    const Node& other = lowering.node(id);
    const auto* product = other.op.as<op::BlockMatMul>();
    const auto is_same = [&](size_t input) { return other.input(input) == node.input(input); };
    if (product != nullptr && product->format == format && is_same(op::block_codes) &&
        is_same(op::block_scales) && is_same(op::block_zero_points) && is_same(op::block_levels) &&
        find_rule(lowering.graph(), other, lowering.machine()))
      return &other;
  }
  return nullptr;
}

Result<Unit> lower_gather(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const op::BlockFormat& format = node.op.as<op::BlockGather>()->format;
  auto kernel = std::make_unique<GatherKernel>(block_matrix_of(lowering.graph(), node, format),
                                               lowering.machine().pool);
  const Node* product = tied_product(lowering, node, format);
  if (product == nullptr) return lowering.unit_of(id, std::move(kernel));
  const NarrowWeights weights = NarrowWeights::of(lowering, *product);
  kernel->tied = weights.matrix();
  INLAY_ASSIGN(kernel->packed, weights.pack(lowering));
  return Unit{
      .nodes = {id}, .inputs = {node.inputs[0]}, .outputs = node.outputs, .kernel = std::move(kernel)};
}

}  // namespace

std::span<const Rule> narrow_gather_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::BlockGather>, supports_gather, lower_gather}};
  return rules;
}

}  // namespace inlay::detail::cpu

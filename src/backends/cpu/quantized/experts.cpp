// Sorts tokens by the expert that they chose, so that each chosen expert is read once, and no other at all.
// Floats are read where the file has them.

#include <algorithm>

#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/experts.hpp>

#include "src/backends/cpu/quantized/narrow_weights.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// An expert takes this many rows at a time, which bounds the scratch memory.
constexpr size_t most_rows = 128;

struct ExpertKernel final : Kernel {
  ExpertKernel(ThreadPool& threads, NarrowMatrix form) : pool(threads), matrix(std::move(form)) {}
  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override;

  ThreadPool& pool;
  NarrowMatrix matrix;  // of any one expert
  size_t experts = 0;
  size_t expert_bytes = 0;
  bool has_bias = false;
  Memory packed;  // empty for floats
};

class ExpertStep final : public Step {
 public:
  ExpertStep(const ExpertKernel& kernel, const Shape& x, const Shape& y)
      : kernel_(kernel),
        pairs_(to_size(y.count(0, 2))),
        pairs_per_row_(x[1] == 1 ? to_size(y[1]) : 1),
        rows_(std::min(pairs_, most_rows)) {
    const auto take = [&](size_t bytes) {
      return std::exchange(scratch_bytes, scratch_bytes + round_up(bytes, cache_line_bytes));
    };
    const NarrowProduct product{&kernel.matrix};
    take(NarrowProducts::scratch_bytes({&product, 1}, false, rows_, kernel.pool));
    order_at_ = take(pairs_ * sizeof(size_t));
    inputs_at_ = take(rows_ * kernel.matrix.depth() * sizeof(float));
    results_at_ = take(rows_ * kernel.matrix.columns() * sizeof(float));
    algorithm = "chosen experts, " + kernel.matrix.description();
  }

  Status run(const StepBuffers& buffers) override {
    const auto* choices = buffers.inputs[op::expert_choices].host<std::int64_t>();
    auto* order = scratch<size_t>(buffers, order_at_);
    for (size_t pair = 0; pair < pairs_; ++pair) {
      if (to_size(choices[pair]) >= kernel_.experts)
        return index_out_of_range(choices[pair], to_signed(kernel_.experts));
      order[pair] = to_size(choices[pair]) * pairs_ + pair;
    }
    std::sort(order, order + pairs_);
    for (size_t first = 0, count = 0; first < pairs_; first += count) {
      const size_t expert = order[first] / pairs_;
      for (count = 0; count < rows_ && first + count < pairs_ && order[first + count] / pairs_ == expert;
           ++count)
        order[first + count] %= pairs_;
      multiply(buffers, expert, {order + first, count});
    }
    return {};
  }

 private:
  template <class T>
  static T* scratch(const StepBuffers& buffers, size_t offset) {
    return reinterpret_cast<T*>(buffers.scratch.host<std::byte>() + offset);
  }

  // A pair is a token and one of its choices: a row of the result.
  void multiply(const StepBuffers& buffers, size_t expert, std::span<const size_t> pairs) const {
    const size_t depth = kernel_.matrix.depth();
    const size_t columns = kernel_.matrix.columns();
    const auto input = [&](size_t pair) {
      return buffers.inputs[op::product_x].host<float>() + pair / pairs_per_row_ * depth;
    };
    const auto result = [&](size_t pair) { return buffers.outputs[0].host<float>() + pair * columns; };
    auto* inputs = scratch<float>(buffers, inputs_at_);
    auto* results = scratch<float>(buffers, results_at_);
    const bool gathers = pairs.size() > 1;
    for (size_t row = 0; gathers && row < pairs.size(); ++row)
      std::copy_n(input(pairs[row]), depth, inputs + row * depth);

    const Buffer& weights =
        kernel_.packed.bytes != 0 ? kernel_.packed.buffer : buffers.inputs[op::product_weights];
    NarrowProduct product{.matrix = &kernel_.matrix,
                          .data = weights.host<std::byte>() + expert * kernel_.expert_bytes,
                          .out = {gathers ? results : result(pairs[0])}};
    if (kernel_.has_bias)
      product.epilogue.bias = buffers.inputs[op::product_bias].host<float>() + expert * columns;
    NarrowProducts({&product, 1}, false, pairs.size(), kernel_.pool)
        .run(gathers ? inputs : input(pairs[0]), {&product, 1}, buffers.scratch.host<std::byte>());

    for (size_t row = 0; gathers && row < pairs.size(); ++row)
      std::copy_n(results + row * columns, columns, result(pairs[row]));
  }

  const ExpertKernel& kernel_;
  size_t pairs_;
  size_t pairs_per_row_;  // of the input
  size_t rows_;
  // In the scratch memory, after the product's own.
  size_t order_at_ = 0;
  size_t inputs_at_ = 0;
  size_t results_at_ = 0;
};

Result<std::unique_ptr<Step>> ExpertKernel::plan(const PlanContext& context) const {
  return std::make_unique<ExpertStep>(*this, context.inputs[op::product_x].shape, context.outputs[0].shape);
}

Status supports_experts(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  const op::BlockMatrix matrix = block_matrix_of(graph, node, node.op.as<op::ExpertMatMul>()->format);
  if (!matrix.codes->shape.is_static() || matrix.codes->shape.count() == 0)
    return fail(ErrorCode::unsupported,
                "the CPU's ExpertMatMul needs weights of a known size, and not empty");
  if (matrix.scales != nullptr && !is_constant(matrix))
    return fail(ErrorCode::unsupported, "the CPU's ExpertMatMul needs quantised weights to be constant");
  return {};
}

Result<std::unique_ptr<ExpertKernel>> pack_experts(const op::ExpertMatMul& op, const op::BlockMatrix& matrix,
                                                   size_t columns, const Lowering& lowering) {
  std::span<const float> levels;
  if (matrix.levels != nullptr) levels = {matrix.levels->as<float>(), size_t{1} << op.format.bits};
  const Machine& machine = lowering.machine();
  const NarrowMatrix all(machine.isa, source_of(matrix, 0, to_size(op.experts) * columns),
                         op.accuracy_level == 4, levels);
  auto kernel = std::make_unique<ExpertKernel>(machine.pool, all.part(columns));
  const CodeLayout& layout = kernel->matrix.layout();
  const size_t bytes = kernel->expert_bytes = round_up(layout.bytes(), cache_line_bytes);
  std::vector<TensorInfo> constants{*matrix.codes, *matrix.scales};
  if (matrix.zero_points != nullptr) constants.push_back(*matrix.zero_points);
  const auto fill = [&](void* packed) {
    for (size_t expert = 0; expert < to_size(op.experts); ++expert) {
      std::byte* to = static_cast<std::byte*>(packed) + expert * bytes;
      layout.pack(source_of(matrix, expert * columns, columns), to, machine.pool);
      std::fill(to + layout.bytes(), to + bytes, std::byte{});
    }
  };
  INLAY_ASSIGN(kernel->packed, lowering.pack(text(layout.name(), ", ", op.experts, " experts"),
                                             std::move(constants), to_size(op.experts) * bytes, fill));
  return kernel;
}

Result<Unit> lower_experts(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const op::ExpertMatMul& op = *node.op.as<op::ExpertMatMul>();
  const op::BlockMatrix matrix = block_matrix_of(lowering.graph(), node, op.format);
  const TensorInfo& weights = *matrix.codes;
  const auto columns = to_size(weights.shape[0] / op.experts);
  std::vector<ValueId> inputs(node.inputs.begin(), node.inputs.begin() + op::expert_choices + 1);
  std::unique_ptr<ExpertKernel> kernel;
  if (matrix.scales != nullptr) {
    INLAY_ASSIGN(kernel, pack_experts(op, matrix, columns, lowering));
    inputs[op::product_weights] = no_value;
  } else {
    const auto depth = to_size(weights.shape[1]);
    kernel = std::make_unique<ExpertKernel>(
        lowering.machine().pool, NarrowMatrix(lowering.machine().isa, weights.type, depth, columns, true));
    kernel->expert_bytes = columns * depth * size_of(weights.type);
  }
  kernel->experts = to_size(op.experts);
  kernel->has_bias = inputs[op::product_bias] != no_value;
  return Unit{
      .nodes = {id}, .inputs = std::move(inputs), .outputs = node.outputs, .kernel = std::move(kernel)};
}

}  // namespace

std::span<const Rule> expert_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::ExpertMatMul>, supports_experts, lower_experts}};
  return rules;
}

}  // namespace inlay::detail::cpu

#include "kernels/cpu/recurrent/linear_attention.hpp"

#include <inlay/ops/linear_attention.hpp>

#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// The heads of a tensor [batch, tokens, heads, size].
struct Heads {
  size_t count = 0;
  size_t size = 0;

  // Those of one sequence that go with head `head` of `all`, from `column` on.
  template <class T>
  PerToken<T> of(T* data, size_t first_token, size_t head, size_t all, size_t column = 0) const {
    return {data + (first_token * count + head * count / all) * size + column, count * size};
  }
};

class LinearAttentionStep final : public Step {
 public:
  explicit LinearAttentionStep(const NodePlanning& planning)
      : kernel_(linear_attention_kernel(planning.machine.isa)), pool_(planning.machine.pool) {
    for (size_t input = 0; input <= op::linear_beta; ++input) {
      if (!planning.has(input) || input == op::linear_state) continue;
      const Shape& shape = planning.input(input).shape;
      inputs_[input] = {to_size(shape[2]), count_of(shape, 3, shape.rank())};
    }
    const Shape& y = planning.output().shape;
    results_ = {to_size(y[2]), to_size(y[3])};
    tokens_ = to_size(y[1]);
    bands_ = ceil_div(results_.size, kernel_.band);
    tasks_ = to_size(y[0]) * inputs_[op::linear_values].count * bands_;
    const size_t depth = inputs_[op::linear_keys].size;
    threads_ = pool_.threads_for(tasks_ * tokens_ * depth * 12);
    worker_floats_ = round_up(depth * (kernel_.band + 1) + 1, cache_line_floats);
    scratch_bytes = threads_ * worker_floats_ * sizeof(float);
    algorithm = "recurrence by bands of columns";
  }

  Status run(const StepBuffers& buffers) override {
    pool_.for_each(tasks_, threads_,
                   [&](size_t task, size_t worker) { kernel_.run(band(buffers, task, worker)); });
    return {};
  }

 private:
  StateBand band(const StepBuffers& buffers, size_t task, size_t worker) const {
    const size_t heads = inputs_[op::linear_values].count;
    const size_t head = task / bands_ % heads;
    const size_t first_token = task / bands_ / heads * tokens_;
    const size_t column = task % bands_ * kernel_.band;
    const size_t depth = inputs_[op::linear_keys].size;
    const size_t state = task / bands_ * depth * results_.size + column;
    const auto input = [&](size_t index, size_t from = 0) -> PerToken<const float> {
      if (inputs_[index].count == 0) return {};
      return inputs_[index].of<const float>(buffers.inputs[index].host<float>(), first_token, head, heads,
                                            from);
    };
    return {.tokens = tokens_,
            .depth = depth,
            .width = results_.size,
            .columns = std::min(kernel_.band, results_.size - column),
            .queries = results_.count / heads,
            .decays = inputs_[op::linear_decay].size,
            .q = input(op::linear_queries),
            .k = input(op::linear_keys),
            .v = input(op::linear_values, column),
            .decay = input(op::linear_decay),
            .beta = input(op::linear_beta),
            .y = results_.of(buffers.outputs[0].host<float>(), first_token, head, heads, column),
            .before = buffers.inputs[op::linear_state].host<float>() + state,
            .after = buffers.outputs[1].host<float>() + state,
            .scratch = buffers.scratch.host<float>() + worker * worker_floats_};
  }

  const LinearAttentionKernel& kernel_;
  ThreadPool& pool_;
  Heads inputs_[op::linear_beta + 1];
  Heads results_;
  size_t tokens_ = 0;
  size_t bands_ = 0;
  size_t tasks_ = 0;
  size_t threads_ = 1;
  size_t worker_floats_ = 0;
};

Planned plan_linear_attention(const NodePlanning& planning) {
  return std::make_unique<LinearAttentionStep>(planning);
}

Status supports_linear_attention(const Graph& graph, const Node& node, const Machine& machine) {
  if (node.outputs.size() != 2)
    return fail(ErrorCode::unsupported, "the CPU's LinearAttention always gives its state");
  return supports_f32(graph, node, machine);
}

}  // namespace

std::span<const Rule> linear_attention_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::LinearAttention>, supports_linear_attention, lower_with<plan_linear_attention>}};
  return rules;
}

}  // namespace inlay::detail::cpu

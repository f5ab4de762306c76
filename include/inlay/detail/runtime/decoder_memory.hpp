#pragma once

#include <algorithm>
#include <vector>

#include <inlay/detail/binding/declared_state.hpp>
#include <inlay/detail/generate/caches.hpp>
#include <inlay/detail/generate/step_graph.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/runtime/runner_state.hpp>

namespace inlay::detail {

/// For a step that advances the whole batch.
inline constexpr std::size_t all_rows = static_cast<std::size_t>(-1);

/// One row of a tensor whose first axis is the batch.
inline TensorRef row_of(TensorRef tensor, std::size_t row, std::size_t batch) {
  if (row == all_rows) return tensor;
  tensor.shape[0] /= static_cast<std::int64_t>(batch);
  tensor.buffer = tensor.buffer + row * tensor.bytes();
  return tensor;
}

/// What a generator carries from step to step, on the model's device: caches, which steps append to in place,
/// and for each row any other state, which steps replace.
class DecoderMemory {
 public:
  DecoderMemory(RunnerState& runner, std::size_t batch) : runner_(runner), batch_(batch) {
    const Graph& graph = runner.execution().compilation.graph();
    const GraphIndex index(graph);
    const std::vector<PortInfo>& inputs = runner.model().info().inputs;
    const std::size_t first = context_inputs_of(graph) + step_inputs;
    has_variables_ = !graph.initial_state.empty();
    for (std::size_t input = first; input < inputs.size(); ++input) {
      const std::size_t output = 1 + input - first;
      runner.bindings().inputs[input].is_state = true;
      TensorRef tensor{inputs[input].type, inputs[input].shape, space()};
      for (int axis = 0; axis < tensor.shape.rank(); ++axis) {
        const bool is_batch = axis == 0 || inputs[input].dimension_names[axis] == batch_name;
        if (!is_number(tensor.shape[axis])) tensor.shape[axis] = is_batch ? 1 : 0;
      }
      if (inputs[input].name.starts_with(cache_prefix)) {
        tensor.shape[0] *= static_cast<std::int64_t>(batch);
        caches_.push_back({input, output, tensor, is_read_whole(graph, index, graph.outputs[output].value)});
      } else {
        runner.bindings().outputs[output].on_device = true;
        states_.push_back({input, output, tensor, std::vector<State::Row>(batch)});
      }
    }
  }

  /// Whether a token leaves a trace that only starting again undoes.
  bool has_states() const { return !states_.empty() || has_variables_; }
  bool has_variables() const { return has_variables_; }
  std::int64_t capacity() const { return capacity_; }

  /// Makes room for `wanted` tokens in each row, and keeps the first `kept`. A failure changes nothing.
  Status grow(std::int64_t wanted, std::int64_t kept) {
    // Every row of a cache then starts where a device can read it.
    constexpr std::int64_t granule = 128;
    const std::int64_t capacity = (wanted + granule - 1) / granule * granule;
    const RunContext& context = runner_.execution().context;
    std::vector<Cache> grown;
    std::uint64_t in_use = context.weight_bytes;
    for (const Cache& cache : caches_) {
      Cache& next = grown.emplace_back(cache);
      const bool fixed = is_number(runner_.model().info().inputs[cache.input].shape[time_axis]);
      if (!fixed) next.tensor.shape[time_axis] = capacity;
      const std::uint64_t bytes = byte_size(next.tensor.type, next.tensor.shape).value_or(oversized);
      INLAY_TRY(context.engines.check_limit(bytes, in_use));
      in_use += bytes;
      if (fixed && cache.memory.owner) continue;
      INLAY_ASSIGN(next.memory, context.engines.allocate(space(), bytes, MemoryRole::activations));
      next.tensor.buffer = next.memory.buffer;
      if (cache.is_read_whole) INLAY_TRY(clear(cache.input, next.tensor));
    }
    for (std::size_t i = 0; i < caches_.size(); ++i) {
      INLAY_TRY(copy_rows(caches_[i].tensor, grown[i].tensor, kept));
      // A copy on the host cannot fail, so there the old cache goes at once, and is never held twice.
      if (space() == host_space) caches_[i].memory = {};
    }
    caches_ = std::move(grown);
    capacity_ = capacity;
    return {};
  }

  /// Puts a row's states back to what they are before the first token.
  Status reset(std::size_t row) {
    const RunContext& context = runner_.execution().context;
    for (State& state : states_) {
      auto& [tensor, memory] = state.rows[row];
      tensor = state.initial;
      INLAY_ASSIGN(tensor.buffer, memory.reserve(context.engines, space(), tensor.bytes()));
      INLAY_TRY(clear(state.input, tensor));
    }
    return runner_.carried().reset();
  }

  /// Before a step. With states, it is of one row.
  Status bind(std::size_t row) {
    Bindings& bindings = runner_.bindings();
    for (const Cache& cache : caches_) {
      INLAY_TRY(bindings.lend_input(cache.input, row_of(cache.tensor, row, batch_)));
      INLAY_TRY(bindings.lend_output(cache.output, row_of(cache.tensor, row, batch_)));
    }
    for (const State& state : states_) INLAY_TRY(bindings.lend_input(state.input, state.rows[row].tensor));
    return {};
  }

  /// After a step that succeeded.
  Status advance(std::size_t row) {
    Execution& execution = runner_.execution();
    for (State& state : states_) {
      auto& [tensor, memory] = state.rows[row];
      INLAY_ASSIGN(tensor, execution.context.take_over(execution.program->output(state.output), memory));
    }
    return {};
  }

 private:
  struct Cache {
    std::size_t input;
    std::size_t output;
    TensorRef tensor;
    /// Set if steps read the rows that nothing has been written to, which must then be numbers.
    bool is_read_whole;
    Memory memory;
  };
  struct State {
    struct Row {
      TensorRef tensor;
      ReusedMemory memory;
    };
    std::size_t input;
    std::size_t output;
    TensorRef initial;
    std::vector<Row> rows;
  };

  Space space() const { return runner_.execution().compilation.main_space; }

  static bool is_read_whole(const Graph& graph, const GraphIndex& index, ValueId cache) {
    const std::span<const NodeId> readers = index.readers(cache);
    return std::any_of(readers.begin(), readers.end(), [&](NodeId id) {
      const Node& node = graph.nodes[id];
      return !node.op.is<op::GroupQueryAttention>() || node.input(op::attention_starts) == no_value;
    });
  }

  Status clear(std::size_t input, const TensorRef& tensor) {
    const PortInfo& port = runner_.model().info().inputs[input];
    if (space() == host_space) {
      fill_with_zeros(port, {tensor.type, tensor.shape, tensor.buffer.host()});
      return {};
    }
    INLAY_ASSIGN(AnyTensor zeros, AnyTensor::create(tensor.type, tensor.shape));
    fill_with_zeros(port, zeros);
    INLAY_TRY(runner_.execution().context.copy(space(), tensor.buffer,
                                               {tensor.type, tensor.shape, host_space, {zeros.data()}}));
    return runner_.execution().wait_for(space());
  }

  Status copy_rows(const TensorRef& from, const TensorRef& to, std::int64_t tokens) {
    if (from.buffer == to.buffer) return {};
    const Execution& execution = runner_.execution();
    const auto bytes = [&](std::int64_t rows) {
      return static_cast<std::size_t>(rows * to.shape[3]) * size_of(to.type);
    };
    Status copied;
    for (std::int64_t head = 0; head < to.shape.count(0, time_axis) && copied; ++head) {
      copied = transfer(execution.context.streams, space(), to.buffer + bytes(head * to.shape[time_axis]),
                        space(), from.buffer + bytes(head * from.shape[time_axis]), bytes(tokens));
    }
    INLAY_TRY(execution.wait_for(space()));
    return copied;
  }

  RunnerState& runner_;
  std::size_t batch_;
  std::vector<Cache> caches_;
  std::vector<State> states_;
  bool has_variables_ = false;
  std::int64_t capacity_ = 0;
};

}  // namespace inlay::detail

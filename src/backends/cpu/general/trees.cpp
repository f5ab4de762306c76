#include <algorithm>
#include <cstring>
#include <numeric>

#include <inlay/ops/trees.hpp>

#include "kernels/cpu/trees/forest.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// How a step goes through its rows.
struct TreeWork {
  size_t rows = 0;
  size_t row_length = 0;
  size_t threads = 1;
  // With none, each row goes alone through groups of trees.
  size_t blocks = 0;
  size_t key_bytes = 0;  // For each thread that has blocks, or for the one row.
};

TreeWork plan_work(const Shape& x, const std::vector<std::uint32_t>& depths, size_t group_bytes,
                   const ThreadPool& pool) {
  TreeWork work{.rows = to_size(x[0]), .row_length = to_size(x[1])};
  const size_t row_cycles =
      2 * std::accumulate(depths.begin(), depths.end(), depths.size()) + group_bytes / 8;
  size_t block_groups = 1;
  // Whichever way leaves fewer lanes idle.
  if (work.rows < walks && depths.size() > walks) {
    work.threads = pool.threads_for(row_cycles);
  } else {
    // A block's keys should stay in the cache beside a tree.
    constexpr size_t most_key_bytes = 128 << 10;
    const size_t groups = ceil_div(work.rows, walks);
    const size_t most_groups =
        std::clamp<size_t>(most_key_bytes / (group_bytes + 1), 1, most_block_rows / walks);
    work.threads = pool.threads_for(work.rows * row_cycles);
    work.blocks = std::min(round_up(ceil_div(groups, most_groups), work.threads), groups);
    block_groups = ceil_div(groups, work.blocks);
  }
  // Trees that are all leaves have no keys, but their lanes still need addresses.
  work.key_bytes =
      round_up(std::max<size_t>(block_groups * group_bytes, 1), cache_line_floats * sizeof(float));
  return work;
}

template <class Real>
void score_blocks(const Forest<Real>& forest, const TreeWork& work, ThreadPool& pool,
                  const StepBuffers& buffers) {
  pool.for_each(work.blocks, work.threads, [&](size_t block, size_t worker) {
    const size_t groups = ceil_div(work.rows, walks);
    const size_t first = part_start(groups, work.blocks, block) * walks;
    const size_t lanes = part_start(groups, work.blocks, block + 1) * walks - first;
    const size_t rows = std::min(lanes, work.rows - first);
    auto* const keys = (buffers.scratch + worker * work.key_bytes).template host<TreeKey<Real>>();
    // Spare lanes repeat the last row.
    for (size_t lane = 0; lane < lanes; ++lane) {
      forest.write_keys(buffers.inputs[0].host<Real>() + (first + std::min(lane, rows - 1)) * work.row_length,
                        keys + lane / walks * forest.group_keys() + lane % walks);
    }
    forest.score_rows(keys, rows, buffers.outputs[0].host<Real>() + first * forest.targets);
  });
}

template <class Real>
void score_each_row(const Forest<Real>& forest, const TreeWork& work, ThreadPool& pool,
                    const StepBuffers& buffers) {
  auto* const keys = buffers.scratch.host<TreeKey<Real>>();
  auto* const leaves = (buffers.scratch + work.key_bytes).template host<std::uint32_t>();
  for (size_t row = 0; row < work.rows; ++row) {
    forest.write_keys(buffers.inputs[0].host<Real>() + row * work.row_length, keys);
    pool.for_ranges(forest.depths.size() / walks, work.threads,
                    [&](size_t first, size_t end, size_t) { forest.find_leaves(keys, first, end, leaves); });
    forest.score_leaves(leaves, buffers.outputs[0].host<Real>() + row * forest.targets);
  }
}

std::span<const std::int32_t> integers_of(const TensorInfo& table) {
  return {table.as<std::int32_t>(), to_size(table.shape.count())};
}

// The records are no pack, since a pack may come from a file and they hold indices.
template <class Real>
class TreeKernel final : public Kernel {
 public:
  TreeKernel(const Graph& graph, const Node& node, Memory weights, ThreadPool& pool)
      : weights_(std::move(weights)), pool_(pool) {
    const auto table = [&](size_t input) -> const TensorInfo& { return graph[node.inputs[input]]; };
    forest_.arrange(integers_of(table(op::tree_roots)), integers_of(table(op::tree_nodes)),
                    table(op::tree_bounds).template as<Real>());
    const std::span<const std::int32_t> firsts = integers_of(table(op::tree_targets));
    if (std::ranges::any_of(firsts, [](std::int32_t first) { return first != 0; }))
      forest_.first_targets = std::vector<std::uint32_t>(firsts.begin(), firsts.end());
    forest_.weights = weights_.buffer.host<Real>();
    forest_.width = to_size(table(op::tree_weights).shape[1]);
    forest_.targets = to_size(node.op.as<op::TreeEnsemble>()->targets);
    forest_.largest = node.op.as<op::TreeEnsemble>()->largest;
  }

  Planned plan(const PlanContext& context) const override {
    const TreeWork work =
        plan_work(context.inputs[0].shape, forest_.depths, forest_.group_keys() * sizeof(Real), pool_);
    const bool by_rows = work.blocks != 0;
    return make_step(by_rows ? "eight rows at a time" : "eight trees at a time",
                     by_rows ? work.threads * work.key_bytes
                             : work.key_bytes + forest_.depths.size() * sizeof(std::uint32_t),
                     [this, work, by_rows](const StepBuffers& buffers) {
                       (by_rows ? score_blocks<Real> : score_each_row<Real>)(forest_, work, pool_, buffers);
                     });
  }

 private:
  Memory weights_;
  Forest<Real> forest_;
  ThreadPool& pool_;
};

Status supports(const Graph& graph, const Node& node, const Machine& machine) {
  const DataType type = graph[node.inputs[op::tree_x]].type;
  for (size_t input = op::tree_roots; input <= op::tree_targets; ++input) {
    const Value& table = graph[node.inputs[input]];
    if (!table.is_constant()) return fail(ErrorCode::unsupported, "the CPU takes only constant trees");
    if (is_half(table.type)) return no_kernel_for(node, table.type);
  }
  return is_half(type) ? no_kernel_for(node, type) : supports_plain(graph, node, machine);
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const TensorInfo& votes = lowering.graph()[node.inputs[op::tree_weights]];
  const size_t bytes = votes.view().bytes();
  INLAY_ASSIGN(Memory weights, lowering.pack("leaves", {votes}, bytes,
                                             [&](void* to) { std::memcpy(to, votes.data.get(), bytes); }));
  std::unique_ptr<Kernel> kernel;
  if (votes.type == DataType::f64) {
    kernel = std::make_unique<TreeKernel<double>>(lowering.graph(), node, weights, lowering.machine().pool);
  } else {
    kernel = std::make_unique<TreeKernel<float>>(lowering.graph(), node, weights, lowering.machine().pool);
  }
  Unit unit = lowering.unit_of(id, std::move(kernel));
  unit.inputs.resize(1);
  return unit;
}

}  // namespace

std::span<const Rule> tree_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::TreeEnsemble>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::cpu

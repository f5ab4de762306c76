// Concats with the slices, transposes and reshapes around them, as one launch that follows a table: channel
// shuffles, rolls, windows.

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include <inlay/ops/movement.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/common/fusion.hpp"
#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/ops/movement.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::size_t most_nodes = 24;
constexpr std::size_t most_sources = 4;

/// The kernel's argument.
struct Rearrangement {
  cl_uint4 runs, entries;
  std::array<cl_int, most_sources> block_sizes;
  cl_int items, length;
  std::array<cl_int, 2> unused{};
};

std::span<const ValueId> moved_inputs(const Node& node) {
  return std::span(node.inputs).first(node.op.is<op::Concat>() ? node.inputs.size() : 1);
}

bool only_moves(const Graph& graph, const Node& node) {
  const bool reshapes = node.op.kind() == OpKind::reshape && !node.op.is<op::Reinterpret>();
  if (!reshapes && !is_one_of<op::Concat, op::Slice, op::Transpose>(node)) return false;
  const auto is_sized = [&](ValueId id) {
    const Shape& shape = graph[id].shape;
    return shape.is_static() && shape.count() > 0 && shape.count() < 1 << 30;
  };
  const std::span<const ValueId> moved = moved_inputs(node);
  return is_sized(node.outputs[0]) && std::all_of(moved.begin(), moved.end(), is_sized) &&
         std::all_of(node.inputs.begin() + std::ssize(moved), node.inputs.end(),
                     [&](ValueId id) { return id == no_value || graph[id].is_constant(); });
}

/// Where each element of a result comes from. The result is `blocks` equal blocks, each made in the same way
/// from one block of every source, in runs of `length` elements that stay together.
class Origins {
 public:
  Origins(const Graph& graph, const std::vector<NodeId>& nodes)
      : graph_(graph), result_(graph.nodes[nodes.back()].outputs[0]) {
    for (const NodeId id : nodes) add(graph.nodes[id]);
    for (const auto& [value, move] : moves_) length = std::gcd(length, block_size(value));
    for (const ValueId source : sources) length = std::gcd(length, block_size(source));
  }

  std::int64_t block_size(ValueId value) const { return graph_[value].shape.count() / blocks; }
  std::int64_t entries() const { return block_size(result_) / length; }

  /// A run's place in its source's block, and in the top two bits that source.
  cl_uint entry(std::int64_t run) const {
    ValueId value = result_;
    std::int64_t index = run * length;
    for (auto move = moves_.find(value); move != moves_.end(); move = moves_.find(value))
      value = move->second.follow(index);
    const auto source = std::find(sources.begin(), sources.end(), value) - sources.begin();
    return static_cast<cl_uint>(source << 30 | index);
  }

  std::vector<ValueId> sources;
  std::int64_t blocks = 0;
  std::int64_t length = 0;

 private:
  struct Move {
    std::span<const ValueId> inputs;
    /// For a concat, the elements that each input gives to a row.
    std::vector<std::int64_t> widths;
    Walk view;
    std::int64_t offset = 0;

    /// The input that holds an element of the output. `index` becomes its place there.
    ValueId follow(std::int64_t& index) const {
      if (!widths.empty()) {
        const std::int64_t width = std::accumulate(widths.begin(), widths.end(), std::int64_t{0});
        std::int64_t column = index % width;
        std::size_t part = 0;
        while (column >= widths[part]) column -= widths[part++];
        index = index / width * widths[part] + column;
        return inputs[part];
      }
      if (view.strides.empty()) return inputs[0];
      std::int64_t rest = std::exchange(index, offset);
      for (int axis = 0; axis < view.sizes.rank(); rest /= view.sizes[axis++])
        index += rest % view.sizes[axis] * view.strides[0][axis];
      return inputs[0];
    }
  };

  void add(const Node& node) {
    Move move{moved_inputs(node)};
    const Shape& shape = graph_[node.outputs[0]].shape;
    if (const auto* concat = node.op.as<op::Concat>()) {
      const std::int64_t rows = shape.count(0, axis_of(concat->axis, shape));
      blocks = std::gcd(blocks, rows);
      for (const ValueId input : move.inputs)
        length = std::gcd(length, move.widths.emplace_back(graph_[input].shape.count() / rows));
    } else if (node.op.kind() == OpKind::strided) {
      add_view(node, move);
    }
    for (const ValueId input : move.inputs) {
      if (!moves_.contains(input) && std::find(sources.begin(), sources.end(), input) == sources.end())
        sources.push_back(input);
    }
    moves_.emplace(node.outputs[0], std::move(move));
  }

  void add_view(const Node& node, Move& move) {
    std::vector<const TensorInfo*> inputs(node.inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = node.inputs[i] == no_value ? nullptr : &graph_[node.inputs[i]];
    const Shape& whole = inputs[0]->shape;
    const Layout layout = node.op.view({inputs}, Layout::dense(whole), graph_[node.outputs[0]].shape);
    move.view = Walk::merged(layout.shape, {layout.strides});
    move.offset = layout.offset;
    const Shape& sizes = move.view.sizes;
    const Shape& strides = move.view.strides[0];
    blocks = std::gcd(blocks, sizes.back() * strides.back() == whole.count() ? sizes.back() : 1);
    length = std::gcd(length, std::gcd(strides[0] == 1 ? sizes[0] : 1, layout.offset));
    for (int axis = 1; axis < strides.rank(); ++axis) length = std::gcd(length, strides[axis]);
  }

  const Graph& graph_;
  ValueId result_;
  std::map<ValueId, Move> moves_;
};

/// A concat is a launch in any case, while views alone often cost none.
bool saves_launches(const Graph& graph, const std::vector<NodeId>& nodes) {
  const auto count = [&](OpKind kind) {
    return std::count_if(nodes.begin(), nodes.end(),
                         [&](NodeId id) { return graph.nodes[id].op.kind() == kind; });
  };
  return count(OpKind::compute) > 0 && count(OpKind::compute) + count(OpKind::strided) > 1;
}

/// Short runs from far apart are better turned in local memory, and a long table costs more than it saves.
bool suits_a_table(const Lowering& lowering, const Origins& origins) {
  const std::vector<ValueId>& sources = origins.sources;
  return sources.size() <= most_sources && origins.entries() <= (origins.length >= 16 ? 1 << 18 : 1 << 12) &&
         std::all_of(sources.begin(), sources.end(),
                     [&](ValueId id) { return lowering.storage(id) == lowering.storage(sources[0]); });
}

}  // namespace

Result<Unit> fuse_rearrangement(NodeId last, Lowering& lowering) {
  const Graph& graph = lowering.graph();
  if (!only_moves(graph, lowering.node(last))) return Unit();
  std::vector<NodeId> nodes = fusion_ending_at(
      lowering.region(), last, most_nodes,
      [&](NodeId id, const std::set<NodeId>&) { return only_moves(graph, graph.nodes[id]); });
  if (!saves_launches(graph, nodes)) return Unit();
  const Origins origins(graph, nodes);
  if (!suits_a_table(lowering, origins)) return Unit();

  INLAY_ASSIGN(const Program program,
               move_program(lowering, origins.sources[0], lowering.node(last).outputs[0]));
  // Not a pack, since those may come from any file and the kernel follows these offsets unchecked.
  std::vector<cl_uint> entries(origins.entries());
  for (std::int64_t run = 0; run < origins.entries(); ++run) entries[run] = origins.entry(run);
  INLAY_ASSIGN(const Memory table, lowering.context().upload(entries));
  const std::int64_t runs = divide_up(origins.length, 4);
  Rearrangement sizes{.runs = divisor(runs),
                      .entries = divisor(origins.entries()),
                      .items = static_cast<cl_int>(origins.blocks * origins.entries() * runs),
                      .length = static_cast<cl_int>(origins.length)};
  std::array<Slot, most_sources> sources;
  sources.fill(Slot::fixed());
  for (std::size_t i = 0; i < origins.sources.size(); ++i) {
    sources[i] = Slot::input(i);
    sizes.block_sizes[i] = static_cast<cl_int>(origins.block_size(origins.sources[i]));
  }
  const auto planner = [=](const PlanContext& /*plan*/, LaunchStep& step) {
    step.add(program, "rearrange")
        .bundle({Slot::output(0), Slot::fixed(table.buffer), sources[0], sources[1], sources[2], sources[3]})
        .args(sizes)
        .over(sizes.items);
    step.algorithm = "by table";
    return Status();
  };
  return lowering.unit(std::move(nodes), origins.sources, make_kernel(planner));
}

}  // namespace inlay::detail::opencl

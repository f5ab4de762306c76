#pragma once

#include <algorithm>

#include <inlay/detail/backend/reference.hpp>
#include <inlay/detail/partition/describe.hpp>
#include <inlay/detail/partition/region.hpp>
#include <inlay/detail/support/activity_frame.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/interruption.hpp>
#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/ops/control.hpp>

namespace inlay::detail {

/// What the programs of one model share while they are prepared.
struct Preparation {
  Engines& engines;
  Packs* packs;
  int& spoiled_by;
  int programs = 0;
  std::uint64_t weight_bytes = 0;
  SharedWeights weights;
  /// So that a constant with many readers is hashed once.
  ConstantMemo<std::string> sibling_keys;
};

class Partitioner {
 public:
  static Result<std::unique_ptr<Program>> prepare(Graph graph, Preparation& shared, std::size_t steady_inputs,
                                                  const Enclosure* enclosure = nullptr) {
    auto program = std::make_unique<Program>();
    program->id = shared.programs++;
    program->graph = std::move(graph);
    program->steady_inputs = steady_inputs;
    give_outputs_nodes(program->graph);
    cut_into_stages(*program);
    INLAY_TRY(Partitioner(*program, shared, enclosure).prepare_stages());
    return program;
  }

 private:
  static constexpr int unplaced = -1;
  static constexpr std::size_t always_kept_bytes = 1024;

  Partitioner(Program& program, Preparation& shared, const Enclosure* enclosure)
      : program_(program),
        graph_(program.graph),
        index_(graph_),
        enclosure_(enclosure),
        shared_(shared),
        engines_(shared.engines),
        engine_of_(graph_.nodes.size(), unplaced),
        reasons_(graph_.nodes.size()) {}

  /// An output that is an input, a constant or another output gets a view of its own, which the planner
  /// copies.
  static void give_outputs_nodes(Graph& graph) {
    std::vector<char> available(graph.values.size());
    for (const Node& node : graph.nodes) {
      for (const ValueId output : node.outputs) available[output] = 1;
    }
    for (Port& port : graph.outputs) {
      if (std::exchange(available[port.value], 0) != 0) continue;
      const Value source = graph[port.value];
      const auto view = static_cast<ValueId>(graph.values.size());
      graph.values.push_back({{source.type, source.shape, source.quantization}, port.name});
      graph.nodes.push_back({port.name, op::Reinterpret{}, {port.value}, {view}});
      port.value = view;
    }
  }

  Status prepare_stages() {
    // Before any kernel can note where a constant lies.
    SiblingWeights* const siblings = engines_.siblings;
    if (siblings != nullptr && !siblings->is_empty()) {
      for_large_constants([&](TensorInfo& constant, const std::string& key) {
        if (const std::optional<Memory> held = siblings->find(key)) constant.data = held->owner;
      });
    }
    INLAY_TRY(place_all());
    for (Stage& stage : program_.stages) {
      INLAY_TRY(stage.planned ? prepare_nodes(stage, stage.first, stage.end) : prepare_unplanned(stage));
    }
    INLAY_TRY(keep_needed_constants());
    if (siblings == nullptr) return {};
    for_large_constants([&](TensorInfo& constant, const std::string& key) {
      (void)siblings->find_or_make(key, [&]() -> Result<Memory> { return Memory{{}, 0, constant.data}; });
    });
    return {};
  }

  /// With the key under which the model's other signatures know each in the host's memory.
  void for_large_constants(FunctionRef<void(TensorInfo&, const std::string&)> visit) {
    const auto visit_large = [&](TensorInfo& tensor) {
      if (!tensor.is_constant() || tensor.view().bytes() <= always_kept_bytes) return;
      const PackName name{"as it is", {{tensor.type, tensor.shape, nullptr, tensor.data}}};
      const std::string* key = shared_.sibling_keys.find(name.layout, name.sources);
      if (key == nullptr)
        key = &shared_.sibling_keys.keep(name.layout, name.sources, engines_.siblings->key_of({}, name));
      visit(tensor, *key);
    };
    for (Value& value : program_.graph.values) visit_large(value);
    for (TensorInfo& initial : program_.graph.initial_state) visit_large(initial);
  }

  bool computes(NodeId id) const {
    const OpKind kind = graph_.nodes[id].op.kind();
    return program_.evaluated_in_plan[id] == 0 && kind != OpKind::reshape && kind != OpKind::control;
  }

  /// Reports every node that no engine takes, not only the first.
  Status place_all() {
    constexpr int most_listed = 20;
    std::string listed;
    int refused = 0;
    for (NodeId id = 0; id < static_cast<NodeId>(graph_.nodes.size()); ++id) {
      if (!computes(id) || place(id) || ++refused > most_listed) continue;
      listed += text("\n  '", graph_.nodes[id].name, "' (", graph_.nodes[id].op.label(), "): ", reasons_[id]);
    }
    if (refused == 0) return {};
    bool any_open = false;
    for (int engine = 0; engine < engines_.size(); ++engine) any_open |= engines_[engine].unavailable.ok();
    if (!any_open) {
      return fail(engines_[0].unavailable.error().code, "back end '", engines_[0].id,
                  "' is not available, and fallback is off: ", engines_[0].unavailable.error().message);
    }
    return fail(ErrorCode::unsupported, "the chosen back ends cannot run ", refused,
                refused == 1 ? " node" : " nodes", ", and fallback is off:", listed,
                refused > most_listed ? "\n  ..." : "");
  }

  /// Moves the node on to the next engine that takes it.
  bool place(NodeId id) {
    while (++engine_of_[id] < engines_.size()) {
      const Status taken = offer(graph_.nodes[id], engine_of_[id]);
      if (taken) return true;
      note_refusal(id, taken.error().message);
    }
    return false;
  }

  void note_refusal(NodeId id, const std::string& why) {
    reasons_[id] += text(reasons_[id].empty() ? "" : "; ", engines_[engine_of_[id]].id, ": ", why);
  }

  Status offer(const Node& node, int index) {
    const Engine& engine = engines_[index];
    for (const std::string& excluded : engine.exclude) {
      if (excluded == node.name || excluded_operator(excluded) == node.op.label() ||
          (excluded == "Gemm" && node.op.is<op::MatMul>())) {
        return fail(ErrorCode::unsupported, "'", excluded, "' is in ", engine.id, ".exclude");
      }
    }
    INLAY_TRY(engines_.open(index));
    if (program_.id != 0 && !engine.target->capabilities().control_flow)
      return fail(ErrorCode::unsupported, "it takes nothing inside an If or a Loop");
    const OperatorScope named(node.name, node.op.label());
    if (node.op.kind() != OpKind::dynamic) return engine.target->supports(graph_, node);
    return engine.target->dynamic_kernel(graph_, node) != nullptr
               ? Status()
               : fail(ErrorCode::unsupported, "the size of its result depends on the data");
  }

  Status prepare_nodes(Stage& stage, NodeId first, NodeId end) {
    for (NodeId id = first; id < end; ++id) {
      if (program_.evaluated_in_plan[id] != 0) continue;
      if (!computes(id)) {
        stage.tasks.push_back(ProgramRegion::view_task(id, graph_.nodes[id]));
        continue;
      }
      std::vector<NodeId> nodes = region_from(id, end);
      id = nodes.back();
      INLAY_TRY(prepare_region(stage, nodes));
    }
    return {};
  }

  std::vector<NodeId> region_from(NodeId first, NodeId end) const {
    std::vector<NodeId> nodes;
    for (NodeId id = first; id < end && (!computes(id) || engine_of_[id] == engine_of_[first]); ++id) {
      if (program_.evaluated_in_plan[id] == 0) nodes.push_back(id);
    }
    while (!computes(nodes.back())) nodes.pop_back();
    return nodes;
  }

  Status prepare_region(Stage& stage, const std::vector<NodeId>& nodes) {
    const int engine = engine_of_[nodes.front()];
    ProgramRegion region(program_, index_, nodes, engines_, engine, shared_.weight_bytes, shared_.packs,
                         shared_.weights, enclosure_);
    Result<std::vector<Task>> tasks = try_region(region, engines_[engine]);
    if (tasks) {
      for (const void* elements : region.packed_weights()) shared_.packs->only_packed(engine, elements);
      for (Task& task : *tasks) {
        if (!task.is_view()) {
          task.engine = engine;
          describe(task, graph_);
          task.reason = reasons_[task.main_node];
        }
        stage.tasks.push_back(std::move(task));
      }
      return {};
    }
    INLAY_TRY(check_interruption());
    Error error = tasks.error();
    if (error.code == ErrorCode::limit_exceeded) return error;
    if (region.has_released()) {
      shared_.spoiled_by = engine;
      return error;
    }
    for (const NodeId id : nodes) {
      if (!computes(id)) continue;
      note_refusal(id, "preparing failed: " + error.message);
      if (place(id)) continue;
      error.message = text("back end '", engines_[engine].id, "' failed to prepare: ", error.message);
      return error;
    }
    return prepare_nodes(stage, nodes.front(), nodes.back() + 1);
  }

  Result<std::vector<Task>> try_region(ProgramRegion& region, const Engine& engine) {
    INLAY_ASSIGN(std::vector<Unit> units, engine.target->prepare(region));
    INLAY_ASSIGN(std::vector<Task> tasks, region.schedule(std::move(units)));
    shared_.weight_bytes += region.packed_bytes();
    if (engine.space != host_space) {
      for (const Task& task : tasks) {
        if (task.is_view()) continue;
        const Node& first = graph_.nodes[task.nodes.front()];
        const OperatorScope named(first.name, first.op.label());
        INLAY_TRY(make_resident(task.inputs, engine.space));
      }
    }
    return tasks;
  }

  Status make_resident(const std::vector<ValueId>& inputs, Space space) {
    for (const ValueId input : inputs) {
      if (input == no_value || !graph_[input].is_constant() || program_.resident.contains({input, space}))
        continue;
      INLAY_ASSIGN(const Memory memory, hold(graph_[input], space));
      program_.resident[{input, space}] = memory;
    }
    return {};
  }

  /// Counts a constant that steps read as it is, and copies it to a device; once, however many branches and
  /// values share it.
  Result<Memory> hold(const TensorInfo& constant, Space space) {
    const PackName name{text("as it is in ", space),
                        {{constant.type, constant.shape, nullptr, constant.data}}};
    if (const auto earlier = shared_.weights.find(any_engine, name)) return earlier->memory;
    const AnyView view = constant.view();
    INLAY_TRY(count_weights(view.bytes()));
    Memory memory;
    if (space != host_space && (shared_.packs == nullptr || !shared_.packs->measures())) {
      const auto upload = [&] { return engines_.upload(space, view.data, view.bytes()); };
      SiblingWeights* const siblings = engines_.siblings;
      INLAY_ASSIGN(memory,
                   siblings != nullptr
                       ? siblings->find_or_make(siblings->key_of(engines_.device_name(space), name), upload)
                       : upload());
    }
    shared_.weights.add(any_engine, name, {memory});
    return memory;
  }

  Status count_weights(std::uint64_t bytes) {
    INLAY_TRY(engines_.check_limit(bytes, shared_.weight_bytes));
    shared_.weight_bytes += bytes;
    return {};
  }

  Status prepare_unplanned(Stage& stage) {
    Node& node = program_.graph.nodes[stage.first];
    std::vector<std::shared_ptr<const Graph>> subgraphs;
    // The node lets go of its subgraphs, and with them of their unpacked weights.
    if (const auto* choice = node.op.as<op::If>()) {
      subgraphs = {choice->then_branch, choice->else_branch};
      node.op = op::If{};
    } else if (const auto* loop = node.op.as<op::Loop>()) {
      subgraphs = {loop->body};
      node.op = op::Loop{nullptr, loop->carried, loop->joined};
    } else if (node.op.kind() != OpKind::control) {
      stage.tasks.push_back({{{stage.first}, node.inputs, node.outputs},
                             engine_of_[stage.first],
                             stage.first,
                             fused_label(node),
                             reasons_[stage.first]});
    }
    const Enclosure enclosure{graph_, stage.first, enclosure_};
    for (const auto& subgraph : subgraphs) {
      INLAY_ASSIGN(stage.subprograms.emplace_back(), prepare(*subgraph, shared_, 0, &enclosure));
    }
    return {};
  }

  /// Drops the constants that now exist only in packed form, and copies those that a step reads past the end
  /// of.
  Status keep_needed_constants() {
    enum : char { unread, read, read_past };
    std::vector<char> use(graph_.values.size(), unread);
    const auto mark = [&](ValueId value, char how) {
      if (value != no_value) use[value] = std::max(use[value], how);
    };
    for (const Stage& stage : program_.stages) {
      for (NodeId id = stage.first; id < stage.end; ++id) {
        const Node& node = graph_.nodes[id];
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
          if (!stage.planned || !computes(id) || feeds_shape(node, i)) mark(node.inputs[i], read);
        }
      }
      for (const Task& task : stage.tasks) {
        if (task.is_view() || engines_[task.engine].space != host_space) continue;
        for (const ValueId input : task.inputs) mark(input, task.reads_past_inputs ? read_past : read);
      }
    }
    std::shared_ptr<const void> released;
    for (std::size_t id = 0; id < use.size(); ++id) {
      Value& value = program_.graph.values[id];
      if (!value.is_constant()) continue;
      const std::size_t bytes = value.view().bytes();
      if (bytes > always_kept_bytes &&
          (value.data.owner_before(released) || released.owner_before(value.data))) {
        release_pages(released = value.data);
      }
      if (use[id] == unread) {
        if (bytes > always_kept_bytes) value.data = nullptr;
        continue;
      }
      INLAY_TRY(bytes > always_kept_bytes ? hold(value, host_space).status() : count_weights(bytes));
      if (use[id] != read_past) continue;
      INLAY_ASSIGN(const AnyTensor padded, AnyTensor::copy_of(value.view()));
      value.data = padded.storage();
    }
    return {};
  }

  Program& program_;
  const Graph& graph_;
  GraphIndex index_;
  const Enclosure* enclosure_;
  Preparation& shared_;
  Engines& engines_;
  std::vector<int> engine_of_;
  std::vector<std::string> reasons_;
};

INLAY_INLINE Result<PreparedProgram> prepare_program(Graph graph, std::size_t steady_inputs, Engines& engines,
                                                     Packs* packs, int& spoiled_by) {
  if (packs != nullptr) INLAY_TRY(packs->attach(engines));
  Preparation shared{engines, packs, spoiled_by};
  INLAY_ASSIGN(std::unique_ptr<Program> program,
               Partitioner::prepare(std::move(graph), shared, steady_inputs));
  // Even a signature that computes nothing may be handed state on the device of the first back end.
  if (engines.siblings != nullptr) (void)engines.open(0);
  if (packs != nullptr) INLAY_TRY(packs->settle());
  return PreparedProgram{std::move(program), shared.weight_bytes};
}

}  // namespace inlay::detail

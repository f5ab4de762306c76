#pragma once

#include <algorithm>

#include <inlay/detail/partition/program.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/custom.hpp>

namespace inlay::detail {

class StageCutter {
 public:
  explicit StageCutter(Program& program)
      : program_(program),
        graph_(program.graph),
        stage_of_(graph_.values.size(), -1),
        derivable_(graph_.values.size()),
        needed_in_(graph_.values.size(), -1),
        listed_in_(graph_.values.size(), -1),
        exported_(graph_.values.size()) {}

  void cut() {
    program_.evaluated_in_plan.assign(graph_.nodes.size(), 0);
    const NodeId first_varying = find_first_varying();
    for (NodeId id = 0; id < static_cast<NodeId>(graph_.nodes.size()); ++id) {
      if (id == first_varying) program_.steady_stages = program_.stages.size();
      append(id, id == first_varying);
    }
    for (int stage = 0; stage < std::ssize(program_.stages); ++stage) {
      if (program_.stages[stage].planned) find_shape_arithmetic(stage);
      list_inputs(stage);
    }
    for (const Port& port : graph_.outputs) export_value(port.value);
  }

 private:
  int current() const { return static_cast<int>(program_.stages.size()) - 1; }

  /// The first node that reads an input which is not steady.
  NodeId find_first_varying() const {
    if (program_.steady_inputs == 0) return 0;
    std::vector<char> varies(graph_.values.size());
    for (const Port& port : std::span(graph_.inputs).subspan(program_.steady_inputs)) varies[port.value] = 1;
    const auto found = std::find_if(graph_.nodes.begin(), graph_.nodes.end(), [&](const Node& node) {
      return std::any_of(node.inputs.begin(), node.inputs.end(),
                         [&](ValueId input) { return input != no_value && varies[input] != 0; });
    });
    return static_cast<NodeId>(found - graph_.nodes.begin());
  }

  /// Whether the node is never evaluated in a plan, whatever its inputs.
  static bool must_run(const Node& node) {
    return node.op.kind() == OpKind::product || node.op.is<op::Custom>();
  }

  /// Whether the planner could work `value` out for the current stage, from shapes and from inputs small
  /// enough to be part of a plan's key.
  bool is_derivable(ValueId value) const {
    constexpr std::int64_t most_key_elements = 16;
    if (value == no_value || graph_[value].is_constant()) return true;
    if (stage_of_[value] == current()) return derivable_[value] != 0;
    return graph_[value].shape.is_static() && graph_[value].shape.count() <= most_key_elements;
  }

  /// Whether an output shape depends on data that the current stage has yet to compute.
  bool waits_for_data(const Node& node) const {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (feeds_shape(node, i) && !is_derivable(input) && stage_of_[input] == current()) return true;
    }
    return false;
  }

  void append(NodeId id, bool begins_stage) {
    const Node& node = graph_.nodes[id];
    const OpKind kind = node.op.kind();
    const bool planned = kind != OpKind::dynamic && kind != OpKind::control;
    if (program_.stages.empty() || begins_stage || !planned || !program_.stages.back().planned ||
        waits_for_data(node)) {
      program_.stages.push_back({.first = id, .planned = planned});
    }
    program_.stages.back().end = id + 1;
    const bool derivable =
        kind == OpKind::shape ||
        (!must_run(node) && std::all_of(node.inputs.begin(), node.inputs.end(),
                                        [&](ValueId input) { return is_derivable(input); }));
    for (const ValueId output : node.outputs) {
      stage_of_[output] = current();
      derivable_[output] = derivable ? 1 : 0;
    }
  }

  void find_shape_arithmetic(int stage) {
    const NodeId first = program_.stages[stage].first;
    const NodeId end = program_.stages[stage].end;
    std::vector<char>& evaluated = program_.evaluated_in_plan;
    const auto needed = [&](ValueId value) { return needed_in_[value] == stage; };
    for (NodeId id = end - 1; id >= first; --id) {
      const Node& node = graph_.nodes[id];
      evaluated[id] =
          node.op.kind() == OpKind::shape || std::any_of(node.outputs.begin(), node.outputs.end(), needed)
              ? 1
              : 0;
      if (node.op.kind() == OpKind::shape) continue;
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (node.inputs[i] != no_value && (evaluated[id] != 0 || feeds_shape(node, i)))
          needed_in_[node.inputs[i]] = stage;
      }
    }
    // What follows from shapes alone, such as positions and causal masks, is also the same in every run of a
    // plan.
    for (NodeId id = first; id < end; ++id) {
      const Node& node = graph_.nodes[id];
      bool from_shapes = false;
      bool from_data = must_run(node);
      for (const ValueId input : node.inputs) {
        if (input != no_value && !graph_[input].is_constant())
          (needed(input) ? from_shapes : from_data) = true;
      }
      const bool only_shape_inputs = node.op.traits().shape_inputs % 2 == 1;
      if ((from_shapes || only_shape_inputs) && !from_data) evaluated[id] = 1;
      if (evaluated[id] == 0) continue;
      for (const ValueId output : node.outputs) needed_in_[output] = stage;
    }
  }

  void list_inputs(int index) {
    Stage& stage = program_.stages[index];
    for (NodeId id = stage.first; id < stage.end; ++id) {
      for (const ValueId input : graph_.nodes[id].inputs) {
        if (input == no_value || graph_[input].is_constant()) continue;
        if (stage_of_[input] == index || listed_in_[input] == index) continue;
        listed_in_[input] = index;
        stage.inputs.push_back(input);
        stage.keyed.push_back(needed_in_[input] == index ? 1 : 0);
        export_value(input);
      }
    }
  }

  void export_value(ValueId value) {
    if (stage_of_[value] < 0 || exported_[value] != 0) return;
    exported_[value] = 1;
    program_.stages[stage_of_[value]].outputs.push_back(value);
  }

  Program& program_;
  const Graph& graph_;
  std::vector<int> stage_of_;
  std::vector<char> derivable_;
  /// The latest stage whose plan holds the value's elements.
  std::vector<int> needed_in_;
  std::vector<int> listed_in_;
  std::vector<char> exported_;
};

INLAY_INLINE void cut_into_stages(Program& program) { StageCutter(program).cut(); }

}  // namespace inlay::detail

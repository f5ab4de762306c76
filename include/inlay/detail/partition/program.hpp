#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <inlay/detail/partition/engine.hpp>
#include <inlay/detail/partition/packs.hpp>

namespace inlay::detail {

/// A back end's unit, or a `reshape` node that no unit covers, which has no kernel.
struct Task : Unit {
  int engine = -1;
  NodeId main_node = no_node;
  std::string op;      ///< As NodeInfo reports it.
  std::string reason;  ///< Why earlier engines declined.

  bool is_view() const { return kernel == nullptr; }
};

struct Program;

/// Nodes that are planned together; or one `dynamic` or `control` node, which is not planned at all.
struct Stage {
  NodeId first = 0;
  NodeId end = 0;
  bool planned = true;

  /// What it reads that is neither its own nor constant, and what of its own is read later.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Per input: whether its elements, and not only its shape, decide the plan.
  std::vector<char> keyed;
  std::vector<Task> tasks;

  /// The branches of an If, or the body of a Loop.
  std::vector<std::unique_ptr<Program>> subprograms;
};

/// A graph with each node given to a back end and prepared. Immutable once built, and shared by runners.
struct Program {
  /// Numbers the programs of one model.
  int id = 0;
  /// Constants that nothing needs after preparing have lost their data. Each output is written by a node.
  Graph graph;
  /// Per node: whether it is shape arithmetic, which the planner evaluates.
  std::vector<char> evaluated_in_plan;
  std::vector<Stage> stages;
  /// How many of the first inputs seldom change, and how many of the first stages read no others.
  std::size_t steady_inputs = 0;
  std::size_t steady_stages = 0;
  /// Device copies of the constants that steps read.
  std::map<std::pair<ValueId, Space>, Memory> resident;
};

/// Cuts `program.graph` into stages, and finds its shape arithmetic.
void cut_into_stages(Program& program);

struct PreparedProgram {
  std::unique_ptr<Program> program;
  std::uint64_t weight_bytes = 0;
};

/// Gives each node to the first engine that takes it, and has the engines prepare their regions.
/// If an engine fails after freeing weights, `spoiled_by` names it: the model must be imported again to fall
/// back. `packs` may be null.
Result<PreparedProgram> prepare_program(Graph graph, std::size_t steady_inputs, Engines& engines,
                                        Packs* packs, int& spoiled_by);

/// Pointers to a node's inputs within `values`, which is indexed by ValueId.
template <class Values>
void gather_inputs(const Node& node, const Values& values, std::vector<const TensorInfo*>& inputs) {
  inputs.clear();
  for (const ValueId id : node.inputs) inputs.push_back(id == no_value ? nullptr : &values[id]);
}

inline bool feeds_shape(const Node& node, std::size_t input) {
  return input < 32 && ((node.op.traits().shape_inputs >> input) & 1U) != 0;
}

}  // namespace inlay::detail

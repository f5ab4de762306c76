#pragma once

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/plan/plan.hpp>

// Fills in what a model tells about itself.

namespace inlay::detail {

/// Lists the steps that compute, those of subprograms included.
class NodeLister {
 public:
  /// `plan`, if there is one, shows which of the first stage's copies turned out to be views.
  static std::vector<NodeInfo> list(const Program& program, const Engines& engines, const Plan* plan) {
    NodeLister lister(engines);
    if (plan != nullptr) {
      for (const Task& task : program.stages[0].tasks) lister.skipped_.insert(&task);
      for (const StepRecord& record : plan->records) lister.skipped_.erase(record.task);
    }
    lister.add(program);
    return std::move(lister.nodes_);
  }

 private:
  explicit NodeLister(const Engines& engines) : engines_(engines) {}

  void add(const Program& program) {
    std::unordered_map<ValueId, std::vector<std::size_t>> writers;
    for (const Stage& stage : program.stages) {
      for (const auto& subprogram : stage.subprograms) add(*subprogram);
      for (const Task& task : stage.tasks) {
        std::vector<std::size_t> sources;
        for (const ValueId input : task.inputs) {
          const auto found = writers.find(input);
          if (found != writers.end())
            sources.insert(sources.end(), found->second.begin(), found->second.end());
        }
        std::sort(sources.begin(), sources.end());
        sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
        if (task.engine >= 0 && !skipped_.contains(&task)) {
          nodes_.push_back({program.graph.nodes[task.main_node].name, task.op, engines_[task.engine].id,
                            task.reason, sources});
          sources = {nodes_.size() - 1};
        }
        // Views pass their sources on, and a long chain of them would take quadratic time.
        constexpr std::ptrdiff_t most_passed_on = 64;
        sources.erase(sources.begin(), sources.end() - std::min(std::ssize(sources), most_passed_on));
        for (const ValueId output : task.outputs) {
          if (output != no_value) writers[output] = sources;
        }
      }
    }
  }

  const Engines& engines_;
  std::unordered_set<const Task*> skipped_;
  std::vector<NodeInfo> nodes_;
};

inline MemoryNeeds memory_needs(std::uint64_t weight_bytes, const Plan* plan) {
  MemoryNeeds needs{weight_bytes};
  if (plan == nullptr) return needs;
  for (const Plan::Sizes& sizes : plan->sizes) {
    needs.arena_bytes += sizes.arena;
    needs.scratch_bytes += sizes.scratch;
  }
  needs.peak_live_bytes = plan->peak_live_bytes;
  return needs;
}

}  // namespace inlay::detail

#pragma once

#include "src/backends/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// The lowering of a node with nothing to prepare. Its step is made from (node, plan context, machine).
template <class PlannedStep>
Result<Unit> lower_planned(NodeId id, Lowering& lowering) {
  class Planner final : public Kernel {
   public:
    Planner(const Node& node, const Machine& machine) : node_(node), machine_(machine) {}
    Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
      return std::make_unique<PlannedStep>(node_, context, machine_);
    }

   private:
    const Node& node_;
    const Machine& machine_;
  };
  return lowering.unit_of(id, std::make_unique<Planner>(lowering.graph().nodes[id], lowering.machine()));
}

}  // namespace inlay::detail::cpu

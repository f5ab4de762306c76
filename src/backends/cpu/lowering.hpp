#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <inlay/detail/backend/region.hpp>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/thread_pool.hpp"

namespace inlay::detail::cpu {

enum class GemmChoice : std::uint8_t { automatic, own, xnnpack };

// What a model's kernels run on. It outlives them.
struct Machine {
  Isa isa;
  ThreadPool& pool;
  GemmChoice gemm;
};

class Lowering;

// One way to run an operator.
struct Rule {
  std::string_view op;  // its `traits.name`
  Status (*supports)(const Graph& graph, const Node& node, const Machine& machine);
  // Only for a node that `supports` accepted. The unit may also cover later nodes that are still free.
  Result<Unit> (*lower)(NodeId node, Lowering& lowering);
};

// The first rule that supports a node, or the reason that the last one for its operator gave.
Result<const Rule*> find_rule(const Graph& graph, const Node& node, const Machine& machine);

// A region on its way to units. Nodes are lowered in order.
class Lowering {
 public:
  Lowering(Region& region, const Machine& machine);

  Result<std::vector<Unit>> run();

  Region& region() const { return region_; }
  const Graph& graph() const { return region_.graph(); }
  const Machine& machine() const { return machine_; }

  // Whether a node lies in the region, and no unit covers it yet.
  bool is_free(NodeId node) const { return node != no_node && region_.contains(node) && !covered_[node]; }
  // The free node that alone reads `value`, or `no_node`.
  NodeId free_reader(ValueId value) const;

  // Region::pack for this machine. `layout` must cover every choice that was made for the processor or the
  // shapes, since the bytes may come from a file or from another node.
  Result<Memory> pack(std::string_view layout, std::vector<TensorInfo> sources, size_t bytes,
                      FunctionRef<void(void*)> fill) const;

  // The unit of one node whose kernel takes the node's own inputs and outputs.
  Unit unit_of(NodeId node, std::unique_ptr<Kernel> kernel) const;

 private:
  Region& region_;
  const Machine& machine_;
  std::vector<bool> covered_;
};

}  // namespace inlay::detail::cpu

#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <inlay/detail/api/options.hpp>
#include <inlay/detail/backend/region.hpp>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/thread_pool.hpp"
#include "src/backends/common/lowering.hpp"
#include "src/backends/common/rules.hpp"

namespace inlay::detail::cpu {

enum class GemmChoice : std::uint8_t { automatic, own, xnnpack };

class Tuner;

// What a model's kernels run on. It outlives them.
struct Machine {
  Isa isa;
  ThreadPool& pool;
  GemmChoice gemm;
  Precision precision;
  Tuner* tuner;  // null unless there are tunings to use or to make
};

class Lowering;

using Rule = BasicRule<Lowering, Machine>;

// The first rule that supports a node, or the reason that the last one for its operator gave.
Result<const Rule*> find_rule(const Graph& graph, const Node& node, const Machine& machine);

// The weights that are packed after some others, and so are most likely used next. A product fetches their
// start while it ends.
class NextWeights {
 public:
  template <class T>
  const T* start() const {
    return static_cast<const T*>(start_ ? *start_ : nullptr);
  }

 private:
  friend class Lowering;

  std::shared_ptr<const void*> start_;
};

// Nodes are lowered in order, so a unit may also cover later nodes that are still free.
class Lowering : public RegionLowering {
 public:
  Lowering(Region& region, const Machine& machine) : RegionLowering(region), machine_(machine) {}

  Result<std::vector<Unit>> run();

  const Machine& machine() const { return machine_; }

  // Region::pack for this machine. `layout` must cover every choice that was made for the processor or the
  // shapes, since the bytes may come from a file or from another node.
  Result<Memory> pack(std::string_view layout, std::vector<TensorInfo> sources, size_t bytes,
                      FunctionRef<void(void*)> fill) const;

  // Those that follow the last pack.
  NextWeights next_weights() const;

  // The unit of one node whose kernel takes the node's own inputs and outputs.
  Unit unit_of(NodeId node, std::unique_ptr<Kernel> kernel) const;

 private:
  const Machine& machine_;
  mutable NextWeights awaited_;
};

}  // namespace inlay::detail::cpu

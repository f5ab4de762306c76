#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <inlay/detail/backend/kernel.hpp>
#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/support/function_ref.hpp>

namespace inlay {

/// The If or Loop that has a graph as its branch or body. It and the control nodes before it have let go of
/// their subgraphs.
struct Enclosure {
  const Graph& graph;
  NodeId node;
  const Enclosure* outer;
};

/// Says what a pack holds. Equal names must mean equal bytes.
struct PackName {
  /// Everything but the sources that decides the bytes, or how a kernel reads them. A stored pack is used
  /// only under the same text.
  std::string layout;
  /// All the constants that it is made from. A model holds one pack per name, unless there are none.
  std::vector<TensorInfo> sources;
};

/// Consecutive nodes of a graph that were all given to one back end.
class Region {
 public:
  virtual ~Region() = default;

  virtual const Graph& graph() const = 0;
  virtual const GraphIndex& index() const = 0;
  /// Null in the model's main graph.
  virtual const Enclosure* enclosure() const { return nullptr; }
  /// In order: the nodes that the back end accepted, which its units must cover, and the `reshape` nodes
  /// among them, which a unit may cover but need not. Shape arithmetic is left out.
  virtual std::span<const NodeId> nodes() const = 0;
  virtual bool contains(NodeId node) const = 0;
  /// Whether the elements of `value`, or of a view of it, are read outside the region or leave the graph.
  virtual bool escapes(ValueId value) const = 0;

  /// Memory for packed weights, on the back end's device if it has one. `fill` writes all `bytes` to aligned
  /// host memory, and must do nothing else: it is skipped where the result was made or stored earlier.
  virtual Result<Memory> pack(const PackName& name, std::size_t bytes, FunctionRef<void(void*)> fill) = 0;
  /// A pack that is not shared, and whose layout the target's fingerprint and options decide.
  Result<Memory> pack(std::size_t bytes, FunctionRef<void(void*)> fill) { return pack({}, bytes, fill); }
  /// For weights that a back end rearranges on its device: what `make` gives, or gave earlier in this load
  /// under the same name.
  virtual Result<Memory> share(const PackName& /*name*/, FunctionRef<Result<Memory>()> make) {
    return make();
  }
  /// Optional: says that `unit` is complete, so that constants which it alone has packed are freed at once
  /// and not when the model is ready.
  virtual void release_weights(const Unit& /*unit*/) {}
};

}  // namespace inlay

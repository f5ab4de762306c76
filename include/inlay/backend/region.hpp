#pragma once

#include <cstddef>
#include <span>

#include <inlay/backend/kernel.hpp>
#include <inlay/graph/graph.hpp>
#include <inlay/support/function_ref.hpp>

namespace inlay {

/// Consecutive nodes of a graph that were all given to one back end.
class Region {
 public:
  virtual ~Region() = default;

  virtual const Graph& graph() const = 0;
  virtual const GraphIndex& index() const = 0;
  /// In order: the nodes that the back end accepted, which its units must cover, and the `reshape` nodes
  /// among them, which a unit may cover but need not. Shape arithmetic is left out.
  virtual std::span<const NodeId> nodes() const = 0;
  virtual bool contains(NodeId node) const = 0;
  /// Whether the elements of `value`, or of a view of it, are read outside the region or leave the graph.
  virtual bool escapes(ValueId value) const = 0;

  /// Memory for packed weights, on the back end's device if it has one. `fill` writes all `bytes` to aligned
  /// host memory, and must do nothing else: it is skipped where the result was stored earlier.
  virtual Result<Memory> pack(std::size_t bytes, FunctionRef<void(void*)> fill) = 0;
  /// Optional: says that `unit` is complete, so that constants which it alone has packed are freed at once
  /// and not when the model is ready.
  virtual void release_weights(const Unit& /*unit*/) {}
};

}  // namespace inlay

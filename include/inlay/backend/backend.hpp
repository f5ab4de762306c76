#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <inlay/backend/device.hpp>
#include <inlay/backend/device_info.hpp>
#include <inlay/backend/kernel.hpp>
#include <inlay/backend/settings.hpp>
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

/// A back end set up for one model. It outlives that model's kernels, streams and device memory.
class Target {
 public:
  virtual ~Target() = default;

  /// Success, or an error whose message says why not. Dimensions, and even ranks, may be unknown, and a yes
  /// holds for whatever they turn out to be. Not asked about `reshape`, `shape`, `dynamic` or `control`
  /// nodes.
  virtual Status supports(const Graph& graph, const Node& node) const = 0;
  /// On failure the region's nodes go to the next back end.
  virtual Result<std::vector<Unit>> prepare(Region& region) = 0;
  /// Makes one runner's stream.
  virtual Result<std::unique_ptr<Stream>> stream() { return std::make_unique<Stream>(); }
  /// Null if the back end works on host memory.
  virtual Device* device() { return nullptr; }
};

/// A way to run nodes. One object serves all models of a runtime, from any thread, and outlives their
/// targets: thread pools and contexts live here. Constructing one must be cheap; devices open on first use.
class Backend {
 public:
  virtual ~Backend() = default;

  /// The name in `backends`, and the key of its options.
  virtual std::string id() const = 0;
  /// Asks `settings` for every key that the back end knows, and touches no device.
  virtual void check_options(Settings& /*settings*/) const {}
  /// What it could run on.
  virtual std::vector<DeviceInfo> devices() = 0;
  /// Called with options that passed check_options. An error makes the model fall back.
  virtual Result<std::unique_ptr<Target>> open(Settings& settings) = 0;
};

}  // namespace inlay

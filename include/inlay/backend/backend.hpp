#pragma once

#include <memory>
#include <string>
#include <vector>

#include <inlay/detail/api/capabilities.hpp>
#include <inlay/detail/api/device_info.hpp>
#include <inlay/detail/backend/context.hpp>
#include <inlay/detail/backend/device.hpp>
#include <inlay/detail/backend/kernel.hpp>
#include <inlay/detail/backend/region.hpp>
#include <inlay/detail/backend/settings.hpp>

namespace inlay {

/// Runs a `dynamic` node on host memory, as `Op::run` does. It may ask `scratch` once for aligned memory.
using DynamicKernel = Status (*)(const Op& op, OpInputs inputs, const OpOutputs& outputs,
                                 FunctionRef<Result<void*>(std::size_t bytes)> scratch);

/// A back end set up for one model. It outlives that model's kernels, streams and device memory.
class Target {
 public:
  virtual ~Target() = default;

  /// Success, or an error whose message says why not. Dimensions, and even ranks, may be unknown, and a yes
  /// holds for whatever they turn out to be. Not asked about `reshape`, `shape`, `dynamic` or `control`
  /// nodes.
  virtual Status supports(const Graph& graph, const Node& node) const = 0;
  /// For a node whose output sizes depend on the data, which is in no region. Null declines it.
  virtual DynamicKernel dynamic_kernel(const Graph& /*graph*/, const Node& /*node*/) const { return nullptr; }
  /// On failure the region's nodes go to the next back end.
  virtual Result<std::vector<Unit>> prepare(Region& region) = 0;
  /// Makes one runner's stream.
  virtual Result<std::unique_ptr<Stream>> stream() { return std::make_unique<Stream>(); }
  /// Names all that prepared data depends on besides the graph and the options: instruction set, device,
  /// driver, the back end's own version. Empty means that nothing may be reused.
  virtual std::string fingerprint() const { return {}; }
  /// Whether nothing but a `fill` of Region::pack reads the elements of this product's constant weights
  /// (input 1). They are then left out of what is stored, and read as zeros when the packed form is reused.
  virtual bool only_packs_weights(const Graph& /*graph*/, const Node& /*node*/) const { return false; }
  virtual Capabilities capabilities() const { return {}; }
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
  /// Called once by each runtime that the back end is added to, so it must be cheap. May give null. The back
  /// end outlives it.
  virtual std::unique_ptr<BackendContext> make_context() { return nullptr; }
};

}  // namespace inlay

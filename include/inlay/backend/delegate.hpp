#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <inlay/backend/backend.hpp>

namespace inlay {

/// The options under a delegate's id as text, sorted by key. `precision` and `fast_math` are always there.
using CompileSpecs = std::vector<std::pair<std::string, std::string>>;

/// A compiled region that is ready to run. It is destroyed with its model, and before its delegate.
class DelegateHandle {
 public:
  virtual ~DelegateHandle() = default;

  /// The arguments are dense host memory with every size known, in the order of the region's inputs and
  /// outputs. Calls on one handle never overlap.
  virtual Status execute(std::span<const AnyView> inputs, std::span<const AnyMutableView> outputs) = 0;
};

/// A back end that compiles whole regions to bytes of its own, which Inlay keeps in the cache and in `.inlay`
/// files. Called from any thread.
class Delegate {
 public:
  virtual ~Delegate() = default;

  /// As for a Backend.
  virtual std::string id() const = 0;
  virtual void check_options(Settings& /*settings*/) const {}
  virtual Capabilities capabilities() const { return {}; }
  /// Models fall back unless it is available. The `backend` field is filled in.
  virtual DeviceInfo device() { return {}; }
  /// Names all that a blob depends on besides its region and specs. With an empty one, no blob is kept.
  virtual std::string version() const = 0;

  /// Success, or why not. Unless a node is quantised, what Inlay had fused into it comes as nodes of its own.
  virtual Status supports(const Graph& graph, const Node& node, const CompileSpecs& specs) const = 0;
  /// `region` has only nodes that were accepted, holds its weights as constants, and lasts only for the call.
  virtual Result<std::vector<std::byte>> compile(const Graph& region, const CompileSpecs& specs) = 0;
  /// `blob` may come from another process, is not aligned, and lasts only for the call.
  virtual Result<std::unique_ptr<DelegateHandle>> initialize(std::span<const std::byte> blob,
                                                             const CompileSpecs& specs) = 0;
};

/// What to give to Runtime::add_backend.
std::shared_ptr<Backend> make_backend(std::shared_ptr<Delegate> delegate);

}  // namespace inlay

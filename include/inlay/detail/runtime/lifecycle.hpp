#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <inlay/detail/runtime/runtime_state.hpp>
#include <inlay/detail/support/function_ref.hpp>

namespace inlay::detail {

/// Gives a model its id and its back ends, and tells their contexts when it comes and goes. One call at a
/// time.
class Lifecycle {
 public:
  using Prepare = FunctionRef<Status(std::vector<std::shared_ptr<Backend>> backends)>;

  /// Set before `prepare` is called.
  std::uint64_t id() const { return id_; }

  /// Checks the options and calls `prepare`, which must leave no target behind if it fails.
  Status load(RuntimeState& runtime, const Options& options, Prepare prepare);
  /// Calls `release`, which destroys the model's targets, unless a context refuses. Does nothing unless the
  /// model is loaded.
  Status unload(FunctionRef<void()> release) { return unload(release, true); }
  /// The same for a destructor, where a refusal counts for nothing.
  void discard(FunctionRef<void()> release) { (void)unload(release, false); }

 private:
  Status unload(FunctionRef<void()> release, bool refusable);

  std::uint64_t id_ = 0;
  bool loaded_ = false;
  Registry registry_;
};

}  // namespace inlay::detail

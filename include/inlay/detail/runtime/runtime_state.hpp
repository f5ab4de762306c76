#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include <inlay/backend/backend.hpp>
#include <inlay/detail/support/notes.hpp>
#include <inlay/ops/custom.hpp>

namespace inlay::detail {

class Scheduler;

/// A back end as one runtime holds it.
struct Registration {
  std::string id;
  std::shared_ptr<Backend> backend;
  /// May be null. After the back end, so that it is destroyed first.
  std::unique_ptr<BackendContext> context;
  /// The shared library that it came from, if any.
  const void* library = nullptr;
};

using Registry = std::vector<std::shared_ptr<const Registration>>;

/// Checks the options of these back ends; with `complete`, those of any other are errors too.
Status check_backend_options(const Registry& registry, const Options& given, bool complete);

/// What a Runtime points at.
class RuntimeState {
 public:
  explicit RuntimeState(Options defaults);
  /// The built-in ones and the runtime's plug-ins. Called once, before any other thread knows the runtime.
  Status add_first_backends();

  Registry registry() const;
  /// Adds the plug-ins that only this model asks for to its copy of the registry.
  Status add_own_plugins(Registry& registry, const Options& given) const;
  /// The first fallback, which others are measured against.
  std::string baseline() const;
  /// Those of `registry` that a model with these options may use, in order.
  Result<std::vector<std::shared_ptr<Backend>>> backends_for(const Registry& registry,
                                                             const Options& given) const;
  Result<std::shared_ptr<const Registration>> find(std::string_view id) const;
  Status add(std::shared_ptr<Backend> backend);
  Status remove(std::string_view id);
  Status add(CustomOperator definition);
  /// `given` within the runtime's limit and trust, with the runtime's custom operators before its own.
  Result<Options> complete(Options given) const;

  const Options options;
  std::atomic<std::uint64_t> last_model_id = 0;
  /// What `"backends": "auto"` has found.
  Notes choices;
  /// Made by the first asynchronous run.
  std::shared_ptr<Scheduler> scheduler;
  std::mutex scheduler_mutex;

 private:
  mutable std::mutex mutex_;
  Registry registry_;
  CustomOperators operators_;
  std::vector<std::string> fallbacks_;
};

}  // namespace inlay::detail

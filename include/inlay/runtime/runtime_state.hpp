#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include <inlay/backend/backend.hpp>

namespace inlay::detail {

/// What a Runtime points at.
class RuntimeState {
 public:
  explicit RuntimeState(Options defaults);

  /// Checks the options of the back ends that exist so far; with `complete`, any others are errors too.
  Status check(const Options& given, bool complete) const;
  /// The back ends that a model with these options may use, in order.
  Result<std::vector<std::shared_ptr<Backend>>> backends_for(const Options& given) const;
  std::vector<std::shared_ptr<Backend>> backends() const;
  Status add(std::shared_ptr<Backend> backend);
  Status remove(std::string_view id);

  const Options options;
  std::atomic<std::uint64_t> last_model_id = 0;

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Backend>> backends_;
  std::vector<std::string> fallbacks_;
};

}  // namespace inlay::detail

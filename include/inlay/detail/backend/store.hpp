#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include <inlay/detail/memory/shared_bytes.hpp>

namespace inlay {

/// What one back end keeps from one load of a model to the next, in the cache or in a `.inlay` file:
/// programs, tunings, compiled regions. It holds only what was kept for the same graph, options (`shapes`
/// aside) and Target::fingerprint, and so nothing until Backend::open has returned. Called from any thread.
class Store {
 public:
  /// Starts the key of anything that is run, or believed, without a check: machine code, or that a trial was
  /// passed. A `.inlay` file gives these only if the application trusts it.
  static constexpr std::string_view code_prefix = "code ";

  virtual ~Store() = default;

  /// The bytes start on a boundary of `host_alignment`.
  virtual std::optional<SharedBytes> find(std::string_view key) = 0;
  /// Copies `bytes`. It cannot fail: what could not be kept is not found next time.
  virtual void keep(std::string_view key, std::span<const std::byte> bytes) = 0;
};

}  // namespace inlay

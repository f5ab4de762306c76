#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include <inlay/detail/backend/region.hpp>
#include <inlay/detail/partition/shared_weights.hpp>

namespace inlay::detail {

/// The weights that the loaded signatures of one file hold. Each signature is imported by itself, so weights
/// are known by their contents. It keeps none alive, and any thread may call it.
class SiblingWeights {
 public:
  /// Gives a hash that is long enough to stand for the bytes.
  using Hash = std::string (*)(std::span<const std::byte> bytes);

  explicit SiblingWeights(Hash hash) : hash_(hash) {}

  /// Bytes as they are, on a device as Engines::device_name has it.
  std::string key_of(const std::string& device, std::span<const std::byte> bytes) const {
    return text(device, ' ', hash_(bytes));
  }
  /// What is made there from constants. Empty if that cannot be told from their elements and shapes.
  std::string key_of(const std::string& device, const PackName& name) const {
    std::string key = text(device, ' ', name.layout);
    for (const TensorInfo& source : name.sources) {
      if (!source.is_constant()) return {};
      key += text(' ', source.type, source.shape, hash_({source.as<std::byte>(), source.view().bytes()}));
      if (const auto& scales = source.quantization) {
        key += text(scales->axis, ' ', scales->block, hash_(std::as_bytes(std::span(scales->scales))),
                    hash_(std::as_bytes(std::span(scales->zero_points))));
      }
    }
    return name.sources.empty() ? std::string() : key;
  }

  bool is_empty() const {
    const std::scoped_lock lock(mutex_);
    return held_.empty();
  }

  std::optional<Memory> find(const std::string& key) const {
    const std::scoped_lock lock(mutex_);
    const auto found = held_.find(key);
    return found == held_.end() ? std::nullopt : found->second.lock();
  }

  /// What a sibling holds under that key, or else what `make` gives.
  Result<Memory> find_or_make(const std::string& key, FunctionRef<Result<Memory>()> make) {
    if (const std::optional<Memory> held = find(key)) return *held;
    INLAY_ASSIGN(Memory made, make());
    const std::scoped_lock lock(mutex_);
    if (!key.empty() && made.owner) held_.insert_or_assign(key, WeakMemory(made));
    return made;
  }

 private:
  Hash hash_;
  mutable std::mutex mutex_;
  std::map<std::string, WeakMemory> held_;
};

}  // namespace inlay::detail

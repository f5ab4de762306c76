#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <inlay/backend/backend.hpp>

namespace inlay::detail {

class SiblingWeights;

/// Where bytes live: the host, or the device of one engine (its position plus one).
using Space = int;
inline constexpr Space host_space = 0;
inline constexpr int any_engine = -1;

/// What an entry of `exclude` names if it is no node: of a fused step such as "Conv+Relu", the main operator.
inline std::string_view excluded_operator(std::string_view entry) { return entry.substr(0, entry.find('+')); }

/// A back end as one model uses it.
struct Engine {
  std::string id;
  std::vector<std::string> exclude;
  std::shared_ptr<Backend> backend;
  /// Null unless the model is stored. Before the target, which it outlives.
  std::shared_ptr<Store> store;
  /// Null until a node is offered to it, and if it could not be opened.
  std::unique_ptr<Target> target;
  /// Why it takes no more nodes.
  Status unavailable;
  Space space = host_space;
};

/// A model's back ends in order of preference, and the memory that they draw on.
class Engines {
 public:
  Engines(const Options& options, std::vector<std::shared_ptr<Backend>> backends, std::uint64_t memory_limit);

  int size() const { return static_cast<int>(engines_.size()); }
  Engine& operator[](int index) { return engines_[index]; }
  const Engine& operator[](int index) const { return engines_[index]; }
  /// Opens the engine on first use, so that a fallback that is never needed costs nothing.
  Status open(int index);

  int space_count() const { return size() + 1; }
  Device& device(Space space) const { return *engines_[space - 1].target->device(); }
  /// Equal for two models that can use each other's memory in that space. Empty for the host.
  std::string device_name(Space space) const;

  /// Refuses `bytes` beside `in_use` others, if together they pass the model's limit.
  Status check_limit(std::uint64_t bytes, std::uint64_t in_use) const;
  /// Host memory comes from the policy for the engine `user`; or, where all engines share it, from that for
  /// the first one that has its own.
  Result<Memory> allocate(Space space, std::size_t bytes, MemoryRole role, int user = any_engine) const;
  /// Device memory that holds a copy of `bytes` from the host.
  Result<Memory> upload(Space space, const void* from, std::size_t bytes) const;

  /// Null unless the model's file has other signatures.
  SiblingWeights* siblings = nullptr;

 private:
  const Allocator& host_policy(MemoryRole role, int user) const;

  const Options& options_;
  std::uint64_t memory_limit_;
  std::vector<Engine> engines_;
};

}  // namespace inlay::detail

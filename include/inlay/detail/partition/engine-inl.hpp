#pragma once

#include <algorithm>

#include <inlay/detail/partition/engine.hpp>
#include <inlay/detail/support/config.hpp>

namespace inlay::detail {

INLAY_INLINE Engines::Engines(const Options& options, std::vector<std::shared_ptr<Backend>> backends,
                              std::uint64_t memory_limit)
    : options_(options), memory_limit_(memory_limit), engines_(backends.size()) {
  for (std::size_t i = 0; i < backends.size(); ++i) {
    engines_[i].id = backends[i]->id();
    engines_[i].exclude = Settings(options, engines_[i].id).list("exclude");
    engines_[i].backend = std::move(backends[i]);
  }
}

INLAY_INLINE Status Engines::open(int index) {
  Engine& engine = engines_[index];
  if (engine.target || !engine.unavailable) return engine.unavailable;
  Settings settings(options_, engine.id, engine.store.get());
  Result<std::unique_ptr<Target>> target = engine.backend->open(settings);
  if (!target) return engine.unavailable = target.status();
  engine.target = std::move(*target);
  if (engine.target->device() != nullptr) engine.space = index + 1;
  return {};
}

INLAY_INLINE std::string Engines::device_name(Space space) const {
  if (space == host_space) return {};
  const Engine& engine = engines_[space - 1];
  std::string name = text(engine.id, ' ', reinterpret_cast<std::uintptr_t>(engine.backend.get()));
  // Any other option may be the one that chooses the device.
  for (const auto& [key, setting] : options_.settings) {
    if (key.starts_with(engine.id + '.') && key != engine.id + ".exclude")
      name += text(' ', key, '=', setting_text(setting));
  }
  return name;
}

INLAY_INLINE Status Engines::check_limit(std::uint64_t bytes, std::uint64_t in_use) const {
  if (bytes <= memory_limit_ && in_use <= memory_limit_ - bytes) return {};
  return fail(ErrorCode::limit_exceeded, "the model needs at least ", bytes + in_use,
              " bytes of memory, and the limit (limits.memory_bytes) is ", memory_limit_);
}

INLAY_INLINE const Allocator& Engines::host_policy(MemoryRole role, int user) const {
  for (int index = 0; index < size(); ++index) {
    const Engine& engine = engines_[index];
    if (!engine.target || engine.space != host_space || (user != any_engine && user != index)) continue;
    if (const Allocator* own = options_.allocator_for(engine.id, role)) return *own;
  }
  const Allocators& policies = options_.allocators;
  return role == MemoryRole::weights       ? policies.weights
         : role == MemoryRole::activations ? policies.activations
                                           : policies.scratch;
}

INLAY_INLINE Result<Memory> Engines::allocate(Space space, std::size_t bytes, MemoryRole role,
                                              int user) const {
  if (space != host_space) return device(space).allocate(std::max(bytes, host_alignment), role);
  INLAY_ASSIGN(std::shared_ptr<void> block, host_policy(role, user).allocate_shared(bytes));
  return Memory{{block.get()}, bytes, block};
}

INLAY_INLINE Result<Memory> Engines::upload(Space space, const void* from, std::size_t bytes) const {
  INLAY_ASSIGN(Memory memory, allocate(space, bytes, MemoryRole::weights));
  if (bytes != 0) INLAY_TRY(device(space).write(memory.buffer, from, bytes));
  return memory;
}

}  // namespace inlay::detail

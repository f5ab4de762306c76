#pragma once

#include <map>
#include <optional>
#include <tuple>

#include <inlay/detail/backend/region.hpp>
#include <inlay/detail/graph/constant_memo.hpp>
#include <inlay/detail/memory/shared_bytes.hpp>
#include <inlay/detail/partition/engine.hpp>

namespace inlay::detail {

class WeakMemory {
 public:
  explicit WeakMemory(const Memory& memory)
      : buffer_(memory.buffer), bytes_(memory.bytes), owner_(memory.owner), is_owned_(memory.owner) {}

  std::optional<Memory> lock() const {
    Memory memory{buffer_, bytes_, owner_.lock()};
    return is_owned_ && !memory.owner ? std::nullopt : std::optional(memory);
  }

 private:
  Buffer buffer_;
  std::size_t bytes_;
  std::weak_ptr<const void> owner_;
  bool is_owned_;
};

/// What one model's engines have made of its constants so far, so that a constant with many readers is
/// packed, uploaded and counted once. It keeps neither the constants nor that memory alive.
class SharedWeights {
 public:
  struct Made {
    Memory memory;
    /// The bytes on the host, if the model is being stored.
    SharedBytes stored;
  };

  std::optional<Made> find(int engine, const PackName& name) {
    const Entry* entry = named_[engine].find(name.layout, name.sources);
    const std::optional<Memory> alive = entry != nullptr ? entry->memory.lock() : std::nullopt;
    return alive ? std::optional(Made{*alive, entry->stored}) : std::nullopt;
  }

  void add(int engine, const PackName& name, const Made& made) {
    if (!name.sources.empty())
      named_[engine].keep(name.layout, name.sources, {WeakMemory(made.memory), made.stored});
  }

  /// A file holds equal packs once, even those whose sources it leaves out.
  std::optional<Memory> find(int engine, std::span<const std::byte> stored) const {
    const auto found = stored_.find({engine, stored.data(), stored.size()});
    return found == stored_.end() ? std::nullopt : found->second.lock();
  }
  void add(int engine, std::span<const std::byte> stored, const Memory& memory) {
    stored_.insert_or_assign({engine, stored.data(), stored.size()}, WeakMemory(memory));
  }

 private:
  struct Entry {
    WeakMemory memory;
    SharedBytes stored;
  };

  std::map<int, ConstantMemo<Entry>> named_;
  std::map<std::tuple<int, const std::byte*, std::size_t>, WeakMemory> stored_;
};

}  // namespace inlay::detail

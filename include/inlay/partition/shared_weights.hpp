#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include <inlay/backend/region.hpp>
#include <inlay/memory/shared_bytes.hpp>
#include <inlay/partition/engine.hpp>

namespace inlay::detail {

/// What one model's engines have made of its constants so far, so that a constant with many readers is
/// packed, uploaded and counted once. It keeps neither the constants nor that memory alive.
class SharedWeights {
 public:
  struct Made {
    Memory memory;
    /// The bytes on the host, if the model is being stored.
    SharedBytes stored;
  };

  std::optional<Made> find(int engine, const PackName& name) const {
    for (auto [entry, end] = named_.equal_range(key_of(engine, name)); entry != end; ++entry) {
      const auto& [sources, memory, stored] = entry->second;
      const auto is_same = [](const Source& source, const TensorInfo& tensor) { return source.is(tensor); };
      if (!std::equal(sources.begin(), sources.end(), name.sources.begin(), is_same)) continue;
      if (const std::optional<Memory> alive = memory.lock()) return Made{*alive, stored};
    }
    return std::nullopt;
  }

  void add(int engine, const PackName& name, const Made& made) {
    if (name.sources.empty()) return;
    Entry entry{{}, WeakMemory(made.memory), made.stored};
    for (const TensorInfo& source : name.sources) entry.sources.push_back({source.data, source.quantization});
    named_.emplace(key_of(engine, name), std::move(entry));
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

  struct Source {
    std::weak_ptr<const void> data;
    std::shared_ptr<const Quantization> quantization;

    /// For a tensor at the same address, which a freed constant may have passed on to another.
    bool is(const TensorInfo& tensor) const {
      const bool same_owner = !data.owner_before(tensor.data) && !tensor.data.owner_before(data);
      return (same_owner || !data.expired()) &&
             (quantization == tensor.quantization ||
              (quantization && tensor.quantization && *quantization == *tensor.quantization));
    }
  };

  struct Entry {
    std::vector<Source> sources;
    WeakMemory memory;
    SharedBytes stored;
  };

  static std::string key_of(int engine, const PackName& name) {
    std::string key = text(engine, ' ', name.sources.size(), ' ');
    for (const TensorInfo& source : name.sources)
      key += text(reinterpret_cast<std::uintptr_t>(source.data.get()), source.type, source.shape);
    return key + name.layout;
  }

  std::unordered_multimap<std::string, Entry> named_;
  std::map<std::tuple<int, const std::byte*, std::size_t>, WeakMemory> stored_;
};

}  // namespace inlay::detail

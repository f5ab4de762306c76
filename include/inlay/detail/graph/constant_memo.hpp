#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <inlay/detail/graph/graph.hpp>

namespace inlay::detail {

/// Whether two tensors read the same bytes in the same way.
inline bool same_form(const TensorInfo& a, const TensorInfo& b) {
  return a.type == b.type && a.shape == b.shape &&
         (a.quantization == b.quantization ||
          (a.quantization && b.quantization && *a.quantization == *b.quantization));
}

/// Remembers what was made from constants, so that one with many readers is not multiplied by their number.
/// A constant is known by the address of its elements, which is the same in every graph and value that holds
/// it. It is not kept alive.
template <class Made>
class ConstantMemo {
 public:
  /// Null if nothing was made in that way from those sources. Sources without data count by their form.
  Made* find(std::string_view how, std::span<const TensorInfo> sources) {
    // More would let a hostile model take quadratic time.
    int comparisons = 16;
    for (auto [at, end] = entries_.equal_range(hash_of(how, sources)); at != end && comparisons-- > 0; ++at) {
      Entry& entry = at->second;
      const auto is_same = [](const Source& source, const TensorInfo& tensor) { return source.is(tensor); };
      if (entry.how == how && std::ranges::equal(entry.sources, sources, is_same)) return &entry.made;
    }
    return nullptr;
  }

  /// Takes the place of what `find` would give.
  Made& keep(std::string_view how, std::span<const TensorInfo> sources, Made made) {
    if (Made* earlier = find(how, sources)) return *earlier = std::move(made);
    Entry entry{std::string(how), {}, std::move(made)};
    for (const TensorInfo& source : sources)
      entry.sources.push_back(
          {{source.type, source.shape, source.quantization}, source.data.get(), source.data});
    return entries_.emplace(hash_of(how, sources), std::move(entry))->second.made;
  }

 private:
  struct Source {
    TensorInfo form;
    const void* address;
    std::weak_ptr<const void> owner;

    bool is(const TensorInfo& tensor) const {
      // A freed constant may have passed its address on to another.
      const bool same_owner = !owner.owner_before(tensor.data) && !tensor.data.owner_before(owner);
      return address == tensor.data.get() && (same_owner || !owner.expired()) && same_form(form, tensor);
    }
  };

  struct Entry {
    std::string how;
    std::vector<Source> sources;
    Made made;
  };

  static std::size_t hash_of(std::string_view how, std::span<const TensorInfo> sources) {
    std::size_t hash = std::hash<std::string_view>()(how);
    for (const TensorInfo& source : sources) hash = hash * 31 + std::hash<const void*>()(source.data.get());
    return hash;
  }

  std::unordered_multimap<std::size_t, Entry> entries_;
};

}  // namespace inlay::detail

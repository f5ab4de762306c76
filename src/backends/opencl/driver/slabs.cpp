#include "src/backends/opencl/driver/slabs.hpp"

#include <algorithm>

namespace inlay::detail::opencl {

constexpr std::size_t smallest_slab = std::size_t{4} << 20;
constexpr std::size_t largest_slab = std::size_t{32} << 20;

Result<Memory> Slabs::allocate(std::size_t bytes) {
  const std::size_t padded = (std::max<std::size_t>(bytes, 1) + alignment_ - 1) / alignment_ * alignment_;
  const std::lock_guard lock(mutex_);
  std::erase_if(slabs_, [](const Slab& slab) { return slab.owner.expired(); });
  const auto cut = [&](Slab& slab, std::shared_ptr<const void> owner) {
    const Buffer start = slab.next;
    slab.next = start + padded;
    slab.room -= padded;
    return Memory{start, bytes, std::move(owner)};
  };
  bytes_cut_ += padded;
  for (Slab& slab : slabs_) {
    if (auto owner = slab.room >= padded ? slab.owner.lock() : nullptr) return cut(slab, std::move(owner));
  }
  // Slabs grow with the model, so that what is left of the last is a small share of the whole. Layers tend
  // to repeat, so a slab is whole blocks of this size, and a large block has one to itself.
  const std::size_t blocks = std::clamp(bytes_cut_ / 2, smallest_slab, largest_slab) / padded;
  const std::size_t size = blocks < 4 ? padded : blocks * padded;
  INLAY_ASSIGN(const Memory whole, context_.allocate(size));
  return cut(slabs_.emplace_back(Slab{whole.owner, whole.buffer, size}), whole.owner);
}

}  // namespace inlay::detail::opencl

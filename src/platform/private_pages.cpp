#include "src/platform/private_pages.hpp"

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include <inlay/detail/memory/allocator.hpp>

#include "src/platform/pages.hpp"

namespace inlay::detail {
namespace {

/// An anonymous mapping that counts the holders of each page. A page with none loses its contents.
class Pages {
 public:
  explicit Pages(std::size_t bytes)
      : holders_((bytes + host_alignment + page_ - 1) / page_), memory_(platform::map_pages(size())) {}
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (is_mapped()) platform::unmap_pages(memory_);
  }

  bool is_mapped() const { return !memory_.empty(); }
  std::byte* start() const { return memory_.data(); }
  void prefer_large(bool large) const { platform::prefer_large_pages(memory_, large); }

  /// Refuses once the parts have overlapped so much that counting them could take quadratic time.
  bool hold(std::span<const std::byte> part) {
    constexpr std::size_t most_overlap = 8;
    const std::scoped_lock lock(mutex_);
    if ((counted_ += part.size()) > most_overlap * size()) return false;
    for (std::size_t page = first_page(part); page < end_page(part); ++page) ++holders_[page];
    return true;
  }

  void let_go(std::span<const std::byte> part) {
    const std::scoped_lock lock(mutex_);
    std::size_t unheld = first_page(part);
    for (std::size_t page = unheld; page < end_page(part); ++page) {
      if (--holders_[page] == 0) continue;
      drop(unheld, page);
      unheld = page + 1;
    }
    drop(unheld, end_page(part));
  }

  /// The pages that lie wholly inside `part`.
  void discard(std::span<const std::byte> part) const {
    const auto offset = static_cast<std::size_t>(part.data() - start());
    drop((offset + page_ - 1) / page_, (offset + part.size()) / page_);
  }

 private:
  std::size_t size() const { return holders_.size() * page_; }
  std::size_t first_page(std::span<const std::byte> part) const { return (part.data() - start()) / page_; }
  std::size_t end_page(std::span<const std::byte> part) const {
    return (part.data() - start() + part.size() + page_ - 1) / page_;
  }
  void drop(std::size_t first, std::size_t end) const {
    if (first < end) platform::drop_pages(memory_.subspan(first * page_, (end - first) * page_));
  }

  std::size_t page_ = platform::page_size();
  std::vector<std::uint32_t> holders_;
  std::span<std::byte> memory_;
  std::mutex mutex_;
  std::size_t counted_ = 0;
};

/// The deleter of a part's owner.
struct Holder {
  std::shared_ptr<Pages> pages;
  std::span<const std::byte> part;

  void operator()(const void* /*start*/) {
    pages->let_go(part);
    pages = nullptr;
  }
};

SharedBytes held(const std::shared_ptr<Pages>& pages, std::span<const std::byte> part) {
  return {part, std::shared_ptr<const void>(part.data(), Holder{pages, part})};
}

}  // namespace

Result<SharedBytes> make_private_pages(std::size_t bytes, FunctionRef<Status(std::span<std::byte>)> fill) {
  const auto pages = std::make_shared<Pages>(bytes);
  if (!pages->is_mapped()) return fail(ErrorCode::out_of_memory, "could not allocate ", bytes, " bytes");
  // Large pages fill several times as fast. Afterwards the system must not join small ones around the holes.
  pages->prefer_large(true);
  INLAY_TRY(fill({pages->start(), bytes}));
  pages->prefer_large(false);
  const std::span<const std::byte> all(pages->start(), bytes);
  pages->hold(all);
  return held(pages, all);
}

void will_write(std::span<std::byte> memory) {
  const std::size_t page = platform::page_size();
  void* start = memory.data();
  std::size_t size = memory.size();
  if (std::align(page, page, start, size) != nullptr) platform::populate_pages(memory.last(size), true);
}

SharedBytes part_of(const SharedBytes& whole, std::span<const std::byte> part) {
  const auto* holder = std::get_deleter<Holder>(whole.owner);
  if (holder != nullptr && part.empty()) return {part, holder->pages};
  if (holder != nullptr && holder->pages->hold(part)) return held(holder->pages, part);
  return {part, whole.owner};
}

void discard_part(const SharedBytes& whole, std::span<const std::byte> part) {
  if (const auto* holder = std::get_deleter<Holder>(whole.owner)) holder->pages->discard(part);
}

}  // namespace inlay::detail

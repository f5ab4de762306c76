#include <inlay/detail/load/services.hpp>
#include <inlay/detail/support/guarded.hpp>

#include "src/cache/cache.hpp"
#include "src/cache/snapshot.hpp"

namespace inlay::detail {
namespace store {
namespace {

/// Each note is an entry of one section with one item.
class Notes final : public Store {
 public:
  explicit Notes(std::shared_ptr<Cache> cache) : cache_(std::move(cache)) {}

  std::optional<SharedBytes> find(std::string_view key) override {
    const Result<SharedBytes> note = guarded([&]() -> Result<SharedBytes> {
      INLAY_ASSIGN(const std::vector<Section> sections, cache_->read(entry_of(key)));
      for (const Section& section : sections) {
        INLAY_ASSIGN(const Snapshot::Backend addition, read_addition(section));
        if (const auto found = addition.items.find(key); found != addition.items.end()) return found->second;
      }
      return fail(ErrorCode::not_found, "the entry holds another note");
    });
    return note ? std::optional(*note) : std::nullopt;
  }

  void keep(std::string_view key, Bytes bytes) override {
    (void)guarded([&]() -> Status {
      INLAY_ASSIGN(const Pieces section, write_addition("", {{std::string(key), {bytes}}}));
      return cache_->write(entry_of(key), section);
    });
  }

 private:
  static Digest entry_of(std::string_view key) {
    return digest_of(bytes_of(text("note ", build_id(), ' ', key)));
  }

  std::shared_ptr<Cache> cache_;
};

}  // namespace
}  // namespace store

std::shared_ptr<Store> cache_notes(const Options& options) {
  std::shared_ptr<store::Cache> cache = store::Cache::open(options);
  return cache && cache->is_folder() ? std::make_shared<store::Notes>(std::move(cache)) : nullptr;
}

}  // namespace inlay::detail

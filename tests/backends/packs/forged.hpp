#pragma once

#include <algorithm>

#include "src/cache/snapshot.hpp"
#include "src/formats/inlay/container.hpp"
#include "tests/cache/stored.hpp"

namespace inlay::test {

// Overwrites every pack in a file, and makes its hashes right again. Returns how many there are.
inline std::size_t forge_packs(const fs::path& path, std::byte filler) {
  namespace store = detail::store;
  const std::vector<std::byte> bytes = bytes_in(path);
  const std::shared_ptr<void> aligned = checked(Allocator().allocate_shared(bytes.size()));
  const std::span file(static_cast<std::byte*>(aligned.get()), bytes.size());
  std::ranges::copy(bytes, file.begin());
  const std::vector<store::Section> sections = checked(store::read_sections({file, aligned}));
  const store::Section* prepared = store::find_section(sections, store::SectionKind::prepared);
  REQUIRE(prepared != nullptr);
  const store::Snapshot snapshot = checked(store::read_snapshot({prepared, 1}, {}));
  std::size_t count = 0;
  for (const store::Snapshot::Backend& backend : snapshot.backends) {
    for (const auto& [key, pack] : backend.packs) {
      std::ranges::fill(file.subspan(pack.bytes.data() - file.data(), pack.bytes.size()), filler);
      ++count;
    }
  }
  store::reseal(file);
  overwrite(path, file);
  return count;
}

inline Options options_of(const std::string& json) { return checked(shared_runtime().options().with(json)); }

}  // namespace inlay::test

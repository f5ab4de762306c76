#pragma once

#include <cstring>
#include <vector>

#include "src/cache/snapshot.hpp"
#include "src/formats/inlay/container.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace inlay::fuzz {

/// A `.inlay` file or cache entry with right hashes, as if this build had prepared it under `options`.
inline std::vector<std::uint8_t> forged(Bytes original, const Options& options) {
  using namespace detail::store;
  std::vector<std::uint8_t> file(original.begin(), original.end());
  SectionHeader header;
  for (std::size_t at = sizeof(FileHeader); at + sizeof header <= file.size(); at += header.size) {
    std::memcpy(&header, &file[at], sizeof header);
    header.build = build_id();
    header.options = hash_of(options);
    std::memcpy(&file[at], &header, sizeof header);
    if (header.size < sizeof header || header.size > file.size()) break;
  }
  reseal(std::as_writable_bytes(std::span(file)));
  return file;
}

}  // namespace inlay::fuzz

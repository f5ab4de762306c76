#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace inlay::detail {

/// A short name for a long text, the same in every process: 64-bit FNV-1a.
inline std::string digest_of(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  std::string name;
  for (int shift = 60; shift >= 0; shift -= 4) name += "0123456789abcdef"[hash >> shift & 15];
  return name;
}

}  // namespace inlay::detail

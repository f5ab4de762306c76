#pragma once

#include <cstdint>

namespace inlay::detail {

/// Number `index` of the SplitMix64 sequence that starts from `key`.
constexpr std::uint64_t split_mix(std::uint64_t key, std::uint64_t index) {
  std::uint64_t bits = key + (index + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

}  // namespace inlay::detail

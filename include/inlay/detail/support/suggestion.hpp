#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <inlay/detail/support/text.hpp>

namespace inlay::detail {

/// "; did you mean 'nearest'?", or nothing if there are no candidates.
inline std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string* nearest = nullptr;
  std::size_t least = 0;
  for (const std::string& candidate : candidates) {
    // "threads" is nearer to "cpu.threads" than to any other short word.
    const std::size_t distance = candidate.ends_with(text('.', word)) ? 1 : edit_distance(word, candidate);
    if (nearest == nullptr || distance < least) {
      nearest = &candidate;
      least = distance;
    }
  }
  return nearest != nullptr ? text("; did you mean '", *nearest, "'?") : std::string();
}

/// "'a', 'b', 'c'"
template <class Names>
std::string quoted_list(const Names& names) {
  std::string list;
  for (const auto& name : names) list += text(list.empty() ? "'" : ", '", name, '\'');
  return list;
}

}  // namespace inlay::detail

#pragma once

#include <algorithm>
#include <charconv>
#include <vector>

#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/text.hpp>

namespace inlay::detail {

INLAY_INLINE void append_number(std::string& text, std::int64_t number) { text += std::to_string(number); }

INLAY_INLINE void append_number(std::string& text, double number) {
  char digits[32];
  text.append(digits,
              std::to_chars(digits, digits + sizeof digits, number, std::chars_format::general, 9).ptr);
}

INLAY_INLINE std::string join_pieces(std::initializer_list<TextPiece> pieces) {
  std::string joined;
  for (const TextPiece& piece : pieces) piece.append_to(joined);
  return joined;
}

INLAY_INLINE std::size_t edit_distance(std::string_view a, std::string_view b) {
  // Only the starts matter for a suggestion, and the table is quadratic.
  a = a.substr(0, 256);
  b = b.substr(0, 256);
  std::vector<std::size_t> row(b.size() + 1);
  for (std::size_t j = 0; j < row.size(); ++j) row[j] = j;
  for (std::size_t i = 0; i < a.size(); ++i) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (a[i] == b[j] ? 0 : 1)});
      diagonal = row[j + 1];
      row[j + 1] = best;
    }
  }
  return row.back();
}

}  // namespace inlay::detail

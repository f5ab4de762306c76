#pragma once

#include <cstdint>
#include <string_view>

namespace inlay::detail::tflite {

/// What the format says about one builtin operator.
struct Builtin {
  std::string_view name;
  /// A later version may bring an option that would go unread, so it is refused.
  std::uint8_t newest_version = 1;
  /// The tag of its options table, where Inlay reads one.
  std::uint8_t options_type = 0;
};

inline constexpr int custom_code = 32;
/// Operators from this code on keep their options in a second union.
inline constexpr int first_code_with_later_options = 162;

/// Null for a code that is newer than Inlay.
const Builtin* find_builtin(int code);

}  // namespace inlay::detail::tflite

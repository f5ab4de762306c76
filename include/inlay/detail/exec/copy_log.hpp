#pragma once

#include <string_view>

#include <inlay/result.hpp>

namespace inlay::detail {

/// Goes with a tensor that the application has bound. Whoever is about to copy the tensor says so here.
struct CopyLog {
  std::string_view role;  ///< "input" or "output".
  std::string_view name;
  bool forbidden = false;
  /// Why this run first copied it; empty if it has not.
  std::string_view reason;

  Status note(std::string_view why) {
    if (reason.empty()) reason = why;
    if (!forbidden) return {};
    return fail(ErrorCode::unsupported, "copies are forbidden, but ", role, " '", name, "' needs one: ", why);
  }
};

}  // namespace inlay::detail

#pragma once

// The header-only form writes no dumps.

#include <inlay/detail/observe/dump.hpp>

namespace inlay::detail {

inline Status no_dumps() { return fail(ErrorCode::unsupported, "dumps need the compiled library"); }

inline Result<std::string> make_dump_folder(const std::string& /*parent*/, std::string_view /*name*/) {
  return no_dumps();
}
inline Status dump_text(const std::string& /*folder*/, std::string_view /*name*/, std::string_view /*text*/) {
  return no_dumps();
}
inline Status dump_tensor(const std::string& /*folder*/, std::string_view /*name*/,
                          const AnyView& /*tensor*/) {
  return no_dumps();
}
inline Status dump_picture(const std::string& /*folder*/, const ModelInfo& /*info*/) { return no_dumps(); }

}  // namespace inlay::detail

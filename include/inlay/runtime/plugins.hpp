#pragma once

#include <memory>
#include <string>

#include <inlay/backend/backend.hpp>

namespace inlay::detail {

struct Plugin {
  /// Keeps the library loaded.
  std::shared_ptr<Backend> backend;
  /// The same for every path to one library.
  const void* library = nullptr;
};

#ifdef INLAY_HEADER_ONLY
inline Result<Plugin> load_plugin(const std::string& /*path*/) {
  return fail(ErrorCode::unsupported,
              "plug-ins need the compiled library; call Runtime::add_backend instead");
}
#else
Result<Plugin> load_plugin(const std::string& path);
#endif

}  // namespace inlay::detail

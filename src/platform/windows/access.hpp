#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "src/platform/windows/win32.hpp"

namespace inlay::detail::platform {

/// Who may use a new file or folder.
class Access {
 public:
  /// This process's user alone.
  static Result<Access> for_user();
  /// Those who may use that file; if there is none, those whom its folder names.
  static Access like(const std::string& path);

  /// Valid while this stays where it is.
  SECURITY_ATTRIBUTES* attributes();

 private:
  std::vector<std::byte> descriptor_;
  SECURITY_ATTRIBUTES attributes_{};
};

/// As FileStatus::is_protected.
bool is_protected(HANDLE file);

}  // namespace inlay::detail::platform

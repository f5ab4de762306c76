#pragma once

#include <string>
#include <utility>
#include <vector>

namespace inlay {

/// Something that a back end can run on, or the reason why it has nothing.
struct DeviceInfo {
  std::string backend;
  std::string name;
  bool available = true;
  std::string reason;  ///< Why it is not available.
  /// Named facts for people: driver, instruction set, memory, features.
  std::vector<std::pair<std::string, std::string>> properties;
};

}  // namespace inlay

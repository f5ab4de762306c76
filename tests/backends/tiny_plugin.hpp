#pragma once

#include "src/platform/paths.hpp"
#include "tests/support/system.hpp"

namespace inlay::test {

/// The example plug-in, as it is built beside the test programs.
inline std::string tiny_plugin() {
  return detail::platform::folder_of(program_path()) + "backends/libtiny_plugin" +
         (on_windows ? ".dll" : ".so");
}

}  // namespace inlay::test

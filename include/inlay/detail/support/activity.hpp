#pragma once

#include <cstdint>
#include <string_view>

namespace inlay {

/// What Inlay is doing on a thread. The views last until the callback that asked for them returns.
struct Activity {
  std::uint64_t model_id = 0;  ///< 0 outside any load or run, where the rest is empty too.
  std::string_view model;
  std::string_view method;  ///< The signature; empty for a format that has none.
  std::string_view node;    ///< Under the model's own name; empty between operators.
  std::string_view op;
};

/// For observers, callbacks, allocators, log sinks and kernels, on Inlay's worker threads too. It takes no
/// lock and allocates nothing.
Activity current_activity();

}  // namespace inlay

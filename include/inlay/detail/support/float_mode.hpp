#pragma once

#include <cfenv>

namespace inlay::detail {

/// While it lives, this thread rounds to nearest, keeps subnormal numbers and does not trap. The host's mode
/// is then put back, whatever a driver or a plug-in has done to it.
class PlainFloatMode {
 public:
  PlainFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~PlainFloatMode() { std::fesetenv(&saved_); }
  PlainFloatMode(const PlainFloatMode&) = delete;
  PlainFloatMode& operator=(const PlainFloatMode&) = delete;

 private:
  std::fenv_t saved_{};
};

}  // namespace inlay::detail

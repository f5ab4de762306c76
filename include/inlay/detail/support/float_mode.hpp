#pragma once

#include <cfenv>

#if defined(__MINGW64__) && defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace inlay::detail {

/// While it lives, this thread rounds to nearest, keeps subnormal numbers and does not trap. The host's mode
/// is then put back, whatever a driver or a plug-in has done to it.
class PlainFloatMode {
 public:
  PlainFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
#if defined(__MINGW64__) && defined(__SSE__)
    _mm_setcsr(_MM_MASK_MASK);
#endif
  }
  ~PlainFloatMode() {
    std::fesetenv(&saved_);
#if defined(__MINGW64__) && defined(__SSE__)
    _mm_setcsr(saved_sse_);
#endif
  }
  PlainFloatMode(const PlainFloatMode&) = delete;
  PlainFloatMode& operator=(const PlainFloatMode&) = delete;

 private:
  std::fenv_t saved_{};
#if defined(__MINGW64__) && defined(__SSE__)
  unsigned saved_sse_ = _mm_getcsr();  // Its fenv_t holds the x87 unit alone.
#endif
};

}  // namespace inlay::detail

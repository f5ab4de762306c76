#pragma once

// ExecuTorch's interface is C++, and changes between releases, so its users compile this back end themselves.
// It therefore needs only C++17 and Inlay's C API, and names its own headers without their folder.

#include <cstdint>
#include <memory>
#include <string>

#include <inlay/inlay.h>

namespace inlay::detail::executorch {

/// True if something failed.
struct [[nodiscard]] Failure {
  Failure() = default;
  Failure(std::int32_t error_code, std::string sentence) : code(error_code), text(std::move(sentence)) {}
  /// Takes what a C function returned.
  Failure(InlayError* error) : code(inlay_error_code(error)), text(inlay_error_text(error)) {
    inlay_error_free(error);
  }

  explicit operator bool() const { return code != INLAY_OK; }

  std::int32_t code = INLAY_OK;
  std::string text;
};

struct Free {
  void operator()(InlayOptions* options) const { inlay_options_free(options); }
  void operator()(InlayRuntime* runtime) const { inlay_runtime_free(runtime); }
  void operator()(InlayModel* model) const { inlay_model_free(model); }
  void operator()(InlayRunner* runner) const { inlay_runner_free(runner); }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

/// Calls a C function whose last parameter receives a handle.
template <class T, class Function, class... Arguments>
Failure make(Owned<T>& owner, Function function, Arguments... arguments) {
  T* handle = nullptr;
  InlayError* error = function(arguments..., &handle);
  owner.reset(handle);
  return error;
}

}  // namespace inlay::detail::executorch

#define INLAY_RETURN_FAILURE(...)                        \
  do {                                                   \
    if (Failure failure = (__VA_ARGS__)) return failure; \
  } while (false)

#include <cstddef>
#include <limits>
#include <string>

#include <inlay/detail/support/guarded.hpp>
#include <inlay/detail/support/version.hpp>

#include "src/capi/call.hpp"

struct InlayError {
  inlay::Status status;
  std::string text;
};

namespace inlay::detail::capi {
namespace {

static_assert(static_cast<int>(ErrorCode::internal) + 1 == INLAY_ERROR_INTERNAL);

/// Allocates nothing, and is never freed.
InlayError* out_of_memory() {
  static const Immortal<InlayError> error({exhausted_heap(), "out of memory"});
  return const_cast<InlayError*>(&error.value);
}

}  // namespace

InlayError* error_of(const Status& status) noexcept {
  if (status) return nullptr;
  try {
    return new InlayError{status, to_string(status.error())};
  } catch (...) {
    return out_of_memory();
  }
}

InlayError* call(const char* function, std::initializer_list<Needed> needed,
                 FunctionRef<Status()> work) noexcept {
  try {
    for (const Needed& argument : needed) {
      if (argument.missing)
        return error_of(fail(ErrorCode::invalid_argument, "the argument '", argument.name, "' of ", function,
                             " is null"));
    }
    return error_of(guarded(work));
  } catch (...) {  // There was no memory to word the failure in.
    return out_of_memory();
  }
}

Status check_index(const char* what, std::uint64_t index, std::uint64_t count) {
  if (index < count) return {};
  return fail(ErrorCode::invalid_argument, "there is no ", what, ' ', index, " among ", count);
}

Status check_length(const char* what, std::uint64_t count, std::size_t element_bytes) {
  if (count <= std::numeric_limits<std::ptrdiff_t>::max() / element_bytes) return {};
  return fail(ErrorCode::invalid_argument, "no memory can hold ", count, ' ', what);
}

}  // namespace inlay::detail::capi

int32_t inlay_api_version() { return INLAY_API_VERSION; }
const char* inlay_version() { return inlay::version(); }

int32_t inlay_error_code(const InlayError* error) {
  return error != nullptr ? static_cast<int32_t>(error->status.error().code) + 1 : INLAY_OK;
}

const char* inlay_error_message(const InlayError* error) {
  return error != nullptr ? error->status.error().message.c_str() : "";
}

const char* inlay_error_text(const InlayError* error) { return error != nullptr ? error->text.c_str() : ""; }

const char* inlay_error_node(const InlayError* error) {
  return error != nullptr ? error->status.error().node.c_str() : "";
}

void inlay_error_free(InlayError* error) {
  if (error != inlay::detail::capi::out_of_memory()) delete error;
}

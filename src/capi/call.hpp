#pragma once

// What stands between every C function and the C++ API: the checks on arguments, and the guard.

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include <inlay/inlay.h>
#include <inlay/detail/support/function_ref.hpp>
#include <inlay/result.hpp>

namespace inlay::detail::capi {

/// A pointer that must not be null.
struct Needed {
  Needed(const void* pointer, const char* label) : missing(pointer == nullptr), name(label) {}
  template <class Function>
    requires std::is_function_v<Function>
  Needed(Function* callback, const char* label) : missing(callback == nullptr), name(label) {}
  /// An array may be null if it is empty.
  Needed(const void* elements, std::uint64_t count, const char* label)
      : missing(elements == nullptr && count != 0), name(label) {}

  bool missing;
  const char* name;
};

/// Where a function stores a result. It is cleared at once, so that a failure leaves null or 0 there.
template <class T>
Needed result(T* place, const char* name) {
  if (place != nullptr) *place = {};
  return {place, name};
}

/// Null for success.
InlayError* error_of(const Status& status) noexcept;

/// Runs `work` if nothing is missing, and gives its failure or exception as an error.
InlayError* call(const char* function, std::initializer_list<Needed> needed,
                 FunctionRef<Status()> work) noexcept;

Status check_index(const char* what, std::uint64_t index, std::uint64_t count);

/// Refuses a count that no array can have, as a negative number becomes when a binding passes it.
Status check_length(const char* what, std::uint64_t count, std::size_t element_bytes);

inline std::string_view json_of(const char* json) { return json != nullptr ? json : ""; }

}  // namespace inlay::detail::capi

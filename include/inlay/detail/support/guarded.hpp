#pragma once

#include <exception>
#include <new>

#include <inlay/detail/support/immortal.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

/// Allocates nothing: the message fits inside its string.
inline Status exhausted_heap() {
  static const Immortal<Error> error({ErrorCode::out_of_memory, "out of memory"});
  return lasting_failure(error.value);
}

/// Runs `work`, turning an exception (from the standard library, or from the application's callbacks) into an
/// error.
template <class Work>
auto guarded(const Work& work) -> decltype(work()) {
#if defined(__cpp_exceptions)
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return exhausted_heap();
  } catch (const std::exception& exception) {
    return fail(ErrorCode::internal, "unexpected exception: ", exception.what());
  } catch (...) {
    return fail(ErrorCode::internal, "unexpected exception");
  }
#else
  return work();
#endif
}

}  // namespace inlay::detail

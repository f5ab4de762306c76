#pragma once

#include <exception>
#include <new>

#include <inlay/result.hpp>

namespace inlay::detail {

/// Made ahead of need, when the heap can still hold it, and kept for threads that outlive main().
inline const Status& exhausted_heap() {
  static const Status* const status = new Status(fail(ErrorCode::out_of_memory, "out of memory"));
  return *status;
}

/// Runs `work`, turning an exception (from the standard library, or from the application's callbacks) into an
/// error.
template <class Work>
auto guarded(const Work& work) -> decltype(work()) {
#if defined(__cpp_exceptions)
  try {
    (void)exhausted_heap();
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

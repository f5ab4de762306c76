#pragma once

#include <inlay/detail/support/function_ref.hpp>
#include <inlay/detail/support/guarded.hpp>

#include "src/formats/common/refusal.hpp"

// A function that a host finds by name.
#ifdef _WIN32
#define INLAY_HOST_ENTRY extern "C" __declspec(dllexport)
#else
#define INLAY_HOST_ENTRY extern "C" __attribute__((visibility("default")))
#endif

namespace inlay::detail::hosts {

// As in the importers, errors travel as a Refusal.
using namespace importing;

/// Surrounds whatever a host calls, so that no exception reaches it.
inline Status attempt(FunctionRef<void()> work) {
  return guarded([&]() -> Status {
    try {
      work();
      return {};
    } catch (const Refusal& refusal) {
      return refusal.error();
    }
  });
}

}  // namespace inlay::detail::hosts

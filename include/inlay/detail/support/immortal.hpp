#pragma once

#include <utility>

namespace inlay::detail {

/// A static object that threads may still use while the process exits. It is never destroyed, so it must own
/// nothing on the heap, which would be lost each time a shared library that holds Inlay is closed.
template <class T>
union Immortal {
  explicit Immortal(T given) : value(std::move(given)) {}
  ~Immortal() {}

  const T value;
};

}  // namespace inlay::detail

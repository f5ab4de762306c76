#pragma once

#include <cmath>

// For angles of any size. MinGW's own functions use x87 instructions, which lose large ones, so there these
// are the C library's.
#if defined(__MINGW64__)
extern "C" double (*__imp_sin)(double), (*__imp_cos)(double), (*__imp_tan)(double);
#endif

namespace inlay::detail {

#if defined(__MINGW64__)
template <class T>
T sin_of(T angle) {
  return static_cast<T>(__imp_sin(angle));
}
template <class T>
T cos_of(T angle) {
  return static_cast<T>(__imp_cos(angle));
}
template <class T>
T tan_of(T angle) {
  return static_cast<T>(__imp_tan(angle));
}
#else
template <class T>
T sin_of(T angle) {
  return std::sin(angle);
}
template <class T>
T cos_of(T angle) {
  return std::cos(angle);
}
template <class T>
T tan_of(T angle) {
  return std::tan(angle);
}
#endif

}  // namespace inlay::detail

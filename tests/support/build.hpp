#pragma once

#include <string>
#include <vector>

namespace inlay::test {

/// Whether the library was built with its OpenCL back end.
extern const bool has_opencl;

/// musl has no locales, no floating-point traps and no figures for its heap, and it never unloads a library.
#ifdef __GLIBC__
inline constexpr bool has_glibc = true;
#else
inline constexpr bool has_glibc = false;
#endif

/// `cpu`, and `opencl` if it was built.
inline std::vector<std::string> fast_backends() {
  if (has_opencl) return {"cpu", "opencl"};
  return {"cpu"};
}

}  // namespace inlay::test

#pragma once

#include <string>
#include <vector>

namespace inlay::test {

/// Whether the library was built with its OpenCL back end.
extern const bool has_opencl;

/// `cpu`, and `opencl` if it was built.
inline std::vector<std::string> fast_backends() {
  if (has_opencl) return {"cpu", "opencl"};
  return {"cpu"};
}

}  // namespace inlay::test

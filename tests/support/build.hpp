#pragma once

namespace inlay::test {

/// Whether the library was built with its OpenCL back end.
extern const bool has_opencl;

}  // namespace inlay::test

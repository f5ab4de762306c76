#include "src/platform/library_names.hpp"

namespace inlay::detail::platform {

const LibraryNames& library_names() {
  static constexpr const char* opencl[] = {"OpenCL.dll"};
  static constexpr LibraryNames names{opencl, "clblast.dll", "nvcuda.dll"};
  return names;
}

}  // namespace inlay::detail::platform

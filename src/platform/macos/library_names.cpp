#include "src/platform/library_names.hpp"

namespace inlay::detail::platform {

const LibraryNames& library_names() {
  static constexpr const char* opencl[] = {"/System/Library/Frameworks/OpenCL.framework/OpenCL"};
  static constexpr LibraryNames names{opencl, "libclblast.1.dylib", "libcuda.dylib"};
  return names;
}

}  // namespace inlay::detail::platform

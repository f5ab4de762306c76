#include "src/platform/library_names.hpp"

namespace inlay::detail::platform {

const LibraryNames& library_names() {
  // Android's names have no versions. An app gets a vendor's library by its bare name, and a program that is
  // started from a shell may need the path.
  static constexpr const char* opencl[] = {"libOpenCL.so.1",
                                           "libOpenCL.so",
                                           "libmali.so.1",
                                           "libmali.so",
                                           "libMali.so",
                                           "libGLES_mali.so",
                                           "libPVROCL.so",
                                           "/vendor/lib64/libOpenCL.so",
                                           "/vendor/lib64/egl/libGLES_mali.so",
                                           "/vendor/lib64/libPVROCL.so"};
#if defined(__ANDROID__)
  static constexpr const char* clblast = "libclblast.so";
#else
  static constexpr const char* clblast = "libclblast.so.1";
#endif
  static constexpr LibraryNames names{opencl, clblast, "libcuda.so.1"};
  return names;
}

}  // namespace inlay::detail::platform

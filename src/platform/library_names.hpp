#pragma once

#include <span>

namespace inlay::detail::platform {

/// What this system calls the libraries that Inlay opens at run time.
struct LibraryNames {
  /// In the order in which to try them: a loader, and then the drivers that come without one.
  std::span<const char* const> opencl;
  const char* clblast;
  const char* cuda;
};

const LibraryNames& library_names();

}  // namespace inlay::detail::platform

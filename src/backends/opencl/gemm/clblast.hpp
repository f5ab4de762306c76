#pragma once

#include <cstddef>
#include <memory>

#include "src/backends/opencl/exec/queue.hpp"
#include "src/platform/shared_library.hpp"

namespace inlay::detail::opencl {

/// c [rows, columns] = a [rows, depth] times b [depth, columns], all row-major f32. No size is zero.
struct PlainGemm {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t depth = 0;
  std::size_t a_row_stride = 0;
  std::size_t b_row_stride = 0;
  bool transpose_b = false;  ///< b is [columns, depth].
};

Result<platform::SharedLibrary> open_clblast();

/// One GEMM through CLBlast, which is opened at run time. It belongs to one queue at a time.
class ClblastGemm {
 public:
  /// Fails as `unavailable` where CLBlast is not installed.
  static Result<ClblastGemm> create(const PlainGemm& gemm);

  /// The first call in a context compiles CLBlast's kernels, which takes seconds.
  Status enqueue(Queue& queue, Buffer a, Buffer b, Buffer c);

 private:
  struct Library;

  ClblastGemm(std::shared_ptr<const Library> library, const PlainGemm& gemm)
      : library_(std::move(library)), gemm_(gemm) {}

  std::shared_ptr<const Library> library_;
  PlainGemm gemm_;
  bool has_run_ = false;
};

}  // namespace inlay::detail::opencl

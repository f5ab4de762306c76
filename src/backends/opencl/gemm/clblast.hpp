#pragma once

#include <cstddef>
#include <memory>

#include "src/backends/opencl/exec/queue.hpp"

namespace inlay::detail::opencl {

/// c [rows, columns] = a [rows, depth] times b [depth, columns], all row-major f32. No size is zero.
struct PlainProduct {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t depth = 0;
  std::size_t a_row_stride = 0;
  std::size_t b_row_stride = 0;
  bool transpose_b = false;  ///< b is [columns, depth].
};

/// Whether CLBlast is installed.
bool has_clblast();

/// One product through CLBlast, which is opened at run time. It belongs to one queue at a time.
class ClblastProduct {
 public:
  /// Fails as `unavailable` where CLBlast is not installed.
  static Result<ClblastProduct> create(const PlainProduct& product);

  /// The first call in a context compiles CLBlast's kernels, which takes seconds.
  Status enqueue(Queue& queue, Buffer a, Buffer b, Buffer c);

 private:
  struct Library;

  ClblastProduct(std::shared_ptr<const Library> library, const PlainProduct& product)
      : library_(std::move(library)), product_(product) {}

  std::shared_ptr<const Library> library_;
  PlainProduct product_;
  Memory workspace_;  ///< Without one, CLBlast allocates at every call.
};

}  // namespace inlay::detail::opencl

#pragma once

#include <cstddef>
#include <string_view>

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/tensor/shape.hpp>

namespace inlay {

/// Dense, row-major elements in a buffer of the application's that a pointer cannot name. Make one with
/// dma_buf_tensor(), or with opencl::tensor() from <inlay/opencl.hpp>.
struct ExternalTensor {
  DataType type = DataType::f32;
  Shape shape;
  /// Where in the buffer the elements start, in bytes.
  std::size_t offset = 0;
  MemorySource source = MemorySource::other;
  /// For the source `device`: the id of a back end, and a buffer of its kind.
  std::string_view backend;
  void* handle = nullptr;
  /// For the source `dma_buf`.
  int descriptor = -1;
};

inline ExternalTensor dma_buf_tensor(int descriptor, DataType type, const Shape& shape,
                                     std::size_t offset = 0) {
  return {type, shape, offset, MemorySource::dma_buf, {}, nullptr, descriptor};
}

}  // namespace inlay

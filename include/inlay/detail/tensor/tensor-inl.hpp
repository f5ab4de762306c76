#pragma once

#include <inlay/detail/support/config.hpp>
#include <inlay/detail/tensor/tensor.hpp>

namespace inlay {

INLAY_INLINE Result<AnyTensor> AnyTensor::create(DataType type, const Shape& shape,
                                                 const Allocator& allocator) {
  const auto bytes = byte_size(type, shape);
  if (!bytes) return fail(ErrorCode::invalid_argument, "no tensor can have the shape ", shape);
  AnyTensor tensor;
  INLAY_ASSIGN(tensor.storage_, allocator.allocate_shared(*bytes));
  tensor.view_ = {type, shape, tensor.storage_.get()};
  return tensor;
}

INLAY_INLINE Result<AnyTensor> AnyTensor::copy_of(const AnyView& source, const Allocator& allocator) {
  INLAY_ASSIGN(AnyTensor tensor, create(source.type, source.shape, allocator));
  if (tensor.bytes() != 0) std::memcpy(tensor.data(), source.data, tensor.bytes());
  return tensor;
}

}  // namespace inlay

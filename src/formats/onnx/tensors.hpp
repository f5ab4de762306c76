#pragma once

#include <inlay/detail/graph/imported_model.hpp>

#include "src/formats/onnx/external_data.hpp"
#include "src/formats/onnx/proto.hpp"

namespace inlay::detail::onnx {

/// One of ONNX's element types. Integers of 2 and 4 bits are held in 8.
struct ElementType {
  DataType held_as = DataType::f32;
  /// 2 or 4 for those; otherwise 0.
  int narrow_bits = 0;

  /// From a TensorProto.DataType. Refuses text, complex numbers and floats of under 16 bits.
  static ElementType of(std::int64_t code);
  /// The same where a narrow integer would lose its meaning.
  static DataType whole(std::int64_t code);
};

/// Widens a matrix of narrow integers, lowest bits first, whose rows start every `row_bytes`.
TensorInfo unpack_rows(const void* packed, ElementType type, std::int64_t rows, std::int64_t columns,
                       std::int64_t row_bytes);

/// Turns a model's tensors into constants, which share the file's bytes wherever those can be used in place.
class TensorLoader {
 public:
  explicit TensorLoader(const ImportRequest& request) : file_(request.file), external_(request) {}

  TensorInfo load(const TensorProto& tensor);
  /// The bytes of a dense tensor of integers of up to 8 bits, as uint8.
  TensorInfo packed(const TensorProto& tensor);
  /// Gives back the memory of what `packed` gave, which nothing may read again.
  void discard(const TensorProto& tensor);
  const ExternalData& external() const { return external_; }

 private:
  std::shared_ptr<const void> stored_bytes(const TensorProto& tensor, DataType type, std::size_t size);
  void discard(const TensorProto& tensor, const SharedBytes& part);
  TensorInfo listed_elements(const TensorProto& tensor);
  TensorInfo densified(const TensorProto& tensor);

  SharedBytes file_;
  ExternalData external_;
  /// Functions and loop bodies are lowered more than once.
  std::map<const TensorProto*, TensorInfo> loaded_;
  std::map<const TensorProto*, TensorInfo> packed_;
  std::size_t sparse_allowance_ = constant_allowance(0);
};

}  // namespace inlay::detail::onnx

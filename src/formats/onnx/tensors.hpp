#pragma once

#include <inlay/detail/graph/imported_model.hpp>

#include "src/formats/onnx/external_data.hpp"
#include "src/formats/onnx/proto.hpp"
#include "src/formats/onnx/small_floats.hpp"

namespace inlay::detail::onnx {

// Numbers of TensorProto.DataType.
inline constexpr std::int64_t float8e4m3fn = 17;
inline constexpr std::int64_t float4e2m1 = 23;
inline constexpr std::int64_t float8e8m0 = 24;

/// One of ONNX's element types. Integers of 2 and 4 bits are held in 8, and floats of under 16 bits as f32.
struct ElementType {
  DataType held_as = DataType::f32;
  /// The width of those; otherwise 0.
  int narrow_bits = 0;
  /// Set for those floats.
  const SmallFloat* format = nullptr;

  int bits() const { return narrow_bits != 0 ? narrow_bits : 8 * static_cast<int>(size_of(held_as)); }

  /// From a TensorProto.DataType. Refuses text and complex numbers.
  static ElementType of(std::int64_t code);
  /// The same where a narrow type would lose its meaning.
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
  /// The bytes of a dense tensor of numbers of up to 8 bits, as uint8.
  TensorInfo packed(const TensorProto& tensor);
  /// Gives back the memory of what `packed` gave, which nothing may read again.
  void discard(const TensorProto& tensor);
  const ExternalData& external() const { return external_; }

 private:
  std::shared_ptr<const void> stored_bytes(const TensorProto& tensor, DataType type, std::size_t size);
  void discard(const TensorProto& tensor, const SharedBytes& part);
  TensorInfo listed_elements(const TensorProto& tensor);
  TensorInfo decoded(const TensorProto& tensor, const SmallFloat& format);
  TensorInfo densified(const TensorProto& tensor);

  SharedBytes file_;
  ExternalData external_;
  /// Functions and loop bodies are lowered more than once.
  std::map<const TensorProto*, TensorInfo> loaded_;
  std::map<const TensorProto*, TensorInfo> packed_;
  std::size_t sparse_allowance_ = constant_allowance(0);
};

}  // namespace inlay::detail::onnx

#pragma once

#include <optional>
#include <unordered_map>

#include <inlay/detail/graph/constant_memo.hpp>
#include <inlay/detail/graph/imported_model.hpp>
#include <inlay/detail/tensor/tensor.hpp>

#include "src/formats/tflite/file/file_model.hpp"

namespace inlay::detail::tflite {

/// Turns a file's tensors into Inlay's, each once however often its subgraph is used.
class TensorStore {
 public:
  TensorStore(const FileModel& file, const SharedBytes& bytes);

  /// The declared type, quantisation and default shape, with the data of a constant or the zeros that a
  /// variable starts as. A complex tensor is described by the type of its parts, and a resource as float32.
  TensorInfo describe(const FileSubgraph& subgraph, std::int32_t index);

  /// Nothing where `describe` would find it unsupported.
  std::optional<TensorInfo> describe_if_supported(const FileSubgraph& subgraph, std::int32_t index);

  /// A constant as float32.
  TensorInfo expand_to_float(const TensorInfo& constant);
  /// Accounts for a constant that the importer is about to make, so that a tiny file cannot ask for a huge
  /// one.
  void reserve(DataType type, const Shape& shape);

 private:
  TensorInfo read(const FileSubgraph& subgraph, const FileTensor& tensor);
  void read_quantization(const FileSubgraph& subgraph, const FileTensor& tensor, TensorInfo& info);
  Quantization read_blocks(const FileSubgraph& subgraph, const FlatTable& details, const Shape& shape);
  void read_data(const FileTensor& tensor, TensorInfo& info);
  AnyTensor unpack(const FileTensor& tensor);
  AnyTensor zeros(DataType type, const Shape& shape);

  std::shared_ptr<const void> owner_;
  std::size_t allowance_;
  std::unordered_map<const FileTensor*, TensorInfo> described_;
  ConstantMemo<TensorInfo> expanded_;
};

}  // namespace inlay::detail::tflite

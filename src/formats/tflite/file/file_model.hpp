#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "src/formats/common/refusal.hpp"
#include "src/formats/tflite/file/schema.hpp"

// A file's structure, with every index checked. Text and data stay in the file.

namespace inlay::detail::tflite {

/// An optional input that is left out.
inline constexpr std::int32_t no_tensor = -1;

struct FileTensor {
  std::string_view name;
  schema::TensorType type{};
  std::vector<std::int32_t> shape;
  /// Empty, or `shape` with -1 for each dimension that may change.
  std::vector<std::int32_t> shape_signature;
  bool has_rank = false;
  bool is_variable = false;
  bool in_another_file = false;
  Bytes data;
  FlatTable quantization;
  FlatTable sparsity;

  bool is_complex() const {
    return type == schema::TensorType::complex64 || type == schema::TensorType::complex128;
  }
  /// The width of elements that share a byte; 0 for the others.
  int packed_bits() const {
    if (type == schema::TensorType::int2) return 2;
    return type == schema::TensorType::int4 || type == schema::TensorType::uint4 ? 4 : 0;
  }
};

struct FileOperator {
  /// A builtin's name, or a custom operator's own.
  std::string_view name;
  int code = 0;
  int version = 1;
  std::vector<std::int32_t> inputs;
  std::vector<std::int32_t> outputs;
  FlatTable options;
  Bytes custom_options;
};

struct FileSubgraph {
  std::vector<FileTensor> tensors;
  std::vector<std::int32_t> inputs;
  std::vector<std::int32_t> outputs;
  std::vector<FileOperator> operators;
};

struct FilePort {
  std::string name;
  std::int32_t tensor = 0;
};

struct FileSignature {
  std::string_view name;
  int subgraph = 0;
  std::vector<FilePort> inputs;
  std::vector<FilePort> outputs;
};

struct FileMetadata {
  std::string_view name;
  Bytes data;
};

struct FileModel {
  std::string_view description;
  /// At least one.
  std::vector<FileSubgraph> subgraphs;
  std::vector<FileSignature> signatures;
  std::vector<FileMetadata> metadata;
  /// With the buffers that were lent to it.
  std::size_t size = 0;
};

FileModel read_file_model(Bytes file, const FlatTable& root, std::span<const Bytes> lent_buffers);

/// As "CONV_2D", "custom operator FlexErf" or "builtin operator 300".
std::string title_of(const FileOperator& op);

}  // namespace inlay::detail::tflite

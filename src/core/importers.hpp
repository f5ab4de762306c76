#pragma once

#include <string>

#include <inlay/graph/imported_model.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

struct ImportRequest {
  /// The whole file. It starts on a 64-byte boundary.
  SharedBytes file;
  /// The path that the application gave, symbolic links unresolved; empty for a model from memory.
  std::string path;
  /// The signature to import; empty for the default.
  std::string signature;
  CustomOperators operators;
};

Result<ImportedModel> import_onnx(const ImportRequest& request);
Result<ImportedModel> import_tflite(const ImportRequest& request);
Result<ImportedModel> import_inlay(const ImportRequest& request);

/// Maps one of an ONNX model's ImportedModel::external_files again, under the importer's rules for where.
Result<SharedBytes> open_external_file(const std::string& model_path, std::string_view location);

}  // namespace inlay::detail

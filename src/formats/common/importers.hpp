#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include <inlay/detail/graph/imported_model.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/result.hpp>

namespace inlay::detail {

/// Each thing that Inlay lacks, with the name of a node that needs it.
using Needs = std::set<std::pair<std::string, std::string>>;

struct ImportRequest {
  /// The whole file. It starts on a 64-byte boundary. What outlives the import is cut out with part_of.
  SharedBytes file;
  /// Empty for a model that was not loaded by path.
  std::function<Result<SharedBytes>(const std::string& location)> open_external;
  /// The signature to import; empty for the default.
  std::string signature;
  CustomOperators operators;
  /// The option `shapes`, with which TFLite's inputs can be resized.
  std::vector<std::pair<std::string, Shape>> shapes;
  /// The defaults that become inputs, after the model's own.
  std::vector<std::string> replaced;
  /// TFLite buffers that lie outside the file, numbered after its own. They must outlive the graph.
  std::span<const std::span<const std::byte>> lent_buffers;
  /// If set, it receives all that an `unsupported` error would list.
  Needs* lacking = nullptr;
};

Result<ImportedModel> import_onnx(const ImportRequest& request);
Result<ImportedModel> import_tflite(const ImportRequest& request);

/// Where an ONNX file says that its main graph's initializers lie; empty for any other file.
std::set<std::string> weight_locations(const SharedBytes& file);

/// The real path of a file of an ONNX model's external data, if it lies where such a file may.
///
/// A model that is a symbolic link has several folders: the link's, and that of each thing it leads to. A
/// data file is looked for in each in turn, and must, with its own links followed, lie inside one of them.
Result<std::string> locate_external_file(const std::string& model_path, std::string_view location);

}  // namespace inlay::detail

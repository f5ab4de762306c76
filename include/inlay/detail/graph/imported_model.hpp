#pragma once

#include <string>
#include <utility>
#include <vector>

#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/memory/shared_bytes.hpp>

namespace inlay::detail {

/// What an importer gives back. Its constants hold their parts of the file, which is how weights stay there.
struct ImportedModel {
  Graph graph;
  std::string format;
  /// The signature that was imported, and all that the file has. Empty for ONNX.
  std::string signature;
  std::vector<std::string> signatures;
  /// Producer, version, description and the like.
  std::vector<std::pair<std::string, std::string>> metadata;
  /// ONNX metadata entries, and the files zipped onto a TFLite model.
  std::vector<std::pair<std::string, SharedBytes>> extra_files;
  /// The files beside the model that its tensors came from, by the location that the model gives.
  std::vector<std::string> external_files;
  /// Has only inputs: one for each constant of `graph` that a caller may replace.
  Graph defaults;
};

}  // namespace inlay::detail

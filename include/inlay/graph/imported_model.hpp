#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <inlay/graph/graph.hpp>

namespace inlay::detail {

/// Bytes that stay valid while `owner` lives. Constants alias the owner, which is how weights stay in the
/// file.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

/// What an importer gives back.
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
};

}  // namespace inlay::detail

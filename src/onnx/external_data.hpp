#pragma once

#include <map>
#include <string>

#include <inlay/graph/imported_model.hpp>

#include "src/onnx/proto.hpp"

namespace inlay::detail::onnx {

/// The files beside a model that hold its tensors, each mapped once.
///
/// A model that is a symbolic link has several folders: the link's, and that of each thing it leads to. A
/// data file is looked for in each in turn, and must, with its own links followed, lie inside one of them.
class ExternalData {
 public:
  /// `model_path` is empty for a model from memory.
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  /// The part of its file that `tensor` names; up to the file's end if it gives no length.
  SharedBytes bytes_of(const TensorProto& tensor);
  const SharedBytes& file_at(std::string_view location);
  /// Those asked for so far.
  const auto& files() const { return by_location_; }

 private:
  std::string model_path_;
  std::map<std::string, SharedBytes, std::less<>> by_location_;
};

}  // namespace inlay::detail::onnx

#pragma once

#include <map>
#include <string>

#include <inlay/detail/graph/imported_model.hpp>

#include "src/formats/common/importers.hpp"
#include "src/formats/onnx/proto.hpp"

namespace inlay::detail::onnx {

/// The files beside a model that hold its tensors, each opened once.
class ExternalData {
 public:
  explicit ExternalData(const ImportRequest& request) : request_(request) {}

  /// The part of its file that `tensor` names; up to the file's end if it gives no length.
  SharedBytes bytes_of(const TensorProto& tensor);
  /// Those asked for so far.
  const auto& files() const { return by_location_; }

 private:
  const SharedBytes& file_at(std::string_view location);

  const ImportRequest& request_;
  std::map<std::string, SharedBytes, std::less<>> by_location_;
};

}  // namespace inlay::detail::onnx

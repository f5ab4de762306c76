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
  /// Says that `part`, which bytes_of has just given for `tensor`, will not be read again.
  void discard(const TensorProto& tensor, std::span<const std::byte> part);
  /// Those asked for so far.
  const auto& files() const { return by_location_; }

 private:
  struct File {
    SharedBytes contents;
    /// The start and end of each part given out, until two of them overlap.
    std::map<std::size_t, std::size_t> parts;
    bool has_overlap = false;
    bool has_holes = false;

    void note_part(std::size_t start, std::size_t end);
  };

  SharedBytes read(std::string_view location) const;
  File& file_at(std::string_view location);

  const ImportRequest& request_;
  std::map<std::string, File, std::less<>> by_location_;
};

}  // namespace inlay::detail::onnx

#pragma once

#include <string>

#include "src/formats/common/missing_features.hpp"
#include "src/formats/onnx/proto.hpp"

namespace inlay::detail::onnx {

/// Makes tensors of a classifier's results that are not. A string label becomes its index, and a map the row
/// of its values. Gives a metadata entry with the labels of each such output, and notes in `missing` the
/// nodes that do more than pass those results on.
std::vector<std::pair<std::string, std::string>> index_labels(GraphProto& graph,
                                                              importing::MissingFeatures& missing);

}  // namespace inlay::detail::onnx

#pragma once

#include <vector>

#include "src/hosts/common/options.hpp"
#include "src/hosts/onnxruntime/api.hpp"

namespace inlay::detail::hosts::ort {

/// The nodes of `graph` that Inlay takes, in groups that ONNX Runtime can each fuse into one. The log is told
/// why each other node is left.
std::vector<std::vector<const OrtNode*>> claim(const Api& api, const OrtGraph* graph,
                                               const HostOptions& options);

}  // namespace inlay::detail::hosts::ort

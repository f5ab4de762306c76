#pragma once

#include <inlay/ops/custom.hpp>

#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {

/// The outputs of a node whose operator the application supplied.
std::vector<Binding> lower_custom(const Call& call, const std::shared_ptr<const CustomOperator>& definition);

}  // namespace inlay::detail::onnx

#pragma once

#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {

/// Whether a Loop's body does nothing with a carried sequence but add to its end and pass it on. `input` is
/// its position among the body's inputs.
bool only_appends(const Call& call, const GraphProto& body, std::size_t input);

}  // namespace inlay::detail::onnx

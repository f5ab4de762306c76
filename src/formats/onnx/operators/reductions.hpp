#pragma once

#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {

/// Applies a function of one axis as Softmax and its kin do in an opset: before 13, to all the axes from
/// the call's `axis` on, taken as one.
Term over_softmax_axis(const Call& call, std::int64_t opset, const Term& x,
                       FunctionRef<Term(const Term& x, std::int64_t axis)> function);

}  // namespace inlay::detail::onnx

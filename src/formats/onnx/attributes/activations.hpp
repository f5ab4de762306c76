#pragma once

#include <optional>
#include <string_view>

#include <inlay/ops/functions.hpp>

namespace inlay::detail::onnx {

/// An activation that an attribute names, with its operator's defaults. Refuses one that is no single
/// function of the core. Clip's bounds are its alpha and beta.
Activation named_activation(std::string_view name, std::optional<float> alpha = {},
                            std::optional<float> beta = {});

/// How many of alpha and beta that activation has.
int parameter_count(std::string_view name);

}  // namespace inlay::detail::onnx

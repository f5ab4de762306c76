#pragma once

#include <optional>
#include <string_view>

#include "src/formats/formulas/term.hpp"

namespace inlay::detail::onnx {

/// An activation that an attribute names, with its operator's defaults. Refuses one that is no single
/// function of the core. Clip's bounds are its alpha and beta.
Activation named_activation(std::string_view name, std::optional<float> alpha = {},
                            std::optional<float> beta = {});

/// Applies any activation of one operand by its name. `beta` is its second parameter, which Selu calls gamma.
Term apply_activation(const Term& x, std::string_view name, std::optional<float> alpha,
                      std::optional<float> beta);

/// How many of alpha and beta that activation has.
int parameter_count(std::string_view name);

}  // namespace inlay::detail::onnx

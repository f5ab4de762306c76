#pragma once

#include <inlay/ops/blocks.hpp>

namespace inlay::detail {

/// The activation of a convolution or a matrix product; null for operators without their epilogue.
inline const Activation* activation_of(const Op& operation) {
  if (const auto* conv = operation.as<op::Conv>()) return &conv->activation;
  if (const auto* transposed = operation.as<op::ConvTranspose>()) return &transposed->activation;
  if (const auto* product = operation.as<op::MatMul>()) return &product->activation;
  if (const auto* product = operation.as<op::BlockMatMul>()) return &product->activation;
  return nullptr;
}

}  // namespace inlay::detail

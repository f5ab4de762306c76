#pragma once

#include "src/opencl/lowering.hpp"

namespace inlay::detail::opencl {

extern const Rule attention_rule;
extern const Rule conv_rule;
extern const Rule matmul_rule;

}  // namespace inlay::detail::opencl

#pragma once

#include "src/opencl/lowering.hpp"

namespace inlay::detail::opencl {

extern const Rule attention_rule;
extern const Rule conv_rule;
extern const Rule matmul_rule;
extern const Rule elementwise_rule;
extern const Rule copy_rule;
extern const Rule concat_rule;
extern const Rule pad_rule;
extern const Rule range_rule;
extern const Rule gather_rule;
extern const Rule scatter_rule;
extern const Rule reduce_rule;
extern const Rule arg_reduce_rule;
extern const Rule cumsum_rule;
extern const Rule top_k_rule;
extern const Rule softmax_rule;
extern const Rule normalize_rule;
extern const Rule pool_rule;
extern const Rule resize_rule;
extern const Rule recurrent_rule;
extern const Rule depthwise_rule;
extern const Rule quantized_product_rule;
extern const Rule integer_product_rule;
extern const Rule dynamic_quantize_rule;

}  // namespace inlay::detail::opencl

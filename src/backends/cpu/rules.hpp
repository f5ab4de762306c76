#pragma once

#include "src/backends/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// The families of rules that lowering.cpp lists.

// Quantised operators, and XNNPACK.
std::span<const Rule> xnnpack_rules();
std::span<const Rule> integer_gemm_rules();
std::span<const Rule> narrow_gemm_rules();
std::span<const Rule> narrow_gather_rules();
std::span<const Rule> expert_rules();
std::span<const Rule> table_rules();
std::span<const Rule> conversion_rules();
std::span<const Rule> byte_pointwise_rules();
std::span<const Rule> through_floats_rules();

// Float GEMMs.
std::span<const Rule> float_conv_rules();
std::span<const Rule> float_matmul_rules();
std::span<const Rule> attention_rules();

// Everything else.
std::span<const Rule> elementwise_rules();
std::span<const Rule> copy_rules();
std::span<const Rule> indexing_rules();
std::span<const Rule> reduction_rules();
std::span<const Rule> group_norm_rules();
std::span<const Rule> resampling_rules();
std::span<const Rule> sampling_rules();
std::span<const Rule> dft_rules();
std::span<const Rule> noise_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> linear_attention_rules();
std::span<const Rule> tree_rules();
std::span<const Rule> custom_rules();

}  // namespace inlay::detail::cpu

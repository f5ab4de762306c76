#pragma once

#include "src/backends/common/rules.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// A region is lowered last node first, so a rule may also cover producers of its node.
using Rule = BasicRule<Lowering>;

Result<const Rule*> find_rule(const Graph& graph, const Node& node);
Result<std::vector<Unit>> lower_region(const Setup& setup, Region& region);

// The families of rules that rules.cpp lists.
std::span<const Rule> table_rules();
std::span<const Rule> elementwise_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> indexing_rules();
std::span<const Rule> reduction_rules();
std::span<const Rule> group_norm_rules();
std::span<const Rule> image_rules();
std::span<const Rule> recurrent_rules();
std::span<const Rule> tree_rules();
std::span<const Rule> depthwise_rules();
std::span<const Rule> quantized_rules();
std::span<const Rule> dynamic_quantize_rules();
std::span<const Rule> fourier_rules();
std::span<const Rule> noise_rules();
std::span<const Rule> conv_rules();
std::span<const Rule> matmul_rules();
std::span<const Rule> attention_rules();
std::span<const Rule> head_rules();
std::span<const Rule> projection_rules();
std::span<const Rule> embedding_rules();
std::span<const Rule> expert_rules();
std::span<const Rule> linear_attention_rules();

// The rule for float convolutions hands those with three spatial axes to the kernel of `quantized_rules`.
Status supports_volume(const Graph& graph, const Node& node);
Result<Unit> lower_implicit_gemm(NodeId id, Lowering& lowering);

// Patterns of several nodes, tried before the rules. Each gives a unit without nodes if none ends at `last`.
Result<Unit> fuse_excitation(NodeId last, Lowering& lowering);
Result<Unit> fuse_rearrangement(NodeId last, Lowering& lowering);
Result<Unit> fuse_integer_gemm(NodeId last, Lowering& lowering);
Result<Unit> fuse_attention_step(NodeId last, Lowering& lowering);
Result<Unit> fuse_projection(NodeId last, Lowering& lowering);
Result<Unit> fuse_tied_gather(NodeId last, Lowering& lowering);

}  // namespace inlay::detail::opencl

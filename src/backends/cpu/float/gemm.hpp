#pragma once

#include <inlay/ops/products.hpp>

#include "kernels/cpu/gemm/gemm_block.hpp"
#include "src/backends/cpu/lowering.hpp"

// What float Conv, ConvTranspose and MatMul have in common.

namespace inlay::detail::cpu {

// Whatever is not a constant must be plain f32. Constants of other types stand for their real numbers.
Status check_float_gemm(const Graph& graph, const Node& node);

struct ProductSizes {
  size_t rows = 0;  // zero if it is not known
  size_t depth = 0;
  size_t columns = 0;
  bool packs_at_each_run = false;
  // The adjacent floats in each run of a row. Zero unless the weights are packed once, and many of their
  // columns are multiplied in each call.
  size_t pairable_run = 0;
};

// Whether large products take paired_gemm_kernel().
bool pairs_products(Isa isa);

// The narrowest kernel that the precision allows and that pays for such a product.
const GemmKernel& choose_gemm(const Machine& machine, const ProductSizes& sizes);

// Packed weights: `pack` turns the f32 elements of a constant into `floats` floats.
Result<Memory> pack_floats(Lowering& lowering, std::string_view layout, ValueId constant, size_t floats,
                           FunctionRef<void(const float* elements, float* packed)> pack);

// A unit's inputs, in the order of op::ProductInput. Constant weights, bias and slopes are left out.
std::vector<ValueId> gemm_inputs(const Graph& graph, const Node& node);

// A node's epilogue, with copies of its constants. It expects the unit inputs of gemm_inputs().
class GemmEpilogue {
 public:
  // `channels` may be zero where it is not known.
  static Result<GemmEpilogue> of(const Lowering& lowering, const Node& node, const Activation& activation,
                                 size_t channels);

  // Without what comes from inputs.
  Epilogue constant() const;
  Epilogue bound(const StepBuffers& buffers) const;
  Output output(const StepBuffers& buffers) const;
  // For Step::reusable_inputs: each result replaces the residual that was added to it.
  std::uint32_t reusable_inputs() const { return has_residual_ ? 1U << op::product_residual : 0; }

 private:
  Epilogue activation_;
  std::vector<float> bias_;
  std::vector<float> slopes_;
  bool reads_bias_ = false;
  bool reads_slopes_ = false;
  bool has_residual_ = false;
};

}  // namespace inlay::detail::cpu

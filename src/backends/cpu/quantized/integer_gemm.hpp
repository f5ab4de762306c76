#pragma once

#include <inlay/ops/products.hpp>

#include "kernels/cpu/quantized/convolution.hpp"
#include "src/backends/cpu/lowering.hpp"

// What the integer forms of Conv, MatMul and IntegerMatMul have in common.

namespace inlay::detail::cpu {

// After those of op::ProductInput, the inputs that only IntegerMatMul has.
enum IntegerInput : std::uint8_t {
  input_zero_point = op::product_slope + 1,
  weight_zero_points,
  product_scales,
  integer_inputs
};

// One product and what follows it, however the graph spells them.
struct IntegerGemm {
  std::vector<NodeId> nodes;
  std::vector<ValueId> operands = std::vector<ValueId>(integer_inputs, no_value);
  ValueId output = no_value;
  Activation activation;
};

// Of a convolution or a matrix product.
const Activation& gemm_activation(const Node& node);

// The axis of a product's weights that counts output channels; -1 if it has none or the rank is unknown.
int channel_axis(const Node& node, const Shape& weights);

// The same shape, with 1 for a batch size that is unknown, as it is in most exported models.
Shape with_least_batch(Shape shape);

Result<Unit> lower_integer_gemm(const IntegerGemm& gemm, Lowering& lowering);

// The scales, bias and slopes that a Requantization points to.
class IntegerGemmResults {
 public:
  // Tiles can finish `in_registers` only with 8-bit inputs, and weights that share their zero point.
  static Result<std::shared_ptr<const IntegerGemmResults>> of(const Graph& graph, const IntegerGemm& gemm,
                                                              size_t channels, Isa isa, bool in_registers);

  const Requantization& how() const { return how_; }

 private:
  void finish_in_registers();

  std::vector<float> scales_;
  std::vector<float> bias_;
  std::vector<float> slopes_;
  Requantization how_;
};

}  // namespace inlay::detail::cpu

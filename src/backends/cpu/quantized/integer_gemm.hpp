#pragma once

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/detail/tensor/tensor.hpp>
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

// Up to this depth, no sum of products of bytes can leave the range of int32.
inline constexpr size_t deepest_byte_product = (size_t{1} << 31) / 255 / 255;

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
  static Result<std::shared_ptr<const IntegerGemmResults>> of(const Graph& graph, const IntegerGemm& gemm,
                                                              size_t channels, Isa isa);

  const Requantization& how() const { return how_; }

 private:
  ProductTerms terms_;
  AnyTensor slopes_;
  Requantization how_;
};

}  // namespace inlay::detail::cpu

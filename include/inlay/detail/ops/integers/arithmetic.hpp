#pragma once

#include <optional>
#include <vector>

#include <inlay/detail/graph/op.hpp>
#include <inlay/detail/ops/integers/rounding.hpp>
#include <inlay/ops/functions.hpp>
#include <inlay/ops/image.hpp>

// The arithmetic of quantised operators, which every back end follows to the bit: which nodes have a form of
// their own, and its constants. An operand is its stored integer less its zero point. A result "in steps" is
// rounded to even, added to the output's zero point and saturated. Any other node dequantises, applies its
// float operator, and divides by the output's scale. docs/quantization.md has the formulas.

namespace inlay::detail {

/// Whether it has up to 16 bits and one positive scale.
bool has_one_step(const TensorInfo& tensor);
/// The same tensor under another scale. With a scale of 1, its numbers are operands, or results in steps.
TensorInfo with_scale(const TensorInfo& tensor, float scale);

/// How a product's exact sum, rounded once to float, becomes a result. Both lists go by output channel.
struct ProductTerms {
  /// In steps, a result is activation((sum + bias) * scale). Otherwise it is the real number
  /// activation(sum * scale + bias + residual), and then the slope.
  bool in_steps = false;
  Activation activation;
  std::vector<float> scales;
  std::vector<float> biases;
};

/// Whether a product's sums are those of integers. `output_axis` is where the weights count output channels.
bool has_integer_sums(const TensorInfo& x, const TensorInfo& weights, int output_axis);
/// `inputs` are those of op::ProductInput. Operands without a scale count as they are, and a bias that is no
/// constant is left out.
Result<ProductTerms> product_terms(OpInputs inputs, const Activation& activation, const TensorInfo& y,
                                   std::size_t channels);

/// Add, Sub or Mul of bytes. In steps, a result is activation(function(a * scales[0], b * scales[1])).
struct ByteTerms {
  std::array<float, 2> scales{};
  Activation activation;
};

std::optional<ByteTerms> byte_terms(const Op& op, const TensorInfo& a, const TensorInfo& b,
                                    const TensorInfo& y);

/// For an average pool, a sum or a mean: in steps, a result is the exact sum, rounded once to float, times
/// (this ratio / the divisor).
std::optional<float> sum_ratio(const Op& op, const TensorInfo& x, const TensorInfo& y);

/// The plain kernel of any pool. With a `ratio`, it averages operands and gives steps.
void pool_cells(const op::Pool& pool, const AnyView& x, const OpOutputs& outputs, std::optional<float> ratio);

std::optional<SoftmaxTerms> softmax_terms(const Op& op, const TensorInfo& x, const TensorInfo& y);

/// Whether an element-wise operator rounds at most once for each operation that IEEE 754 defines. Back ends
/// approximate the others, each in its own way, so on integers they look up what the plain kernel gave.
bool is_correctly_rounded(const Op& op);

}  // namespace inlay::detail

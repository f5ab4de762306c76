#include <inlay/detail/infer/evaluate.hpp>

#include "kernels/cpu/gemm/activation.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/integer_gemm.hpp"

namespace inlay::detail::cpu {

Result<std::shared_ptr<const IntegerGemmResults>> IntegerGemmResults::of(const Graph& graph,
                                                                         const IntegerGemm& gemm,
                                                                         size_t channels, Isa isa) {
  const TensorInfo* inputs[op::product_slope + 1] = {};
  for (size_t input = 0; input <= op::product_slope; ++input) {
    if (gemm.operands[input] != no_value) inputs[input] = &graph[gemm.operands[input]];
  }
  const Value& y = graph[gemm.output];
  auto results = std::make_shared<IntegerGemmResults>();
  ProductTerms& terms = results->terms_;
  INLAY_ASSIGN(terms, product_terms({inputs}, gemm.activation, y, channels));
  for (std::vector<float>* list : {&terms.scales, &terms.biases})
    list->resize(channels + slack_bytes / sizeof(float));

  Requantization& how = results->how_;
  how.epilogue = activation_epilogue(isa, terms.activation);
  how.epilogue.bias = terms.biases.data();
  how.output = encoding_of(y);
  if (inputs[op::product_slope] != nullptr) {
    INLAY_ASSIGN(results->slopes_, to_float(*inputs[op::product_slope]));
    how.epilogue.slopes = static_cast<const float*>(results->slopes_.data());
  }
  if (inputs[op::product_residual] != nullptr) how.residual = encoding_of(*inputs[op::product_residual]);
  if (y.type != DataType::i32 && inputs[op::product_weights]->is_quantized())
    how.scales = terms.scales.data();
  if (terms.in_steps) how.range = range_in_steps(y, terms.activation);
  return results;
}

}  // namespace inlay::detail::cpu

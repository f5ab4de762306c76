#include <algorithm>
#include <cmath>

#include <inlay/detail/infer/evaluate.hpp>

#include "kernels/cpu/gemm/activation.hpp"
#include "src/backends/cpu/quantized/conversion.hpp"
#include "src/backends/cpu/quantized/integer_gemm.hpp"

namespace inlay::detail::cpu {
namespace {

Status copy_constant(const Graph& graph, ValueId constant, std::vector<float>& to) {
  if (constant == no_value) return {};
  INLAY_ASSIGN(const AnyTensor reals, to_float(graph[constant]));
  std::copy_n(reals.as<float>().data(), reals.shape().count(), to.begin());
  return {};
}

}  // namespace

Result<std::shared_ptr<const IntegerGemmResults>> IntegerGemmResults::of(const Graph& graph,
                                                                         const IntegerGemm& gemm,
                                                                         size_t channels, Isa isa,
                                                                         bool in_registers) {
  auto results = std::make_shared<IntegerGemmResults>();
  Requantization& how = results->how_;
  const size_t padded = channels + slack_bytes / sizeof(float);
  how.epilogue = activation_epilogue(isa, gemm.activation);
  how.output = encoding_of(graph[gemm.output]);

  results->bias_.resize(padded);
  INLAY_TRY(copy_constant(graph, gemm.operands[op::product_bias], results->bias_));
  how.epilogue.bias = results->bias_.data();
  if (const ValueId slopes = gemm.operands[op::product_slope]; slopes != no_value) {
    results->slopes_.resize(channels);
    INLAY_TRY(copy_constant(graph, slopes, results->slopes_));
    how.epilogue.slopes = results->slopes_.data();
  }
  const ValueId residual = gemm.operands[op::product_residual];
  if (residual != no_value) how.residual = encoding_of(graph[residual]);

  const Value& weights = graph[gemm.operands[op::product_weights]];
  if (how.output.type == DataType::i32 || !weights.is_quantized()) return results;
  const Encoding input = encoding_of(graph[gemm.operands[op::product_x]]);
  results->scales_.resize(padded);
  for (size_t channel = 0; channel < channels; ++channel) {
    results->scales_[channel] =
        input.scale * weights.quantization->scales[is_per_tensor(weights) ? 0 : channel];
  }
  how.scales = results->scales_.data();
  if (in_registers && is_byte(how.output.type) && residual == no_value && !how.epilogue.function &&
      how.epilogue.slopes == nullptr) {
    results->finish_in_registers();
  }
  return results;
}

void IntegerGemmResults::finish_in_registers() {
  const float step = how_.output.scale;
  // No sum may then leave the range of int32 on its way to a byte.
  const auto all_below = [step](const std::vector<float>& values, float limit) {
    return std::all_of(values.begin(), values.end(),
                       [&](float value) { return std::abs(value) < limit * step; });
  };
  if (!all_below(scales_, 0.5F) || !all_below(bias_, 1 << 29)) return;
  for (float& scale : scales_) scale /= step;
  for (float& bias : bias_) bias /= step;
  how_.range = ByteRange::clamped(how_.output, how_.epilogue.low, how_.epilogue.high);
}

}  // namespace inlay::detail::cpu

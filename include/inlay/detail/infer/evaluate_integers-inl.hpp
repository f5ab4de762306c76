#pragma once

#include <algorithm>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/reduce.hpp>

// The plain kernels of the quantised operators that have an arithmetic of their own, apart from products.
// Each takes operands and gives results in steps, as f32.

namespace inlay::detail {

inline void softmax_in_steps(const SoftmaxTerms& terms, const AxisSplit& split, const float* x, float* y) {
  for (std::int64_t line = 0; line < split.lines(); ++line) {
    const std::int64_t start = split.line_start(line);
    const std::int64_t end = start + split.size * split.inner;
    float top = x[start];
    for (std::int64_t i = start; i < end; i += split.inner) top = std::max(top, x[i]);
    double sum = 0;
    for (std::int64_t i = start; i < end; i += split.inner) {
      y[i] = rounded_product(top - x[i], terms.rate);
      sum += softmax_weight(y[i]);
    }
    const auto total = static_cast<float>(sum);
    const float term = terms.log ? softmax_logarithm(total) : terms.gain / total;
    for (std::int64_t i = start; i < end; i += split.inner)
      y[i] = terms.log ? (y[i] + term) * terms.gain : softmax_weight(y[i]) * term;
  }
}

/// Runs the node if it is one of these, and says whether it was.
inline Result<bool> evaluate_integers(const Op& op, std::span<const TensorInfo* const> inputs,
                                      const OpOutputs& outputs) {
  if (inputs.empty() || inputs[0] == nullptr || outputs.quantizations.empty() ||
      outputs.quantizations[0] == nullptr)
    return false;
  const TensorInfo& x = *inputs[0];
  const TensorInfo y{outputs[0].type, outputs[0].shape, {std::shared_ptr<void>(), outputs.quantizations[0]}};
  const auto bytes = op.is<op::Binary>() ? byte_terms(op, x, *inputs[1], y) : std::nullopt;
  const auto ratio = sum_ratio(op, x, y);
  const auto softmax = softmax_terms(op, x, y);
  if (!bytes && !ratio && !softmax) return false;

  TensorInfo operands[2];
  const TensorInfo* const list[] = {&operands[0], bytes               ? &operands[1]
                                                  : inputs.size() > 1 ? inputs[1]
                                                                      : nullptr};
  for (std::size_t i = 0; i < (bytes ? 2 : 1); ++i) {
    INLAY_ASSIGN(const AnyTensor numbers,
                 numbers_of(with_scale(*inputs[i], bytes ? bytes->scales[i] : 1), DataType::f32));
    operands[i].shape = numbers.shape();
    operands[i].data = numbers.storage();
  }
  INLAY_ASSIGN(AnyTensor steps, AnyTensor::create(DataType::f32, y.shape));
  const AnyMutableView view = steps;
  const OpOutputs results{{&view, 1}, {}, outputs.allocate};
  const OpInputs shown{list};
  auto* result = static_cast<float*>(view.data);
  if (bytes) {
    INLAY_TRY(op::Binary{op.as<op::Binary>()->function, bytes->activation}.run(shown, results));
  } else if (softmax) {
    const AxisSplit split(x.shape, axis_from_front(op.as<op::Softmax>()->axis, x.shape.rank()));
    softmax_in_steps(*softmax, split, operands[0].as<float>(), result);
  } else if (const auto* pool = op.as<op::Pool>()) {
    pool_cells(*pool, operands[0].view(), results, *ratio);
  } else {
    INLAY_TRY(op::Reduce{op::ReduceFunction::sum}.run(shown, results));
    const std::int64_t count = y.shape.count();
    const bool divides = op.as<op::Reduce>()->function == op::ReduceFunction::mean;
    const float factor = *ratio / static_cast<float>(divides ? x.shape.count() / count : 1);
    for (std::int64_t i = 0; i < count; ++i) result[i] *= factor;
  }
  store_numbers(steps, outputs[0], with_scale(y, 1).quantization.get());
  return true;
}

}  // namespace inlay::detail

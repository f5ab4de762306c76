#pragma once

#include <inlay/detail/ops/products/blocks-inl.hpp>
#include <inlay/ops/experts.hpp>

namespace inlay::op {

INLAY_INLINE Status ExpertMatMul::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  const TensorInfo& weights = inputs[product_weights];
  if (!inputs.has(expert_choices) || inputs.has(product_slope))
    return detail::invalid("a product with experts has choices, and no slope");
  if (accuracy_level < 0 || accuracy_level > 4)
    return detail::invalid("there is no accuracy level ", accuracy_level);
  INLAY_TRY(detail::check_rank("the weights", weights.shape, 2, 2));
  Shape matrix = detail::with_rank(weights.shape, 2);
  if (inputs.has(block_scales)) {
    INLAY_TRY(BlockMatrix::of(format, inputs).check());
    matrix[1] = format.depth;
  } else if (!detail::is_block_parameter(weights) || inputs.has(block_zero_points) ||
             inputs.has(block_levels)) {
    return detail::invalid("weights without scales must be float32, float16 or bfloat16");
  }
  if (experts < 1 || (is_number(matrix[0]) && matrix[0] % experts != 0))
    return detail::invalid("the weights are not those of ", experts, " experts");
  const std::int64_t columns = is_number(matrix[0]) ? matrix[0] / experts : unknown_dim;

  INLAY_TRY(detail::check_same_type("the choices", inputs[expert_choices], DataType::i64));
  INLAY_TRY(detail::check_rank("the choices", inputs[expert_choices].shape, 2, 2));
  const Shape choices = detail::with_rank(inputs[expert_choices].shape, 2);
  const TensorInfo& x = inputs[product_x];
  if (x.type != DataType::f32) return detail::invalid("the input must be float32");
  const bool shared = x.shape.has_rank() && x.shape.rank() == 3 && x.shape[1] == 1;
  INLAY_TRY(detail::check_shape("the input", x.shape, {choices[0], shared ? 1 : choices[1], matrix[1]}));
  if (inputs.has(product_bias)) {
    if (inputs[product_bias].type != DataType::f32) return detail::invalid("the bias must be float32");
    INLAY_TRY(detail::check_shape("the bias", inputs[product_bias].shape, {experts, columns}));
  }
  detail::describe(outputs, 0, DataType::f32, {choices[0], choices[1], columns});
  return {};
}

INLAY_INLINE Status ExpertMatMul::run(OpInputs inputs, const OpOutputs& outputs) const {
  const Shape& shape = outputs[0].shape;
  const Shape& rows = inputs[product_x].shape;
  const std::int64_t depth = rows[2];
  const BlockMatrix matrix = BlockMatrix::of(format, inputs);
  INLAY_ASSIGN(AnyTensor row, AnyTensor::create(DataType::f32, {depth}));
  auto* weights = static_cast<float*>(row.data());
  auto* y = static_cast<float*>(outputs[0].data);
  for (std::int64_t pair = 0; pair < shape.count(0, 2); ++pair) {
    const std::int64_t expert = inputs[expert_choices].as<std::int64_t>()[pair];
    if (expert < 0 || expert >= experts) return detail::index_out_of_range(expert, experts);
    const float* x = inputs[product_x].as<float>() + (rows[1] == 1 ? pair / shape[1] : pair) * depth;
    for (std::int64_t column = expert * shape[2]; column < (expert + 1) * shape[2]; ++column) {
      if (matrix.scales != nullptr) matrix.read_row(column, weights);
      double sum = inputs.has(product_bias) ? inputs[product_bias].real(column) : 0;
      for (std::int64_t k = 0; k < depth; ++k)
        sum += x[k] * (matrix.scales != nullptr ? weights[k] : matrix.codes->real(column * depth + k));
      *y++ = static_cast<float>(sum);
    }
  }
  return {};
}

INLAY_INLINE double ExpertMatMul::operations(OpInputs inputs, const Shape& output) const {
  return 2 * static_cast<double>(output.count()) * static_cast<double>(inputs[product_x].shape.back());
}

}  // namespace inlay::op

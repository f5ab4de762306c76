#pragma once

#include <algorithm>

#include <inlay/detail/ops/matrices.hpp>
#include <inlay/detail/ops/products/finish.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/blocks.hpp>

namespace inlay::detail {

inline bool is_block_parameter(const TensorInfo& tensor) {
  return tensor.type == DataType::f32 || is_half(tensor.type);
}

inline bool is_plain_bytes(const TensorInfo& tensor) { return tensor.real_type() == DataType::u8; }

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status BlockFormat::check() const {
  constexpr std::int64_t largest = std::int64_t{1} << 31;
  if (bits != 2 && bits != 4 && bits != 8) return detail::invalid("a code cannot have ", bits, " bits");
  if (block < least_block || block > largest || block % least_block != 0)
    return detail::invalid("the block size ", block, " is not a multiple of ", least_block);
  if (depth < 1 || depth > largest) return detail::invalid("a row cannot have ", depth, " weights");
  return {};
}

INLAY_INLINE BlockMatrix BlockMatrix::of(const BlockFormat& format, OpInputs inputs) {
  const auto at = [&](int index) { return inputs.has(index) ? &inputs[index] : nullptr; };
  return {format, at(block_codes), at(block_scales), at(block_zero_points), at(block_levels)};
}

INLAY_INLINE Result<std::int64_t> BlockMatrix::check() const {
  INLAY_TRY(format.check());
  if (!detail::is_plain_bytes(*codes)) return detail::invalid("the codes must be plain uint8");
  if (scales == nullptr || !detail::is_block_parameter(*scales))
    return detail::invalid("the scales must be float32, float16 or bfloat16");
  INLAY_TRY(detail::check_shape("the codes", codes->shape, {unknown_dim, format.row_bytes()}));
  const std::int64_t rows = detail::with_rank(codes->shape, 2)[0];
  INLAY_TRY(detail::check_shape("the scales", scales->shape, {rows, format.blocks()}));
  if (zero_points != nullptr) {
    const bool packed = detail::is_plain_bytes(*zero_points);
    if (!packed && !detail::is_block_parameter(*zero_points))
      return detail::invalid("the zero points must be plain uint8 or floats");
    INLAY_TRY(detail::check_shape("the zero points", zero_points->shape,
                                  {rows, packed ? format.zero_point_bytes() : format.blocks()}));
  }
  if (levels != nullptr) {
    if (zero_points != nullptr) return detail::invalid("codes have levels or zero points, and not both");
    INLAY_TRY(detail::check_same_type("the levels", *levels, DataType::f32));
    if (levels->is_quantized()) return detail::invalid("the levels cannot be quantised");
    INLAY_TRY(detail::check_shape("the levels", levels->shape, {std::int64_t{1} << format.bits}));
  }
  return rows;
}

INLAY_INLINE float BlockMatrix::scale(std::int64_t row, std::int64_t block) const {
  return static_cast<float>(scales->real(row * format.blocks() + block));
}

INLAY_INLINE float BlockMatrix::zero_point(std::int64_t row, std::int64_t block) const {
  if (zero_points == nullptr) return static_cast<float>(1 << (format.bits - 1));
  if (is_float(zero_points->type))
    return static_cast<float>(zero_points->real(row * format.blocks() + block));
  return static_cast<float>(
      unpack(zero_points->as<std::uint8_t>() + row * format.zero_point_bytes(), block, format.bits));
}

INLAY_INLINE void BlockMatrix::read_row(std::int64_t row, float* weights) const {
  const std::uint8_t* bytes = codes->as<std::uint8_t>() + row * format.row_bytes();
  for (std::int64_t block = 0; block < format.blocks(); ++block) {
    const float factor = scale(row, block);
    const float zero = zero_point(row, block);
    for (std::int64_t k = block * format.block; k < std::min((block + 1) * format.block, format.depth); ++k) {
      const int code = unpack(bytes, k, format.bits);
      weights[k] = (levels != nullptr ? levels->as<float>()[code] : static_cast<float>(code) - zero) * factor;
    }
  }
}

INLAY_INLINE Status BlockMatMul::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_ASSIGN(const std::int64_t columns, BlockMatrix::of(format, inputs).check());
  if (accuracy_level < 0 || accuracy_level > 4)
    return detail::invalid("there is no accuracy level ", accuracy_level);
  INLAY_ASSIGN(const Shape shape,
               detail::product_shape(inputs[product_x].shape, {columns, format.depth}, true));
  return detail::describe_product(inputs, activation, shape, columns, outputs);
}

INLAY_INLINE Status BlockMatMul::run(OpInputs inputs, const OpOutputs& outputs) const {
  const BlockMatrix matrix = BlockMatrix::of(format, inputs);
  const std::int64_t columns = outputs[0].shape.back();
  const std::int64_t rows = outputs[0].shape.count() / columns;
  INLAY_ASSIGN(const AnyTensor numbers, detail::numbers_of(inputs[product_x], DataType::f64));
  INLAY_ASSIGN(AnyTensor product, AnyTensor::create(DataType::f64, outputs[0].shape));
  INLAY_ASSIGN(AnyTensor weights, AnyTensor::create(DataType::f32, {format.depth}));
  INLAY_ASSIGN(AnyTensor wide, AnyTensor::create(DataType::f64, {format.depth}));
  const auto* x = static_cast<const double*>(numbers.data());
  auto* y = static_cast<double*>(product.data());
  for (std::int64_t column = 0; column < columns; ++column) {
    matrix.read_row(column, static_cast<float*>(weights.data()));
    detail::convert(weights, wide);
    for (std::int64_t row = 0; row < rows; ++row) {
      y[row * columns + column] =
          detail::dot(x + row * format.depth, static_cast<const double*>(wide.data()), format.depth);
    }
  }
  return detail::finish_product(product, columns, inputs, activation, outputs);
}

INLAY_INLINE double BlockMatMul::operations(OpInputs /*inputs*/, const Shape& output) const {
  return 2 * static_cast<double>(output.count()) * static_cast<double>(format.depth);
}

INLAY_INLINE Status BlockGather::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_integer("the indices", inputs[0]));
  INLAY_TRY(BlockMatrix::of(format, inputs).check());
  if (inputs.has(product_bias) || inputs.has(product_residual) || inputs.has(product_slope))
    return detail::invalid("a gather has no epilogue");
  const Shape& indices = inputs[0].shape;
  detail::describe(outputs, 0, DataType::f32,
                   indices.has_rank() ? detail::joined(indices, {format.depth}) : indices);
  return {};
}

INLAY_INLINE Status BlockGather::run(OpInputs inputs, const OpOutputs& outputs) const {
  const BlockMatrix matrix = BlockMatrix::of(format, inputs);
  const std::int64_t rows = matrix.codes->shape[0];
  auto* y = static_cast<float*>(outputs[0].data);
  for (const std::int64_t index : inputs[0].integers()) {
    if (index < -rows || index >= rows) return detail::index_out_of_range(index, rows);
    matrix.read_row(index < 0 ? index + rows : index, y);
    y += format.depth;
  }
  return {};
}

}  // namespace inlay::op

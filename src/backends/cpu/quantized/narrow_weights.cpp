#include "src/backends/cpu/quantized/narrow_weights.hpp"

#include <algorithm>

#include "src/backends/cpu/quantized/integer_gemm.hpp"

namespace inlay::detail::cpu {
namespace {

BlockNumbers numbers_of(const TensorInfo* tensor, size_t first) {
  if (tensor == nullptr) return {};
  const auto row = to_size(tensor->shape[1]);
  return {tensor->as<std::byte>() + first * row * size_of(tensor->type), tensor->type, row};
}

// Four bits come in bytes, as 0 to 15 or -8 to 7.
void narrow_to_nibbles(CodeSource& source) {
  const int offset = source.offset / 16;
  const auto is_nibble = [&](std::uint8_t stored) { return static_cast<std::uint8_t>(stored + offset) < 16; };
  if (!std::all_of(source.codes, source.codes + source.depth * source.columns, is_nibble)) return;
  source.bits = 4;
  source.offset = offset;
}

}  // namespace

op::BlockMatrix block_matrix_of(const Graph& graph, const Node& node, const op::BlockFormat& format) {
  const auto at = [&](size_t input) {
    return node.input(input) == no_value ? nullptr : &graph[node.input(input)];
  };
  return {format, at(op::block_codes), at(op::block_scales), at(op::block_zero_points), at(op::block_levels)};
}

bool is_constant(const op::BlockMatrix& matrix) {
  const auto parts = {matrix.codes, matrix.scales, matrix.zero_points, matrix.levels};
  return std::ranges::all_of(parts,
                             [](const TensorInfo* part) { return part == nullptr || part->is_constant(); });
}

CodeSource source_of(const op::BlockMatrix& matrix, size_t first, size_t count) {
  const auto row_bytes = to_size(matrix.format.row_bytes());
  return {.codes = matrix.codes->as<std::uint8_t>() + first * row_bytes,
          .depth = to_size(matrix.format.depth),
          .columns = count,
          .bits = to_size(matrix.format.bits),
          .block = to_size(matrix.format.block),
          .column_step = row_bytes,
          .scales = numbers_of(matrix.scales, first),
          .zero_points = numbers_of(matrix.zero_points, first)};
}

std::optional<CodeSource> source_of(const Node& node, const Value& weights) {
  const Quantization& quantization = *weights.quantization;
  const int axis = channel_axis(node, weights.shape);
  const bool by_rows = axis == 0;
  const auto columns = to_size(weights.shape[axis]);
  const size_t depth = to_size(weights.shape.count()) / columns;
  size_t block = round_up(depth, CodeLayout::largest_group);
  size_t column_step = 0;
  size_t block_step = 0;
  if (!quantization.per_tensor() && quantization.block == 0) {
    if (quantization.axis != axis) return std::nullopt;
    column_step = 1;
  } else if (!quantization.per_tensor()) {
    block = to_size(quantization.block);
    if (to_size(weights.shape[quantization.axis]) != depth || quantization.axis == axis ||
        block % CodeSource::least_block != 0)
      return std::nullopt;
    column_step = by_rows ? ceil_div(depth, block) : 1;
    block_step = by_rows ? 1 : columns;
  }
  return CodeSource{.codes = weights.as<std::uint8_t>(),
                    .depth = depth,
                    .columns = columns,
                    .block = block,
                    .column_step = by_rows ? depth : 1,
                    .depth_step = by_rows ? 1 : columns,
                    .offset = weights.type == DataType::i8 ? 128 : 0,
                    .scales = {quantization.scales.data(), DataType::f32, column_step, block_step},
                    .zero_points = {quantization.zero_points.data(), DataType::i32, column_step, block_step}};
}

NarrowWeights NarrowWeights::of(const Lowering& lowering, const Node& node) {
  const Isa isa = lowering.machine().isa;
  const Value& weights = lowering.graph()[node.inputs[op::product_weights]];
  if (const auto* product = node.op.as<op::BlockMatMul>()) {
    const op::BlockMatrix blocks = block_matrix_of(lowering.graph(), node, product->format);
    const CodeSource source = source_of(blocks, 0, to_size(weights.shape[0]));
    std::span<const float> levels;
    if (blocks.levels != nullptr) levels = {blocks.levels->as<float>(), size_t{1} << source.bits};
    std::vector<TensorInfo> constants{weights, *blocks.scales};
    if (blocks.zero_points != nullptr) constants.push_back(*blocks.zero_points);
    return {{isa, source, product->allows_bytes(), levels}, source, std::move(constants)};
  }
  if (weights.is_quantized()) {
    CodeSource source = source_of(node, weights).value_or(CodeSource());
    narrow_to_nibbles(source);
    return {{isa, source, false}, source, {weights}};
  }
  const bool transposed = node.op.as<op::MatMul>()->transpose_b;
  return {{isa, weights.type, to_size(weights.shape[transposed ? 1 : 0]),
           to_size(weights.shape[transposed ? 0 : 1]), transposed},
          {},
          {}};
}

Result<Memory> NarrowWeights::pack(const Lowering& lowering) const {
  const CodeLayout& layout = matrix_.layout();
  return lowering.pack(layout.name() + layout_name("from steps", source_.depth_step, source_.column_step),
                       constants_, layout.bytes(), [&](void* packed) {
                         layout.pack(source_, static_cast<std::byte*>(packed), lowering.machine().pool);
                       });
}

}  // namespace inlay::detail::cpu

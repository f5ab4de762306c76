#include "src/backends/opencl/decoder/matrix.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "src/backends/opencl/decoder/token_kernels.hpp"
#include "src/backends/opencl/exec/memory.hpp"
#include "src/backends/opencl/gemm/packing.hpp"
#include "src/backends/opencl/lowering/operands.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::int64_t chunk_bytes = 16;
// Leaves room for sizes that are rounded up.
constexpr std::int64_t longest_side = 1 << 28;

Result<Memory> pack_lasting(Lowering& lowering, const PackName& name, std::int64_t bytes,
                            FunctionRef<void(std::byte*)> fill) {
  const DeviceMemory::Lasting lasting(*lowering.setup().memory);
  return lowering.pack<std::byte>(name, bytes, fill);
}

// In squares, so that a transposed source is read from the cache.
template <class From, class To>
void copy_rows(const From* from, std::int64_t rows, std::int64_t depth, bool from_columns, To* to,
               std::int64_t pitch) {
  const std::int64_t row_step = from_columns ? 1 : depth;
  const std::int64_t step = from_columns ? rows : 1;
  const std::int64_t side = from_columns ? 64 : depth;
  for (std::int64_t top = 0; top < rows; top += side) {
    for (std::int64_t left = 0; left < depth; left += side) {
      for (std::int64_t row = top; row < std::min(top + side, rows); ++row) {
        for (std::int64_t k = left; k < std::min(left + side, depth); ++k)
          to[row * pitch + k] = static_cast<To>(from[row * row_step + k * step]);
      }
    }
  }
  for (std::int64_t row = 0; row < rows; ++row) std::fill_n(to + row * pitch + depth, pitch - depth, To());
}

void fill_floats(const Value& weights, const MatrixFormat& format, bool from_columns, std::byte* to) {
  const Shape& shape = weights.shape;
  const std::int64_t rows = shape[shape.rank() - (from_columns ? 1 : 2)];
  const std::int64_t pitch = format.sizes().row_chunks * format.chunk();
  const auto copy = [&]<class From, class To>(From, To) {
    for (std::int64_t i = 0; i < shape.count(0, shape.rank() - 2); ++i) {
      copy_rows(static_cast<const From*>(weights.data.get()) + i * rows * format.depth, rows, format.depth,
                from_columns, reinterpret_cast<To*>(to) + i * rows * pitch, pitch);
    }
  };
  if (weights.type != DataType::f32) return copy(std::uint16_t(), std::uint16_t());
  if (format.type == DataType::f32) return copy(float(), float());
  copy(float(), Half());
}

/// `term` gives each of them, counted row by row.
template <class T>
void fill_terms(const MatrixFormat& format, std::int64_t rows, std::int64_t per_row, auto term,
                std::byte* to) {
  for (std::int64_t row = 0; row < rows; ++row) {
    T* const first = reinterpret_cast<T*>(to) + format.term_place(row, 0, per_row);
    for (std::int64_t i = 0; i < per_row; ++i) first[i * format.term_rows] = term(row * per_row + i);
  }
}

template <class T>
void copy_terms(const MatrixFormat& format, std::int64_t rows, const TensorInfo& terms, std::byte* to) {
  const auto term = [from = terms.as<T>()](std::int64_t i) { return from[i]; };
  fill_terms<T>(format, rows, terms.shape.count() / rows, term, to);
}

void fill_codes(const op::BlockMatrix& source, const MatrixFormat& format, std::byte* to) {
  const Shape& shape = source.codes->shape;
  if (shape[0] == 0) return;
  const MatrixFormat::Places places = format.places(shape[0]);
  const std::int64_t copied = std::min(places.pitch, shape[1]);
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    std::memcpy(to + row * places.pitch, source.codes->as<std::byte>() + row * shape[1], copied);
    std::memset(to + row * places.pitch + copied, 0, places.pitch - copied);
  }
  std::memset(to + places.scales, 0, places.end - places.scales);
  (is_half(format.type) ? copy_terms<std::uint16_t> : copy_terms<float>)(format, shape[0], *source.scales,
                                                                         to + places.scales);
  const TensorInfo* const decoding = source.zero_points != nullptr ? source.zero_points : source.levels;
  if (decoding == nullptr) return;
  if (format.decoding == MatrixFormat::Decoding::packed_zero)
    return copy_terms<std::uint8_t>(format, shape[0], *decoding, to + places.decoding);
  const auto real = [&](std::int64_t i) { return static_cast<float>(decoding->real(i)); };
  fill_terms<float>(format, 1, decoding->shape.count(), real, to + places.decoding);
}

}  // namespace

MatrixFormat MatrixFormat::of_floats(DataType type, std::int64_t depth) {
  return {.depth = depth, .bits = static_cast<std::int64_t>(8 * size_of(type)), .type = type};
}

MatrixFormat MatrixFormat::of_codes(const DeviceProfile& device, const op::BlockMatrix& matrix) {
  Decoding decoding = matrix.levels != nullptr ? Decoding::level : Decoding::centred;
  if (matrix.zero_points != nullptr)
    decoding = is_float(matrix.zero_points->type) ? Decoding::float_zero : Decoding::packed_zero;
  MatrixFormat format{matrix.format.depth, matrix.format.bits, matrix.scales->type, matrix.format.block,
                      decoding};
  if (device.token_kernels != nullptr && decoding <= Decoding::packed_zero)
    format.term_rows = device.token_kernels->term_rows(format);
  return format;
}

MatrixSizes MatrixFormat::sizes() const {
  // Kernels read at least eight weights at a time, and a GEMM's rounds are whole.
  const std::int64_t unit = tensor_layout ? 64 : std::max<std::int64_t>(chunk(), 8);
  const std::int64_t blocks = block > 0 ? divide_up(depth, block) : 0;
  return {block, narrow(depth), narrow(divide_up(depth, unit) * unit / chunk()), narrow(blocks),
          narrow(divide_up(blocks * bits, 8))};
}

MatrixFormat::Places MatrixFormat::places(std::int64_t rows) const {
  const MatrixSizes counts = sizes();
  const std::int64_t pitch = counts.row_chunks * chunk_bytes;
  const std::int64_t padded = divide_up(rows, term_rows) * term_rows;
  const std::int64_t scales_end =
      rows * pitch + divide_up(padded * counts.blocks, 8) * 8 * static_cast<std::int64_t>(size_of(type));
  const std::int64_t decoding_bytes = decoding == Decoding::packed_zero  ? padded * counts.zero_point_bytes
                                      : decoding == Decoding::float_zero ? rows * counts.blocks * 4
                                      : decoding == Decoding::level      ? std::int64_t{4} << bits
                                                                         : 0;
  return {pitch, rows * pitch, scales_end, scales_end + decoding_bytes};
}

Source& MatrixFormat::describe(Source& source) const {
  return source.file("matrix.cl")
      .define("BITS", bits)
      .define("BFLOAT", type == DataType::bf16)
      .define("TENSOR_LAYOUT", tensor_layout)
      .define("SCALE_T", type_name(type))
      .define("GRANULE", std::gcd(block, chunk()))
      .define("TERM_ROWS", term_rows)
      .define("DECODING", static_cast<std::int64_t>(decoding));
}

op::BlockMatrix block_matrix(const Graph& graph, const Node& node, const op::BlockFormat& format) {
  const auto input = [&](std::size_t index) -> const TensorInfo* {
    return node.input(index) == no_value ? nullptr : &graph[node.input(index)];
  };
  return {format, input(op::block_codes), input(op::block_scales), input(op::block_zero_points),
          input(op::block_levels)};
}

Status check_block_matrix(const op::BlockMatrix& matrix) {
  for (const TensorInfo* part : {matrix.codes, matrix.scales, matrix.zero_points, matrix.levels}) {
    if (part != nullptr && !part->is_constant())
      return fail(ErrorCode::unsupported, "the OpenCL kernel takes only constant weights");
  }
  const Shape& codes = matrix.codes->shape;
  if (std::max({codes.count(0, codes.rank() - 1), matrix.format.depth, matrix.format.block}) > longest_side)
    return fail(ErrorCode::unsupported, "the weights are beyond the 32-bit indices of the OpenCL kernels");
  return {};
}

bool keeps_weights_as_rows(const Lowering& lowering, const Node& matmul) {
  const Graph& graph = lowering.graph();
  const Value& weights = graph[matmul.inputs[op::product_weights]];
  const Value& x = graph[matmul.inputs[op::product_x]];
  return weights.is_constant() && is_plain_float(weights) && is_plain_float(x) && weights.shape.rank() == 2 &&
         weights.shape.count() > 0 && std::max(weights.shape[0], weights.shape[1]) <= longest_side &&
         (lowering.is_in_decoder() || (size_of(weights.type) < size_of(x.type) && !lowering.setup().half));
}

DataType row_type(const Lowering& lowering, ValueId weights) {
  const DataType type = lowering.graph()[weights].type;
  return type == DataType::f32 && lowering.fits_half(weights) ? DataType::f16 : type;
}

Result<DeviceMatrix> place_floats(Lowering& lowering, ValueId weights, const MatrixFormat& format,
                                  bool from_columns) {
  const Value& constant = lowering.graph()[weights];
  DeviceMatrix matrix{format, constant.shape.count() / format.depth};
  if (format.tensor_layout) {
    INLAY_ASSIGN(const Packing packing,
                 dense_packing(Form::tensor_f16, 1, format.depth, matrix.rows, !from_columns));
    INLAY_ASSIGN(matrix.memory, pack_constant(lowering, weights, Form::tensor_f16, packing, {}));
    return matrix;
  }
  const PackName name{text("rows of ", format.type, from_columns ? ", from columns" : ""), {constant}};
  INLAY_ASSIGN(matrix.memory,
               pack_lasting(lowering, name, format.places(matrix.rows).end,
                            [&](std::byte* to) { fill_floats(constant, format, from_columns, to); }));
  return matrix;
}

Result<DeviceMatrix> place_codes(Lowering& lowering, const op::BlockMatrix& source) {
  DeviceMatrix matrix{MatrixFormat::of_codes(lowering.context().device(), source), source.codes->shape[0]};
  const MatrixFormat& format = matrix.format;
  PackName name{text("rows of ", format.depth, " codes of ", format.bits, " bits in blocks of ", format.block,
                     ", decoding ", static_cast<int>(format.decoding), ", terms by ", format.term_rows)};
  for (const TensorInfo* part : {source.codes, source.scales, source.zero_points, source.levels}) {
    if (part != nullptr) name.sources.push_back(*part);
  }
  INLAY_ASSIGN(matrix.memory, pack_lasting(lowering, name, format.places(matrix.rows).end,
                                           [&](std::byte* to) { fill_codes(source, format, to); }));
  return matrix;
}

}  // namespace inlay::detail::opencl

// Products and gathers with weights that are quantised in blocks.

#include <algorithm>
#include <numeric>

#include "src/formats/onnx/attributes/codes.hpp"
#include "src/formats/onnx/attributes/scaling.hpp"
#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

using op::BlockMatrix;

/// Widens the last axis of a constant that holds integers of `bits` in each byte, to `columns` of them.
Term unpacked(const Call& call, const Term& packed, int bits, std::int64_t rows, std::int64_t columns) {
  if (!packed.is_constant()) unsupported("packed weights that are not constant");
  const std::int64_t row_bytes = rows > 0 ? packed.elements() / rows : 0;
  require(packed.type() == DataType::u8 && row_bytes * rows == packed.elements() &&
              row_bytes * 8 >= columns * bits,
          "the packed tensor ", packed.shape(), " does not hold ", rows, " rows of ", columns, " numbers");
  const TensorInfo sources[] = {packed.info()};
  return once(call, text(rows, " rows of ", columns, " numbers of ", bits, " bits"), sources, [&] {
    return call.constant(unpack_rows(sources[0].data.get(), {DataType::u8, bits}, rows, columns, row_bytes));
  });
}

int packed_bits(const Call& call) {
  const std::int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) unsupported("bits = ", bits);
  return static_cast<int>(bits);
}

op::BlockFormat checked_format(int bits, std::int64_t block, std::int64_t depth) {
  const op::BlockFormat format{bits, block, depth};
  if (const Status valid = format.check(); !valid) malformed(valid.error().message);
  return format;
}

/// The scales and zero points at input `first` and after, which may come in any shape.
void read_parameters(const Call& call, int first, std::int64_t rows, BlockTerms& matrix) {
  const op::BlockFormat& format = matrix.format;
  matrix.scales = reshape(call.input(first), {rows, format.blocks()});
  if (const Term zero = call.optional(first + 1))
    matrix.zero_points =
        reshape(zero, {rows, is_float(zero.type()) ? format.blocks() : format.zero_point_bytes()});
}

StoredIntegers stored_bytes(const Call& call, int input, std::int64_t count) {
  const auto bytes = StoredIntegers::at(call, input);
  if (!bytes) unsupported("packed weights that are not constant");
  require(bytes->bits() == 8 && !bytes->is_signed() && bytes->shape().count() == count, "the packed weights ",
          bytes->shape(), " are not ", count, " of uint8");
  return *bytes;
}

/// The depth, sorted so that each block holds members of one group.
struct Grouping {
  /// For each place, an index into the depth; one past its end for padding.
  Integers order;
  Integers block_groups;

  Grouping(const Integers& groups, const op::BlockFormat& format) {
    std::vector<Integers> members(format.blocks());
    for (std::int64_t k = 0; k < format.depth; ++k) {
      require(groups[k] >= 0 && groups[k] < format.blocks(), "g_idx names the group ", groups[k], ", of ",
              format.blocks());
      members[groups[k]].push_back(k);
    }
    for (std::int64_t group = 0; group < format.blocks(); ++group) {
      if (members[group].empty()) continue;
      order.resize(block_groups.size() * format.block, format.depth);
      order.insert(order.end(), members[group].begin(), members[group].end());
      block_groups.resize((order.size() + format.block - 1) / format.block, group);
    }
  }
};

/// GPTQ gives each row of the weights a group. Sorting them by it, and the input alike, makes blocks again.
Term sort_groups(const Call& call, const Term& x, std::int64_t rows, BlockTerms& matrix) {
  const op::BlockFormat format = matrix.format;
  const Term listed = call.input(4);
  if (!listed.is_constant()) unsupported("a g_idx that is not constant");
  require(is_integer(listed.type()) && listed.elements() >= format.depth,
          "g_idx needs an integer for each of ", format.depth, " rows");
  const Grouping grouping(listed.info().integers(), format);
  const StoredIntegers stored = stored_bytes(call, 1, rows * format.row_bytes());
  const Integers& order = grouping.order;
  matrix.format.depth = std::ssize(order);
  if (grouping.block_groups != axis_range(0, format.blocks())) {
    const Term groups = x.list(grouping.block_groups);
    matrix.scales = gather(matrix.scales, groups, 1);
    if (Term& zero = matrix.zero_points) {
      if (!is_float(zero.type()))
        zero = unpacked(call, zero, static_cast<int>(format.bits), rows, format.blocks());
      zero = cast(gather(zero, groups, 1), DataType::f32);
    }
  }
  const std::int64_t row_bytes = matrix.format.row_bytes();
  const std::string how =
      text(format.bits, " bits in the order ",
           std::string_view(reinterpret_cast<const char*>(order.data()), order.size() * sizeof order[0]));
  matrix.codes = stored.recoded(how, rows, row_bytes, [&](const std::uint8_t* from, std::uint8_t* to) {
    for (std::int64_t row = 0; row < rows; ++row, from += format.row_bytes(), to += row_bytes) {
      for (std::int64_t k = 0; k < std::ssize(order); ++k) {
        if (order[k] == format.depth) continue;
        to[k * format.bits / 8] |= static_cast<std::uint8_t>(BlockMatrix::unpack(from, order[k], format.bits)
                                                             << (k * format.bits % 8));
      }
    }
  });
  if (order == axis_range(0, format.depth)) return x;
  // This also checks a size that is not known until the model runs.
  const Term whole = reshape(x, {dims(x, 0, -1), format.depth});
  return gather(std::ssize(order) > format.depth ? pad_axis(whole, -1, 0, 1) : whole, x.list(order), -1);
}

Terms matmul_n_bits(const Call& call) {
  const std::int64_t rows = call.positive("N");
  BlockTerms matrix{checked_format(packed_bits(call), call.positive("block_size"), call.positive("K"))};
  read_parameters(call, 2, rows, matrix);
  Term x = call.input(0);
  if (call.nonempty(4)) {
    x = sort_groups(call, x, rows, matrix);
  } else {
    matrix.codes = reshape(call.input(1), {rows, matrix.format.row_bytes()});
  }
  return {matrix.times(x, call.integer("accuracy_level", 0), call.optional(5))};
}

/// What the codes of bitsandbytes stand for: FP4, and then NF4.
std::vector<float> bnb4_levels(std::int64_t kind) {
  require(kind == 0 || kind == 1, "there is no quant_type ", kind);
  if (kind == 1) {
    return {-1,
            -0.6961928010F,
            -0.5250730515F,
            -0.3949174881F,
            -0.2844413817F,
            -0.1847734302F,
            -0.0910500363F,
            0,
            0.0795802996F,
            0.1609302014F,
            0.2461123019F,
            0.3379152417F,
            0.4407098293F,
            0.5626170039F,
            0.7229568362F,
            1};
  }
  std::vector<float> levels{0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 1 / 2.F, 1 / 6.F, 1 / 4.F};
  for (int code = 0; code < 8; ++code) levels.push_back(-levels[code]);
  return levels;
}

/// Its blocks run on from one row into the next, and the first of two codes is the upper.
Terms matmul_bnb4(const Call& call) {
  const Term x = call.input(0);
  const std::int64_t rows = call.positive("N");
  const op::BlockFormat given = checked_format(4, call.positive("block_size"), call.positive("K"));
  const std::int64_t depth = given.depth;
  const StoredIntegers stored = stored_bytes(call, 1, (rows * depth + 1) / 2);
  const Term levels = x.floats(bnb4_levels(call.integer("quant_type")), {16});
  const Term maxima = reshape(call.input(2), {(rows * depth + given.block - 1) / given.block});

  // The pieces that never cross the end of a block or of a row.
  const std::int64_t piece = std::gcd(depth, given.block);
  const bool has_blocks = piece % op::BlockFormat::least_block == 0;
  const Term codes = stored.recoded(
      "lower first", rows, has_blocks ? depth / 2 : depth, [&](const std::uint8_t* from, std::uint8_t* to) {
        if (has_blocks) {
          std::transform(from, from + rows * depth / 2, to, [](int byte) { return byte >> 4 | byte << 4; });
          return;
        }
        for (std::int64_t i = 0; i < rows * depth; ++i)
          to[i] = static_cast<std::uint8_t>(BlockMatrix::unpack(from, i ^ 1, 4));
      });
  const std::int64_t block = has_blocks ? piece : 1;
  Term scales = maxima;
  if (block != given.block) {
    Integers places(rows * depth / block);
    for (std::int64_t i = 0; i < std::ssize(places); ++i) places[i] = i * block / given.block;
    scales = gather(maxima, x.list(places));
  }
  const BlockTerms matrix{{4, block, depth}, codes, reshape(scales, {rows, depth / block}), {}, levels};
  const bool transposed = call.flag("transB", true);
  if (has_blocks && transposed) return {matrix.times(x)};
  const Term weights = has_blocks
                           ? matrix.all_rows()
                           : gather(levels, cast(codes, DataType::i32)) * cast(matrix.scales, DataType::f32);
  return {matmul(x, weights, transposed)};
}

/// The usual case, which is rows of a matrix.
std::optional<BlockTerms> gathered_matrix(const Call& call, std::int64_t block) {
  std::optional<StoredIntegers> table = StoredIntegers::at(call, 0);
  const std::int64_t axis = call.integer("quantize_axis", 1);
  const std::int64_t gathered = call.integer("gather_axis", 0);
  if (!table || table->shape().rank() != 2 || (gathered != 0 && gathered != -2) || (axis != 1 && axis != -1))
    return std::nullopt;
  if (table->bits() != 8 || table->is_signed()) return BlockTerms::of(call, *table, 2, axis, block);
  table->split_bytes(packed_bits(call));
  BlockTerms matrix{{table->bits(), block, table->shape()[1]}};
  if (!matrix.format.check() || block > std::max<std::int64_t>(2 * matrix.format.depth, 256))
    return std::nullopt;
  read_parameters(call, 2, table->shape()[0], matrix);
  matrix.codes = table->codes(false, matrix.format.row_bytes());
  return matrix;
}

Terms gather_block_quantized(const Call& call) {
  const std::int64_t block = call.positive("block_size", 128);
  if (const auto matrix = gathered_matrix(call, block))
    return {cast(matrix->rows(call.input(1)), call.input(2).type())};
  Term table = call.input(0);
  Scaling scaling{call.input(2), call.optional(3), table.axis(call.integer("quantize_axis", 1)), block};
  // Bytes hold packed unsigned numbers, centred on half their range unless a zero point says otherwise.
  if (call.binding(0).narrow_type == 0) {
    const int bits = packed_bits(call);
    const auto widen = [&](const Term& packed, std::int64_t columns) {
      if (!packed.is_constant()) unsupported("packed weights that are not constant");
      const std::int64_t rows = packed.shape().count(0, packed.rank() - 1);
      return reshape(unpacked(call, packed, bits, rows, columns), {dims(packed, 0, -1), columns});
    };
    if (!is_number(scaling.scale.size(-1)))
      unsupported("scales whose shape is not known until the model runs");
    table = widen(table, table.size(-1) * (8 / bits));
    scaling.zero = scaling.zero ? widen(scaling.zero, scaling.scale.size(-1)) : table.number(1 << (bits - 1));
  }
  // Dequantise only the rows that are picked.
  const int axis = table.axis(call.integer("gather_axis", 0));
  if (axis == scaling.axis) unsupported("gathering along the quantised axis");
  const Term indices = call.input(1);
  if (scaling.axis > axis) scaling.axis -= table.rank();
  scaling.scale = gather(scaling.scale, indices, axis);
  if (scaling.zero && scaling.zero.rank() > 0) scaling.zero = gather(scaling.zero, indices, axis);
  return {cast(as_float(meaning_of(gather(table, indices, axis), scaling)), call.input(2).type())};
}

constexpr Operator table[] = {
    {.name = "GatherBlockQuantized",
     .max_inputs = 4,
     .attributes = "bits block_size gather_axis quantize_axis",
     .lower = gather_block_quantized,
     .domain = microsoft,
     .reads_stored_integers = true},
    {.name = "MatMulBnb4",
     .max_inputs = 3,
     .attributes = "K N block_size quant_type training_mode transB",
     .lower = matmul_bnb4,
     .domain = microsoft,
     .reads_stored_integers = true},
    {.name = "MatMulNBits",
     .max_inputs = 6,
     .attributes = "K N accuracy_level bits block_size",
     .lower = matmul_n_bits,
     .domain = microsoft,
     .reads_stored_integers = true},
};

}  // namespace

std::span<const Operator> block_operators() { return table; }

}  // namespace inlay::detail::onnx

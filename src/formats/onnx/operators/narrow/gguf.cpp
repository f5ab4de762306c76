#include <algorithm>

#include <inlay/ops/quantize.hpp>

#include "src/formats/onnx/attributes/narrow.hpp"

// DequantizePacked. Each format of GGUF is a row of a table that says where its blocks have their fields:
//
//     weight = factor * scale * level(code) + offset * minimum

namespace inlay::detail::onnx {
namespace {

/// Numbers of `bits` in some bytes of each block. A run of bytes gives the lowest bits of all of them first.
struct Field {
  std::int16_t first = 0;
  std::int16_t bytes = 0;
  std::int16_t bits = 0;
  std::int16_t run = 1;
};

/// Integers whose low and high bits lie apart, less `zero`. If that is -128, they are signed bytes.
struct Numbers {
  Field low;
  Field high;
  std::int16_t zero = 0;
};

enum class Kind : std::uint8_t { linear, q2_k, q4_k, q8_k, iq4, mxfp4, nvfp4, signs };

struct Format {
  std::string_view name;
  std::int16_t elements = 0;
  std::int16_t bytes = 0;
  Kind kind = Kind::linear;
  /// Where the two float16 are.
  std::int16_t factor = -1;
  std::int16_t offset = -1;
  Numbers codes;
  /// Each serves an equal part of the block.
  Numbers scales;
};

constexpr std::int16_t is_signed = -128;

constexpr Format formats[] = {
    {"iq4_nl", 32, 18, Kind::iq4, 0, -1, {{2, 16, 4, 16}}},
    {"iq4_xs", 256, 136, Kind::iq4, 0, -1, {{8, 128, 4, 16}}, {{4, 4, 4}, {2, 2, 2}, 32}},
    {"mxfp4", 32, 17, Kind::mxfp4, -1, -1, {{1, 16, 4, 16}}, {{0, 1, 8}}},
    {"nvfp4", 64, 36, Kind::nvfp4, -1, -1, {{4, 32, 4, 8}}, {{0, 4, 8}}},
    {"q1_0", 128, 18, Kind::signs, 0, -1, {{2, 16, 1}}},
    {"q2_0", 64, 18, Kind::linear, 0, -1, {{2, 16, 2}, {}, 1}},
    {"q2_k", 256, 84, Kind::q2_k, 80, 82, {{16, 64, 2, 32}}, {{0, 16, 4, 16}}},
    {"q3_k",
     256,
     110,
     Kind::linear,
     108,
     -1,
     {{32, 64, 2, 32}, {0, 32, 1, 32}, 4},
     {{96, 8, 4, 8}, {104, 4, 2, 4}, 32}},
    {"q4_0", 32, 18, Kind::linear, 0, -1, {{2, 16, 4, 16}, {}, 8}},
    {"q4_1", 32, 20, Kind::linear, 0, 2, {{4, 16, 4, 16}}},
    {"q4_k", 256, 144, Kind::q4_k, 0, 2, {{16, 128, 4, 32}}},
    {"q5_0", 32, 22, Kind::linear, 0, -1, {{6, 16, 4, 16}, {2, 4, 1}, 16}},
    {"q5_1", 32, 24, Kind::linear, 0, 2, {{8, 16, 4, 16}, {4, 4, 1}}},
    {"q5_k", 256, 176, Kind::q4_k, 0, 2, {{48, 128, 4, 32}, {16, 32, 1, 32}}},
    {"q6_k",
     256,
     210,
     Kind::linear,
     208,
     -1,
     {{0, 128, 4, 64}, {128, 64, 2, 32}, 32},
     {{192, 16, 8}, {}, is_signed}},
    {"q8_0", 32, 34, Kind::linear, 0, -1, {{2, 32, 8}, {}, is_signed}},
    {"q8_1", 32, 36, Kind::linear, 0, -1, {{4, 32, 8}, {}, is_signed}},
    {"q8_k", 256, 292, Kind::q8_k, 0, -1, {{4, 256, 8}, {}, is_signed}},
    {"tq2_0", 256, 66, Kind::linear, 64, -1, {{0, 64, 2, 32}, {}, 1}},
};

/// The blocks of a tensor, as int32 [blocks, bytes]. Every field comes as a row for each block.
class Blocks {
 public:
  explicit Blocks(const Term& bytes) : bytes_(bytes), count_(bytes.size(0)) {}

  Term field(const Field& where) const {
    const Term runs = reshape(slice(bytes_, 1, where.first, where.first + where.bytes),
                              {count_, where.bytes / where.run, 1, where.run});
    const int per_byte = 8 / where.bits;
    const Term shifts = unsqueeze(range(bytes_.number(per_byte)) * where.bits, {1});
    return reshape(
        both(binary(BinaryFunction::shift_right, runs, shifts), bytes_.number((1 << where.bits) - 1)),
        {count_, where.bytes * 8 / where.bits});
  }

  Term numbers(const Numbers& where) const {
    if (where.low.bytes == 0) return {};
    const Term low = field(where.low);
    if (where.zero == is_signed) return cast(low, DataType::i8);
    return (where.high.bytes != 0 ? low + field(where.high) * (1 << where.low.bits) : low) - where.zero;
  }

  /// A float16 or float32, as the latter.
  Term real(std::int16_t first, DataType type) const {
    const auto width = static_cast<std::int16_t>(size_of(type));
    const Term shifts = range(bytes_.number(width)) * 8;
    const Term bits = sum_along(binary(BinaryFunction::shift_left, field({first, width, 8}), shifts), 1);
    return cast(emit(op::Reinterpret{}, {width == 2 ? cast(bits, DataType::u16) : bits}, {type}),
                DataType::f32);
  }

  /// Q4_K's eight scales and then its eight minima, of 6 bits each.
  Term six_bit_scales() const {
    const Term head = field({4, 8, 8});
    const Term tail = field({12, 4, 4, 4}) + head / 64 * 16;
    return reshape(concat({reshape(head % 64, {count_, 2, 4}), reshape(tail, {count_, 2, 4})}, 2),
                   {count_, 16});
  }

 private:
  Term bytes_;
  std::int64_t count_;
};

std::vector<float> levels_of(std::int64_t type) { return ElementType::of(type).format->levels(); }

Term block_weights(const Blocks& blocks, const Format& format) {
  const Kind kind = format.kind;
  Term codes = blocks.numbers(format.codes);
  Term scales = kind == Kind::q4_k ? blocks.six_bit_scales() : blocks.numbers(format.scales);
  Term minima;
  if (kind == Kind::signs) codes = codes * 2 - 1;
  if (kind == Kind::iq4)
    codes = decoded(codes, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
  if (kind == Kind::q2_k || kind == Kind::q4_k) {
    const std::int64_t parts = scales.size(1) / 2;
    minima = 0 - slice(scales, 1, parts, to_end);
    scales = slice(scales, 1, 0, parts);
  }
  if (kind == Kind::mxfp4 || kind == Kind::nvfp4) {
    // These scales have no NaN and no sign. They are halved, and the codes doubled, so that 2^128 fits.
    codes = decoded(codes, levels_of(float4e2m1)) * 2;
    std::vector<float> levels = levels_of(kind == Kind::mxfp4 ? float8e8m0 : float8e4m3fn);
    for (float& level : levels) level = std::abs(level) / 2;
    levels[255] = kind == Kind::mxfp4 ? 0x1p127F : 240;
    if (kind == Kind::nvfp4) levels[127] = 0;
    scales = decoded(scales, levels);
  }
  const auto per_part = [&](std::int16_t at, const Term& steps) {
    Term product = at >= 0 ? blocks.real(at, kind == Kind::q8_k ? DataType::f32 : DataType::f16) : steps;
    if (at >= 0 && steps) product = product * cast(steps, DataType::f32);
    return unsqueeze(product, {2});
  };
  const Term factors = per_part(format.factor, scales);
  const Term parts = reshape(codes, {dims(factors, 0, 2), format.elements / factors.size(1)});
  return plus_optional(factors * cast(parts, DataType::f32),
                       format.offset >= 0 ? per_part(format.offset, minima) : Term());
}

Terms dequantize_packed(const Call& call) {
  const std::string_view name = call.text("format");
  const Format* format = std::find_if(std::begin(formats), std::end(formats), [&](const Format& known) {
    return name.starts_with("gguf:") && name.substr(5) == known.name;
  });
  if (format == std::end(formats)) unsupported("format '", name, "'");
  const Term x = call.input(0);
  const Integers sizes = call.integers("shape");
  const Shape shape(sizes);
  require(x.type() == DataType::u8, "the input must be uint8");
  require(!sizes.empty() && !shape.too_long() && byte_size(DataType::f32, shape) &&
              sizes.back() % format->elements == 0,
          "the shape must end in a multiple of ", format->elements);
  const Term bytes = cast(reshape(x, {shape.count() / format->elements, format->bytes}), DataType::i32);
  return {cast(reshape(block_weights(Blocks(bytes), *format), {x.list(sizes)}),
               ElementType::whole(call.integer("output_dtype", 1)))};
}

constexpr Operator table[] = {{"DequantizePacked", 29, 1, "format output_dtype shape", dequantize_packed}};

}  // namespace

std::span<const Operator> gguf_operators() { return table; }

}  // namespace inlay::detail::onnx

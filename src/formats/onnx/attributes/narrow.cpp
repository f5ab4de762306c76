#include "src/formats/onnx/attributes/narrow.hpp"

#include <algorithm>
#include <cmath>

#include <inlay/ops/quantize.hpp>

#include "src/formats/onnx/attributes/codes.hpp"
#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;
using Specials = SmallFloat::Specials;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// The power of two at or below |x|, or the next above if its fraction and `carry` add up to one.
Term power_of_two(const Term& x, double carry = 0) {
  const bool wide = x.type() == DataType::f64;
  const double one = wide ? 0x1p52 : 0x1p23;
  Term bits = emit(op::Reinterpret{}, {x}, {wide ? DataType::i64 : DataType::i32});
  if (carry != 0) bits = bits + std::min(carry * one, one - 1);
  return emit(op::Reinterpret{}, {both(bits, bits.number((wide ? 2047 : 255) * one))}, {x.type()});
}

Term to_power(const Call& call, const Term& x) {
  constexpr float least = 0x1p-127F;
  constexpr float most = 0x1p127F;
  constexpr double carries[] = {1, 0, 0.5};
  const double carry = carries[call.choice("round_mode", {"up", "down", "nearest"})];
  const Term size = unary(U::abs, x);
  const Term bounded = unary(U::clamp, size, least, most);
  // The least is subnormal in f32.
  const Term lift = where(less(size, 1), size.number(2), 1);
  const Term kept = equal(call.flag("saturate", true) ? size : bounded, size);
  return where(kept, power_of_two(bounded * lift, carry) / lift, nan);
}

/// Rounds to nearest, with ties to even. Every other step is exact.
Term to_small_float(const Term& x, const SmallFloat& format, bool saturate) {
  const float largest = format.largest();
  const bool has_nan = format.specials != Specials::none;
  const float bound = saturate || !has_nan ? largest : 2 * largest;
  Term y = unary(U::clamp, x, -bound, bound);
  const Term step = maximum(power_of_two(y), std::ldexp(1, 1 - format.bias)) / (1 << format.mantissa_bits);
  y = unary(U::round, y / step) * step;
  if (!has_nan) return where(unary(U::is_nan, x), largest, y);
  if (format.specials == Specials::unsigned_zero) y = where(equal(y, 0), 0, y);
  if (saturate) return y;
  return where(less(largest, unary(U::abs, y)), y * (format.specials == Specials::infinite ? infinity : nan),
               y);
}

/// The axis along which a product or a gather reads whole lines of a node's matrix, or -1.
int depth_axis(const Call& call) {
  constexpr int most_conversions = 4;
  int flips = 0;
  const NodeProto* node = &call.node();
  for (int step = 0; step <= most_conversions && !node->outputs.empty(); ++step) {
    const std::string_view name = node->outputs[0];
    node = call.scope().first_reader(name);
    if (node == nullptr) break;
    if (node->op_type == "Gather") return 1 - flips % 2;
    if (has_word("FusedGemm FusedMatMul Gemm MatMul", node->op_type) && node->inputs[0] != name) {
      for (const AttributeProto& attribute : node->attributes)
        flips += attribute.name == "transB" && attribute.integer != 0 ? 1 : 0;
      return flips % 2;
    }
    if (node->op_type == "Transpose") {
      ++flips;
    } else if (node->op_type != "Cast") {
      break;
    }
  }
  return -1;
}

bool is_zero(const Term& x) {
  if (!x.is_constant()) return false;
  for (std::int64_t index = 0; index < x.elements(); ++index) {
    if (x.info().real(index) != 0) return false;
  }
  return true;
}

/// A large matrix under a product or a gather stays as codes. Absent for anything else.
Term dequantize_codes(const Call& call, const Scaling& scaling) {
  constexpr std::int64_t least_weights = 1 << 14;
  constexpr std::int64_t usual_block = 128;
  const TensorProto* tensor = call.unread(0);
  if (tensor == nullptr || tensor->dims.size() != 2 || (scaling.zero && !is_zero(scaling.zero))) return {};
  const ElementType type = ElementType::of(tensor->type);
  const auto stored = type.narrow_bits != 6 ? StoredIntegers::at(call, 0, true) : std::nullopt;
  if (!stored || stored->shape().count() < least_weights) return {};
  const int along = depth_axis(call);
  if (along < 0 || scaling.axis < -2 || scaling.axis > 1) return {};
  const bool transposed = along == 0;
  const bool along_depth = (scaling.axis % 2 == 0) == transposed;
  const std::int64_t rows = stored->shape()[1 - along];
  const op::BlockFormat format{type.narrow_bits, scaling.block != 0 ? scaling.block : usual_block,
                               stored->shape()[along]};
  if (format.block > 2 * format.depth || !format.check()) return {};

  Term scales = scaling.scale;
  if (scaling.block != 0) {
    // These may themselves be dequantised, which the passes fold.
    Shape blocks = stored->shape();
    blocks[along] = format.blocks();
    if (!along_depth || scales.shape() != blocks) return {};
    if (transposed) scales = transpose(scales, {1, 0});
  } else {
    const std::int64_t count = scales.elements();
    if (!scales.is_constant() || (count != 1 && (along_depth || count != rows))) return {};
    std::vector<float> each(rows * format.blocks());
    for (std::int64_t index = 0; index < std::ssize(each); ++index)
      each[index] = static_cast<float>(scales.info().real(index / format.blocks() % count));
    const TensorInfo source = scales.info();
    const Shape shape{rows, format.blocks()};
    scales = once(call, text("spread to ", shape), {&source, 1}, [&] { return scales.floats(each, shape); });
  }
  const std::vector<float> levels = type.format->levels();
  const BlockTerms matrix{format,
                          stored->codes(transposed, format.row_bytes()),
                          scales,
                          {},
                          scales.floats(levels, {std::ssize(levels)})};
  return transposed ? transpose(matrix.all_rows(), {1, 0}) : matrix.all_rows();
}

}  // namespace

ElementType type_of_input(const Call& call, int input) {
  if (const TensorProto* tensor = call.unread(input)) return ElementType::of(tensor->type);
  const std::int64_t narrow = call.binding(input).narrow_type;
  return narrow != 0 ? ElementType::of(narrow) : ElementType{call.input(input).type()};
}

Term converted(const Call& call, const Term& x, const ElementType& type) {
  if (type.narrow_bits == 0) return cast(x, type.held_as);
  const Term real = x.type() == DataType::f64 ? x : cast(x, DataType::f32);
  if (type.format == nullptr) {
    // Floats are rounded, and then the upper bits are dropped.
    const int count = 1 << type.narrow_bits;
    const Term whole = cast(is_float(x.type()) ? unary(U::round, real) : x, DataType::i32);
    const Term low = both(whole, whole.number(count - 1));
    return cast(type.held_as == DataType::u8 ? low : where(less(low, count / 2), low, low - count),
                type.held_as);
  }
  return cast(type.format->specials == Specials::powers
                  ? to_power(call, real)
                  : to_small_float(real, *type.format, call.flag("saturate", true)),
              type.held_as);
}

Term decoded(const Term& codes, const std::vector<float>& levels) {
  return gather(codes.floats(levels, {std::ssize(levels)}), cast(codes, DataType::i32));
}

Term quantize_to_floats(const Call& call, const Scaling& scaling, const ElementType& type) {
  const std::int64_t asked = call.integer("precision", 0);
  const DataType precision = asked != 0 ? ElementType::whole(asked) : scaling.scale.type();
  const auto rounded = [&](const Term& x) {
    return cast(is_float(precision) ? cast(x, precision) : x, DataType::f32);
  };
  const Term x = call.input(0);
  const Term steps = rounded(rounded(x) / spread(rounded(scaling.scale), DataType::f32, x, scaling));
  const bool shifted = scaling.zero && !is_zero(scaling.zero);
  return converted(call, shifted ? steps + spread(scaling.zero, DataType::f32, x, scaling) : steps, type);
}

Term dequantize_floats(const Call& call, const Scaling& scaling) {
  require(is_float(scaling.scale.type()), "a scale must be a float, not ", scaling.scale.type());
  const Term codes = dequantize_codes(call, scaling);
  return codes ? codes : dequantized(call.input(0), scaling);
}

}  // namespace inlay::detail::onnx

#include "src/formats/onnx/attributes/scaling.hpp"

#include <algorithm>
#include <cmath>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/quantize.hpp>

namespace inlay::detail::onnx {
namespace {

/// Whether the scales have the shape that a Quantization of `x` describes.
bool scales_fit(const Term& x, const Scaling& scaling) {
  if (scaling.scale.elements() == 1) return true;
  if (!x.has_rank()) return false;
  if (scaling.block == 0) return scaling.scale.shape() == Shape{x.size(scaling.axis)};
  Shape blocks = x.shape();
  std::int64_t& along = blocks[x.axis(scaling.axis)];
  along = along / scaling.block + (along % scaling.block > 0 ? 1 : 0);
  return x.shape().is_static() && scaling.scale.shape() == blocks;
}

/// Null where the parameters are not constants that a Quantization can hold. `x` gives the shape.
std::shared_ptr<const Quantization> quantization_of(const Term& x, DataType type, const Scaling& scaling) {
  const Term& scale = scaling.scale;
  const Term& zero = scaling.zero;
  require(is_float(scale.type()), "a scale must be a float, not ", scale.type());
  if (!scale.is_constant() || !scales_fit(x, scaling)) return nullptr;
  const std::int64_t count = scale.elements();
  const bool one_zero = zero && zero.elements() == 1;
  if (zero && !(zero.is_constant() && is_integer(zero.type()) && (one_zero || zero.elements() == count))) {
    return nullptr;
  }

  auto result = std::make_shared<Quantization>();
  if (count != 1) {
    result->axis = x.axis(scaling.axis);
    result->block = scaling.block;
  }
  result->scales.resize(count);
  result->zero_points.resize(count);
  const TensorInfo& scales = scale.info();
  const TensorInfo* zeros = zero ? &zero.info() : nullptr;
  for (std::int64_t index = 0; index < count; ++index) {
    result->scales[index] = static_cast<float>(scales.real(index));
    if (zeros == nullptr) continue;
    result->zero_points[index] =
        static_cast<std::int32_t>(element_as_integer(zeros->type, zeros->data.get(), one_zero ? 0 : index));
  }
  // Weight quantisers do write negative scales for blocks. Nothing else relies on having them.
  const auto usable = [&](float value) { return result->block != 0 || (value > 0 && std::isnormal(value)); };
  if (!std::all_of(result->scales.begin(), result->scales.end(), usable)) return nullptr;
  return check_quantization(*result, type, x.shape()) ? result : nullptr;
}

}  // namespace

Term spread(const Term& parameter, DataType type, const Term& x, const Scaling& scaling) {
  const Term values = cast(parameter, type);
  if (values.elements() == 1) return as_scalar(values);
  if (scaling.block != 0) {
    if (is_number(x.size(scaling.axis)) && is_number(values.size(scaling.axis))) {
      require(values.size(scaling.axis) == (x.size(scaling.axis) + scaling.block - 1) / scaling.block,
              "blocks of ", scaling.block, " along axis ", scaling.axis, " of ", x.shape(), " do not give ",
              values.shape());
    }
    return gather(values, range(dim(x, scaling.axis)) / scaling.block, scaling.axis);
  }
  if (values.has_rank() && values.rank() > 1) return values;
  const std::int64_t size = x.size(scaling.axis);
  require(!is_number(size) || !is_number(values.elements()) || values.elements() == size, "there are ",
          values.elements(), " scales or zero points for axis ", scaling.axis, " of ", x.shape());
  return along_axis(values, x, scaling.axis);
}

Term dequantized(const Term& x, const Scaling& scaling) {
  Term steps = cast(x, DataType::f32);
  if (scaling.zero) steps = steps - spread(scaling.zero, DataType::f32, x, scaling);
  return steps * spread(scaling.scale, DataType::f32, x, scaling);
}

Term meaning_of(const Term& integers, const Scaling& scaling) {
  const DataType type = integers.type();
  require(is_integer(type), "a quantised tensor must hold integers, not ", type);
  require(!scaling.zero || scaling.zero.type() == type || is_float(scaling.zero.type()),
          "the zero point is not of its tensor's type, ", type);
  if (const auto quantization = quantization_of(integers, type, scaling)) {
    return emit(op::Reinterpret{}, {integers}, {type, quantization});
  }
  return dequantized(integers, scaling);
}

Term as_float(const Term& meaning) {
  return meaning && meaning.info().is_quantized() ? emit(op::Dequantize{}, {meaning}) : meaning;
}

Term as_plain(const Term& x) {
  return x.info().is_quantized() ? emit(op::Reinterpret{}, {x}, {x.type()}) : x;
}

Term quantize(const Term& x, const Scaling& scaling, DataType type, int narrow_bits) {
  require(is_integer(type), "a quantised tensor must hold integers, not ", type);
  const auto quantization = narrow_bits == 0 ? quantization_of(x, type, scaling) : nullptr;
  if (quantization) {
    if (x.type() == type && x.info().is_quantized() && *x.info().quantization == *quantization) return x;
    return emit(op::Quantize{}, {x.info().is_quantized() ? x : cast(x, DataType::f32)}, {type, quantization});
  }
  const Term real = cast(as_float(x), DataType::f32);
  Term steps = unary(UnaryFunction::round, real / spread(scaling.scale, DataType::f32, x, scaling));
  if (scaling.zero) steps = steps + spread(scaling.zero, DataType::f32, x, scaling);
  const float levels = std::ldexp(1.0F, narrow_bits != 0 ? narrow_bits : 8 * static_cast<int>(size_of(type)));
  const bool is_signed = type == DataType::i8 || type == DataType::i16 || type == DataType::i32;
  const float lowest = is_signed ? -levels / 2 : 0;
  return cast(unary(UnaryFunction::clamp, steps, lowest, lowest + levels - 1), type);
}

Term emit_quantized(const Op& op, Terms inputs, const Scaling& result, DataType type) {
  const auto is_quantized = [](const Term& input) {
    return !input || input.info().is_quantized() || !is_float(input.type());
  };
  if (result.scale.elements() == 1 && std::all_of(inputs.begin(), inputs.end(), is_quantized)) {
    if (const auto quantization = quantization_of(result.scale, type, result)) {
      return emit(op, inputs, {type, quantization});
    }
  }
  for (Term& input : inputs) input = as_float(input);
  return quantize(emit(op, inputs), result, type);
}

Term scaled_product(const Term& a, const Scaling& of_a, const Term& b, const Scaling& of_b) {
  const Term sums = emit(op::IntegerMatMul{}, {a, b, of_a.zero, of_b.zero});
  return cast(sums, DataType::f32) * (cast(of_a.scale, DataType::f32) * cast(of_b.scale, DataType::f32));
}

}  // namespace inlay::detail::onnx

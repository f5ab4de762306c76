#include "src/formats/tflite/file/stored_form.hpp"

#include <inlay/ops/quantize.hpp>

namespace inlay::detail::tflite {
namespace {

bool same_form(const StoredAs& a, const StoredAs& b) {
  if (a.type != b.type) return false;
  return a.quantization && b.quantization ? *a.quantization == *b.quantization
                                          : a.quantization == b.quantization;
}

}  // namespace

Term reinterpret(const Term& x, const StoredAs& form) {
  return same_form(x.form(), form) ? x : emit(op::Reinterpret{}, {x}, form);
}

Term plain(const Term& x) { return reinterpret(x, {x.type()}); }

Term real(const Term& x) { return x.is_quantized() ? emit(op::Dequantize{}, {x}) : x; }

Term in_form(const Term& x, const StoredAs& form) {
  if (same_form(x.form(), form)) return x;
  const bool is_real = is_float(x.info().real_type());
  if (is_real && form.quantization) return emit(op::Quantize{}, {x}, form);
  if (is_real && is_float(form.type)) return cast(real(x), form.type);
  require(is_integer(x.type()) && is_integer(form.type), "a tensor of ", x.type(),
          " is given where the model declares ", form.type);
  return reinterpret(cast(plain(x), form.type), form);
}

}  // namespace inlay::detail::tflite

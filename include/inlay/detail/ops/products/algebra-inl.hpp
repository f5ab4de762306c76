#pragma once

#include <algorithm>
#include <numbers>

#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/ops/rules.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/algebra.hpp>

namespace inlay::detail {

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
inline double determinant_of(double* matrix, std::int64_t size) {
  double result = 1;
  for (std::int64_t step = 0; step < size && result != 0; ++step) {
    double* const top = matrix + step * size;
    double* pivot = top;
    for (double* row = top; row != matrix + size * size; row += size) {
      if (std::abs(row[step]) > std::abs(pivot[step])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top, top + size, pivot);
    result *= pivot == top ? top[step] : -top[step];
    for (double* row = top + size; row != matrix + size * size && result != 0; row += size) {
      const double factor = row[step] / top[step];
      for (std::int64_t column = step; column < size; ++column) row[column] -= factor * top[column];
    }
  }
  return result;
}

/// A mixed-radix fast Fourier transform of one length.
class FourierTransform {
 public:
  struct Complex {
    double real = 0;
    double imaginary = 0;
  };

  FourierTransform(std::int64_t length, bool inverse) : roots_(length), sums_(length) {
    const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (std::int64_t k = 0; k < length; ++k) {
      roots_[k] = {std::cos(turn * static_cast<double>(k)), std::sin(turn * static_cast<double>(k))};
    }
  }

  /// Without the inverse's division by the length.
  void operator()(const Complex* in, Complex* out) { transform(in, 1, std::ssize(roots_), out); }

 private:
  void transform(const Complex* in, std::int64_t stride, std::int64_t count, Complex* out) {
    std::int64_t radix = 2;
    while (radix * radix <= count && count % radix != 0) ++radix;
    if (count % radix != 0) radix = count;
    const std::int64_t part = count / radix;
    for (std::int64_t phase = 0; phase < radix; ++phase) {
      if (part == 1) {
        out[phase] = in[phase * stride];
      } else {
        transform(in + phase * stride, stride * radix, part, out + phase * part);
      }
    }
    for (std::int64_t k = 0, within = 0; k < count; ++k, within = within + 1 == part ? 0 : within + 1) {
      Complex sum = out[within];
      for (std::int64_t phase = 1, power = k; phase < radix;
           ++phase, power += power + k < count ? k : k - count) {
        const Complex term = out[phase * part + within];
        const Complex root = roots_[power * stride];
        sum.real += term.real * root.real - term.imaginary * root.imaginary;
        sum.imaginary += term.real * root.imaginary + term.imaginary * root.real;
      }
      sums_[k] = sum;
    }
    std::copy_n(sums_.begin(), count, out);
  }

  std::vector<Complex> roots_;
  std::vector<Complex> sums_;
};

/// The length of the signal, or `unknown_dim`.
inline std::int64_t signal_length(const op::Fourier& op, OpInputs inputs, int axis) {
  if (inputs.has(2)) return inputs[2].is_constant() ? inputs[2].integers()[0] : unknown_dim;
  const std::int64_t size = inputs[0].shape[axis];
  if (!op.inverse || !op.one_sided) return size;
  return is_number(size) ? 2 * std::max<std::int64_t>(size - 1, 0) : unknown_dim;
}

}  // namespace inlay::detail

namespace inlay::op {

INLAY_INLINE Status Determinant::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_float("the input", inputs[0]));
  Shape shape = inputs[0].shape;
  INLAY_TRY(detail::check_rank("the input", shape, 2, max_rank));
  if (shape.has_rank()) {
    if (!detail::may_equal(shape[shape.rank() - 2], shape.back()))
      return detail::invalid("the matrices are not square");
    shape = detail::sub_shape(shape, 0, shape.rank() - 2);
  }
  detail::describe(outputs, 0, inputs[0].type, shape);
  return {};
}

INLAY_INLINE Status Determinant::run(OpInputs inputs, const OpOutputs& outputs) const {
  INLAY_ASSIGN(AnyTensor matrices, detail::numbers_of(inputs[0], DataType::f64));
  const std::int64_t size = inputs[0].shape.back();
  for (std::int64_t index = 0; index < outputs[0].shape.count(); ++index) {
    const double result =
        detail::determinant_of(static_cast<double*>(matrices.data()) + index * size * size, size);
    detail::store_run(&result, 1, outputs[0], index);
  }
  return {};
}

INLAY_INLINE Status Fourier::infer(OpInputs inputs, std::span<TensorInfo> outputs) const {
  INLAY_TRY(detail::check_float("the input", inputs[0]));
  Shape shape = inputs[0].shape;
  INLAY_TRY(detail::check_rank("the input", shape, 2, max_rank));
  for (int input = 1; input < inputs.size(); ++input) {
    if (!inputs.has(input)) continue;
    const char* what = input == 1 ? "the axis" : "the length";
    INLAY_TRY(detail::check_integer(what, inputs[input]));
    INLAY_TRY(detail::check_one_element(what, inputs[input]));
  }
  if (inputs.has(2) && inputs[2].is_constant() && inputs[2].integers()[0] < 1) {
    return detail::invalid("the length of a Fourier transform must be positive");
  }
  const int last = shape.rank() - 1;
  if (shape.has_rank() && (shape[last] == 0 || shape[last] > 2)) {
    return detail::invalid("the last axis must hold a real part, or a real and an imaginary part");
  }
  if (shape.has_rank() && inputs[1].is_constant()) {
    INLAY_ASSIGN(const int axis, detail::check_axis(inputs[1].integers()[0], shape.rank()));
    if (axis == last) return detail::invalid("a Fourier transform cannot run along the last axis");
    const std::int64_t length = detail::signal_length(*this, inputs, axis);
    if (length == 0) return detail::invalid("the signal is empty");
    shape[axis] = !one_sided || inverse ? length : is_number(length) ? length / 2 + 1 : unknown_dim;
  } else if (shape.has_rank()) {
    shape = Shape::filled(shape.rank(), unknown_dim);
  }
  if (shape.has_rank()) shape[last] = inverse && one_sided ? 1 : 2;
  detail::describe(outputs, 0, inputs[0].type, shape);
  return {};
}

INLAY_INLINE Status Fourier::run(OpInputs inputs, const OpOutputs& outputs) const {
  using Complex = detail::FourierTransform::Complex;
  if (outputs[0].shape.count() == 0) return {};
  const TensorInfo& x = inputs[0];
  const int last = x.shape.rank() - 1;
  const int axis = detail::axis_from_front(inputs[1].integers()[0], x.shape.rank());
  const detail::AxisSplit from(detail::sub_shape(x.shape, 0, last), axis);
  const detail::AxisSplit to(detail::sub_shape(outputs[0].shape, 0, last), axis);
  const std::int64_t from_parts = x.shape[last];
  const std::int64_t to_parts = outputs[0].shape[last];
  const std::int64_t length = detail::signal_length(*this, inputs, axis);
  const bool mirrored = inverse && one_sided;
  const std::int64_t given = std::min(from.size, mirrored ? length / 2 + 1 : length);
  const double gain = inverse ? 1 / static_cast<double>(length) : 1;

  detail::FourierTransform transform(length, inverse);
  std::vector<Complex> signal(length);
  std::vector<Complex> spectrum(length);
  for (std::int64_t line = 0; line < to.lines(); ++line) {
    for (std::int64_t k = 0; k < given; ++k) {
      const std::int64_t at = (from.line_start(line) + k * from.inner) * from_parts;
      signal[k] = {x.real(at), from_parts == 2 ? x.real(at + 1) : 0};
      if (mirrored && k != 0 && 2 * k < length) signal[length - k] = {signal[k].real, -signal[k].imaginary};
    }
    transform(signal.data(), spectrum.data());
    // Exactly real, as the first entry is: rounding noise would flip the sign of its phase.
    if (from_parts == 1 && length % 2 == 0) spectrum[length / 2].imaginary = 0;
    for (std::int64_t k = 0; k < to.size; ++k) {
      const double parts[] = {spectrum[k].real * gain, spectrum[k].imaginary * gain};
      detail::store_run(parts, to_parts, outputs[0], (to.line_start(line) + k * to.inner) * to_parts);
    }
  }
  return {};
}

}  // namespace inlay::op

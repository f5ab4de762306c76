#include <cmath>
#include <numbers>

#include "src/tflite/scope.hpp"

namespace inlay::detail::tflite {
namespace {

/// The first `rows` samples' part in the first `columns` bins of a Fourier transform of `length`.
/// As a matrix product, a transform runs on every back end.
Result<Binding> fourier_matrix(const Lowering& node, std::int64_t length, std::int64_t rows,
                               std::int64_t columns) {
  TensorStore& tensors = node.scope().import().tensors();
  INLAY_TRY(tensors.reserve(DataType::f32, {2, rows, columns}));
  INLAY_TRY(tensors.reserve(DataType::f32, {2, length}));
  std::vector<float> cosines(length);
  std::vector<float> sines(length);
  for (std::int64_t i = 0; i < length; ++i) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
    cosines[i] = static_cast<float>(std::cos(angle));
    sines[i] = static_cast<float>(std::sin(angle));
  }
  const auto matrix = [&](const std::vector<float>& circle) {
    std::vector<float> elements(rows * columns);
    for (std::int64_t i = 0; i < rows * columns; ++i)
      elements[i] = circle[i / columns * (i % columns) % length];
    return node.input(0).floats(elements, {rows, columns});
  };
  return Binding{matrix(cosines), matrix(sines)};
}

/// `x` cut or padded to `length` along an axis; zeros at the end need not be there to be multiplied.
Term at_most(const Term& x, int axis, std::int64_t length) {
  if (is_number(x.dim(axis))) return x.dim(axis) <= length ? x : x.slice(axis, 0, length);
  Sizes pads(2 * x.rank(), 0);
  pads[x.rank() + axis] = length - x.size(axis);
  return x.pad(pads).reshape({x.sizes(0, axis), length, x.sizes(axis + 1)});
}

Status real_fourier_2d(Lowering& node) {
  INLAY_ASSIGN(const Axes lengths, node.constant_list(1, "lengths"));
  const int rank = node.input(0).rank();
  if (rank < 2 || lengths.size() != 2 || lengths[0] < 1 || lengths[1] < 1)
    return invalid("it needs two positive lengths and an input of rank 2 or more");
  const Term x = at_most(at_most(node.input(0), rank - 2, lengths[0]), rank - 1, lengths[1]);
  INLAY_TRY(x.builder().status());
  if (!is_number(x.dim(-1)) || !is_number(x.dim(-2))) return unsupported("on an input of unknown size");
  INLAY_ASSIGN(const Binding across, fourier_matrix(node, lengths[1], x.dim(-1), lengths[1] / 2 + 1));
  const Term real = matmul(x, across.value);
  const Term imaginary = matmul(x, across.imaginary);
  if (lengths[0] == 1 && x.dim(-2) == 1) return node.give(std::vector<Binding>{{real, imaginary}});
  INLAY_ASSIGN(const Binding down, fourier_matrix(node, lengths[0], lengths[0], x.dim(-2)));
  return node.give(std::vector<Binding>{{matmul(down.value, real) - matmul(down.imaginary, imaginary),
                                         matmul(down.value, imaginary) + matmul(down.imaginary, real)}});
}

Status real_part(Lowering& node) { return node.give(node.input(0)); }

Status imaginary_part(Lowering& node) {
  const Term imaginary = node.inputs()[0].imaginary;
  return imaginary ? node.give(imaginary) : invalid("its input is not complex");
}

Status magnitude(Lowering& node) {
  const Binding& x = node.inputs()[0];
  if (!x.imaginary) return invalid("its input is not complex");
  return node.give((x.value.apply(UnaryFunction::square) + x.imaginary.apply(UnaryFunction::square))
                       .apply(UnaryFunction::sqrt));
}

/// A complex number casts to its real part.
Status cast(Lowering& node) {
  const Binding& x = node.inputs()[0];
  Binding y{x.value.cast(node.form().type)};
  if (node.scope().subgraph().tensors[node.op().outputs[0]].is_complex())
    y.imaginary = x.imaginary ? x.imaginary : y.value.scalar(0).expand({y.value.sizes()});
  return node.give(std::vector{y});
}

constexpr OperatorRule rules[] = {
    {"CAST", 1, cast, Complex::handled},
    {"COMPLEX_ABS", 1, magnitude, Complex::handled},
    {"IMAG", 1, imaginary_part, Complex::handled},
    {"REAL", 1, real_part, Complex::handled},
    {"RFFT2D", 2, real_fourier_2d, {}, "Constant lengths."},
};

}  // namespace

std::span<const OperatorRule> signal_rules() { return rules; }

}  // namespace inlay::detail::tflite

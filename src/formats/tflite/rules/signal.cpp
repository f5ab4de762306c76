#include <cmath>
#include <numbers>

#include <inlay/ops/algebra.hpp>

#include "src/formats/tflite/scope.hpp"

namespace inlay::detail::tflite {
namespace {

/// The first `rows` samples' part in the first `columns` bins of a Fourier transform of `length`.
/// As a matrix product, a transform runs on every back end.
Binding dft_matrix(const Lowering& node, std::int64_t length, std::int64_t rows, std::int64_t columns) {
  TensorStore& tensors = node.scope().import().tensors();
  tensors.reserve(DataType::f32, {2, rows, columns});
  tensors.reserve(DataType::f32, {2, length});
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
  if (is_number(x.size(axis))) return x.size(axis) <= length ? x : slice(x, axis, 0, length);
  return reshape(pad_axis(x, axis, 0, length - dim(x, axis)), {dims(x, 0, axis), length, dims(x, axis + 1)});
}

/// The first half of the spectrum of each row of `x`.
Binding row_rffts(const Lowering& node, const Term& x, std::int64_t length) {
  constexpr std::int64_t longest_by_matrix = 2048;
  if (length <= longest_by_matrix) {
    const Binding matrix = dft_matrix(node, length, x.size(-1), length / 2 + 1);
    return Binding{matmul(x, matrix.value), matmul(x, matrix.imaginary)};
  }
  const Term pairs =
      emit(op::Fourier{.one_sided = true},
           {unsqueeze(x, {-1}), x.number(DataType::i64, x.rank() - 1), as_scalar(x.list({length}))});
  return Binding{pick(pairs, -1, 0), pick(pairs, -1, 1)};
}

void rfft_2d(Lowering& node) {
  const Integers lengths = node.constant_list(1, "lengths");
  const int rank = node.input(0).rank();
  if (rank < 2 || lengths.size() != 2 || lengths[0] < 1 || lengths[1] < 1)
    malformed("it needs two positive lengths and an input of rank 2 or more");
  const Term x = at_most(at_most(node.input(0), rank - 2, lengths[0]), rank - 1, lengths[1]);
  if (!is_number(x.size(-1)) || !is_number(x.size(-2))) unsupported("on an input of unknown size");
  const Binding rows = row_rffts(node, x, lengths[1]);
  if (lengths[0] == 1 && x.size(-2) == 1) return node.give(std::vector{rows});
  const Term& real = rows.value;
  const Term& imaginary = rows.imaginary;
  const Binding down = dft_matrix(node, lengths[0], lengths[0], x.size(-2));
  node.give(std::vector<Binding>{{matmul(down.value, real) - matmul(down.imaginary, imaginary),
                                  matmul(down.value, imaginary) + matmul(down.imaginary, real)}});
}

void real_part(Lowering& node) { node.give(node.input(0)); }

void imaginary_part(Lowering& node) {
  const Term imaginary = node.binding(0).imaginary;
  if (!imaginary) malformed("its input is not complex");
  node.give(imaginary);
}

void magnitude(Lowering& node) {
  const Binding x = node.binding(0);
  if (!x.imaginary) malformed("its input is not complex");
  node.give(unary(UnaryFunction::sqrt,
                  unary(UnaryFunction::square, x.value) + unary(UnaryFunction::square, x.imaginary)));
}

/// A complex number casts to its real part.
void lower_cast(Lowering& node) {
  const Binding x = node.binding(0);
  const Term numbers = plain(x.value);
  Binding y{cast(is_float(numbers.type()) ? node.saturated(numbers) : numbers, node.form().type)};
  if (node.scope().subgraph().tensors[node.op().outputs[0]].is_complex())
    y.imaginary = x.imaginary ? x.imaginary : expand(y.value.number(0), {dims(y.value)});
  node.give(std::vector{y});
}

constexpr OperatorRule rules[] = {
    {"CAST", lower_cast, Complex::handled},       {"COMPLEX_ABS", magnitude, Complex::handled},
    {"IMAG", imaginary_part, Complex::handled},   {"REAL", real_part, Complex::handled},
    {"RFFT2D", rfft_2d, {}, "Constant lengths."},
};

}  // namespace

std::span<const OperatorRule> signal_rules() { return rules; }

}  // namespace inlay::detail::tflite

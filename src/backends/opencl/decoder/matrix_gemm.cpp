#include "src/backends/opencl/decoder/matrix_gemm.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "src/backends/opencl/decoder/sample_matrix.hpp"
#include "src/backends/opencl/gemm/trial.hpp"
#include "src/backends/opencl/gemm/tuner.hpp"

namespace inlay::detail::opencl {
namespace {

// Even stripes, each a multiple of the widest tile.
std::int64_t stripe_columns(const DeviceProfile& device, const DeviceMatrix& matrix, Form form) {
  constexpr std::int64_t unit = 256;
  const std::int64_t room = std::min<std::int64_t>(spare_scratch_bytes(device), 32 << 20);
  const auto column_bytes = static_cast<std::int64_t>(matrix.format.depth * size_of(packed_type(form)));
  const std::int64_t most = std::max(room / column_bytes / unit * unit, unit);
  if (matrix.format.tensor_layout || matrix.rows <= most) return matrix.rows;
  return divide_up(divide_up(matrix.rows, divide_up(matrix.rows, most)), unit) * unit;
}

Source expansion_source(const MatrixFormat& format, Form form) {
  Source source("types.cl");
  return format.describe(source)
      .file("matrix_passes.cl")
      .define("Y_T", type_name(packed_type(form)))
      .define("ROUND", is_tensor(form) ? 8 * chunk_of(form) : 0);
}

Status add_expansion(LaunchStep& step, const DeviceMatrix& matrix, Form form, std::int64_t first,
                     const Packing& packing, Slot stripe) {
  INLAY_ASSIGN(const Program program, step.context().program(expansion_source(matrix.format, form)));
  const std::int64_t items = packing.matrix_stride() / 8;
  step.add(program, "expand")
      .args(matrix.slot(), stripe, matrix.format.sizes(), matrix.rows, first, packing.columns,
            packing.packed_columns, items)
      .over(items);
  return {};
}

// Expands the last rows of a made-up matrix for the portable core.
Result<bool> agrees_with_host(const std::shared_ptr<Context>& context, const MatrixFormat& format,
                              Form form) {
  constexpr std::int64_t rows = 5;
  constexpr std::int64_t first = 2;
  INLAY_ASSIGN(const SampleMatrix made, SampleMatrix::like(*context, format, rows));
  INLAY_ASSIGN(const Packing packing, dense_packing(form, 1, format.depth, rows - first, true));
  std::vector<float> want(packing.matrix_stride());
  for (std::int64_t i = first * format.depth; i < rows * format.depth; ++i)
    want[i % format.depth * packing.packed_columns + ((i / format.depth - first) ^ 1)] = made.weights[i];
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  INLAY_ASSIGN(const Operand stripe, trial->upload(std::vector<float>(want.size(), NAN), packed_type(form)));
  LaunchStep step(trial->stream());
  INLAY_TRY(add_expansion(step, made.matrix, form, first, packing, stripe.slot));
  INLAY_TRY(trial->run(step));
  return trial->agree(stripe, want, 1e-3F);
}

}  // namespace

MatrixGemm::MatrixGemm(const Setup& setup, DeviceMatrix matrix, Form form, bool rows_vary)
    : matrix_(std::move(matrix)),
      stripe_columns_(stripe_columns(setup.context->device(), matrix_, form)),
      prepared_(setup, form, rows_vary, stripe_columns_ < matrix_.rows && matrix_.rows % 8 != 0) {
  setup.tuner->expect(text(matrix_.format.depth, 'x', stripe_columns_));
}

std::size_t MatrixGemm::stripe_bytes() const {
  const Result<Packing> packing =
      dense_packing(prepared_.form(), 1, matrix_.format.depth, stripe_columns_, true);
  return matrix_.format.tensor_layout || !packing ? 0
                                                  : packing->count * size_of(packed_type(prepared_.form()));
}

bool MatrixGemm::can_join() const {
  return prepared_.form() == Form::tensor_f16 && stripe_columns_ == matrix_.rows && matrix_.rows % 8 == 0;
}

Result<Sibling> MatrixGemm::as_sibling(LaunchStep& step) const {
  const Form form = prepared_.form();
  INLAY_ASSIGN(const Packing packing, dense_packing(form, 1, matrix_.format.depth, matrix_.rows, true));
  const bool expands = !matrix_.format.tensor_layout;
  const Slot b = expands ? step.scratch(stripe_bytes()) : matrix_.slot();
  if (expands) INLAY_TRY(add_expansion(step, matrix_, form, 0, packing, b));
  return Sibling{.b = {b, packed_type(form), packing.count},
                 .columns = packing.columns,
                 .packed_columns = narrow(packing.packed_columns)};
}

Status MatrixGemm::add(LaunchStep& step, Gemm gemm, Slot stripe) {
  const std::int64_t depth = matrix_.format.depth;
  const std::int64_t rows = gemm.a.count / depth;
  const bool expands = !matrix_.format.tensor_layout;
  gemm.form = prepared_.form();
  gemm.is_surrounded = true;
  if (!is_tensor(gemm.form)) {
    INLAY_TRY(step.context().programs().verify(expansion_source(matrix_.format, gemm.form), [&] {
      return agrees_with_host(setup().context, matrix_.format, gemm.form);
    }));
  }
  for (std::int64_t first = 0; first < matrix_.rows; first += stripe_columns_) {
    const std::int64_t columns = std::min(stripe_columns_, matrix_.rows - first);
    INLAY_ASSIGN(const Packing packing, dense_packing(gemm.form, 1, depth, columns, true));
    if (expands) INLAY_TRY(add_expansion(step, matrix_, gemm.form, first, packing, stripe));
    Gemm part = gemm;
    part.problem = dense_problem(rows, packing);
    part.b = {expands ? stripe : matrix_.slot(), packed_type(gemm.form), packing.count};
    part.y_row_gap = matrix_.rows - columns;
    for (Operand* operand : {&part.bias, &part.residual, &part.slopes, &part.y}) {
      if (operand->count == 0) continue;
      operand->slot.skip += first * size_of(operand->type);
      operand->count = operand->count / matrix_.rows * columns;
    }
    INLAY_TRY(prepared_.finish(step, part));
  }
  if (expands) step.algorithm = text("expanded from ", matrix_.format.bits, " bits, ", step.algorithm);
  return {};
}

}  // namespace inlay::detail::opencl

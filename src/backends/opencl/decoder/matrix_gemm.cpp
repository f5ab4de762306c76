#include "src/backends/opencl/decoder/matrix_gemm.hpp"

#include <algorithm>
#include <utility>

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

Status MatrixGemm::add_expansion(LaunchStep& step, std::int64_t first, const Packing& packing,
                                 Slot stripe) const {
  const Form form = prepared_.form();
  Source source("types.cl");
  matrix_.format.describe(source)
      .file("matrix_passes.cl")
      .define("Y_T", type_name(packed_type(form)))
      .define("ROUND", is_tensor(form) ? 8 * chunk_of(form) : 0);
  INLAY_ASSIGN(const Program program, step.context().program(source));
  const std::int64_t items = packing.matrix_stride() / 8;
  step.add(program, "expand")
      .args(matrix_.slot(), stripe, matrix_.format.sizes(), matrix_.rows, first, packing.columns,
            packing.packed_columns, items)
      .over(items);
  return {};
}

Status MatrixGemm::add(LaunchStep& step, Gemm gemm, Slot stripe) {
  const std::int64_t depth = matrix_.format.depth;
  const std::int64_t rows = gemm.a.count / depth;
  const bool expands = !matrix_.format.tensor_layout;
  gemm.form = prepared_.form();
  for (std::int64_t first = 0; first < matrix_.rows; first += stripe_columns_) {
    const std::int64_t columns = std::min(stripe_columns_, matrix_.rows - first);
    INLAY_ASSIGN(const Packing packing, dense_packing(gemm.form, 1, depth, columns, true));
    if (expands) INLAY_TRY(add_expansion(step, first, packing, stripe));
    Gemm part = gemm;
    part.problem = {.channels = depth,
                    .rows = narrow(rows),
                    .columns = packing.columns,
                    .depth = packing.depth,
                    .a_row_stride = packing.depth,
                    .packed_columns = narrow(packing.packed_columns),
                    .y_row_stride = packing.columns};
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

#include "src/backends/opencl/gemm/cores.hpp"

#include <algorithm>

#include "src/backends/opencl/gemm/launches.hpp"
#include "src/backends/opencl/gemm/packing.hpp"
#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

// Several tiles each way, none of them whole, and more rounds than any pipeline has stages.
constexpr std::int64_t rows = 150;
constexpr std::int64_t columns = 200;
constexpr std::int64_t depth = 1208;

Result<Operand> multiply(Trial& trial, Gemm gemm, const Operand& weights, const Core& core) {
  std::vector<Tile> tiles = tiles_for(trial.stream().context().device(), gemm.form, core);
  std::erase_if(tiles, [&](const Tile& tile) { return tile.core != &core || !tile.general; });
  if (tiles.empty()) return fail(ErrorCode::unsupported, "no tile fits the device");

  INLAY_ASSIGN(const Packing packing, dense_packing(gemm.form, 1, depth, columns, false));
  INLAY_ASSIGN(gemm.b, trial.random(packing.count, packed_type(gemm.form)));
  INLAY_ASSIGN(gemm.y, trial.random(rows * columns, gemm.a.type));
  gemm.problem.packed_columns = narrow(packing.packed_columns);
  LaunchStep step(trial.stream());
  INLAY_TRY(add_packing(step, gemm.form, packing, weights, gemm.b.slot));
  INLAY_TRY(add_gemm(step, gemm, {.tile = tiles.front(), .splits = 2}));
  INLAY_TRY(trial.run(step));
  return gemm.y;
}

Result<bool> agrees_with_portable(const std::shared_ptr<Context>& context, Form form, const Core& core) {
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  Gemm gemm{.problem = {.rows = rows,
                        .columns = columns,
                        .depth = depth,
                        .a_row_stride = depth,
                        .y_row_stride = columns},
            .form = form,
            .a_in_chunks = true,
            .aligned_output = true};
  const DataType type = packed_type(form);
  INLAY_ASSIGN(gemm.a, trial->random(rows * depth, type));
  INLAY_ASSIGN(gemm.bias, trial->random(columns, DataType::f32));
  INLAY_ASSIGN(gemm.residual, trial->random(rows * columns, type));
  INLAY_ASSIGN(const Operand weights, trial->random(depth * columns, DataType::f32, 0.1F));
  INLAY_ASSIGN(const Operand got, multiply(*trial, gemm, weights, core));
  gemm.form = type == DataType::f16 ? Form::f16 : Form::f32;
  INLAY_ASSIGN(const Operand want, multiply(*trial, gemm, weights, portable_core));
  return trial->agree(got, want, is_tensor(form) ? 5e-3F : 1e-4F);
}

bool works(const std::shared_ptr<Context>& context, Form form, const Core& core) {
  return context->passes(text("GEMM core ", core.name, " in form ", static_cast<int>(form)), [&] {
    const Result<bool> agrees = agrees_with_portable(context, form, core);
    return agrees && *agrees;
  });
}

}  // namespace

const Core& best_core(const Setup& setup, Form form) {
  const Core* best = &portable_core;
  if (setup.gemm == GemmChoice::portable) return *best;
  for (const CoreTiles& offered : setup.context->device().vendor_cores) {
    if (offered.form != form) continue;
    if (!works(setup.context, form, *offered.core)) break;
    best = offered.core;
  }
  return *best;
}

Form choose_form(const Setup& setup, bool allow_half) {
  const auto has_core = [&](Form form) { return &best_core(setup, form) != &portable_core; };
  if (allow_half) return has_core(Form::tensor_f16) ? Form::tensor_f16 : Form::f16;
  return setup.fast_math && has_core(Form::tensor_tf32) ? Form::tensor_tf32 : Form::f32;
}

}  // namespace inlay::detail::opencl

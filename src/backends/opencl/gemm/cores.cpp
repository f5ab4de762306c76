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

Result<Operand> multiply(Trial& trial, Product product, const Operand& weights, Core core) {
  std::vector<Tile> tiles = tiles_for(trial.stream().context().device(), product.form, core);
  std::erase_if(tiles, [&](const Tile& tile) { return tile.core != core || !tile.general; });
  if (tiles.empty()) return fail(ErrorCode::unsupported, "no tile fits the device");

  INLAY_ASSIGN(const Packing packing, dense_packing(product.form, 1, depth, columns, false));
  INLAY_ASSIGN(product.b, trial.random(packing.count, packed_type(product.form)));
  INLAY_ASSIGN(product.y, trial.random(rows * columns, product.a.type));
  product.problem.packed_columns = narrow(packing.packed_columns);
  LaunchStep step(trial.stream());
  INLAY_TRY(add_packing(step, product.form, packing, weights, product.b.slot));
  INLAY_TRY(add_product(step, product, {.tile = tiles.front(), .splits = 2}));
  INLAY_TRY(trial.run(step));
  return product.y;
}

Result<bool> agrees_with_portable(const std::shared_ptr<Context>& context, Form form, Core core) {
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  Product product{.problem = {.rows = rows,
                              .columns = columns,
                              .depth = depth,
                              .a_row_stride = depth,
                              .y_row_stride = columns},
                  .form = form,
                  .a_in_chunks = true,
                  .aligned_output = true};
  const DataType type = packed_type(form);
  INLAY_ASSIGN(product.a, trial->random(rows * depth, type));
  INLAY_ASSIGN(product.bias, trial->random(columns, DataType::f32));
  INLAY_ASSIGN(product.residual, trial->random(rows * columns, type));
  INLAY_ASSIGN(const Operand weights, trial->random(depth * columns, DataType::f32, 0.1F));
  INLAY_ASSIGN(const Operand got, multiply(*trial, product, weights, core));
  product.form = type == DataType::f16 ? Form::f16 : Form::f32;
  INLAY_ASSIGN(const Operand want, multiply(*trial, product, weights, Core::portable));
  return trial->agree(got, want, is_tensor(form) ? 5e-3F : 1e-4F);
}

bool works(const std::shared_ptr<Context>& context, Form form, Core core) {
  return context->passes(text("product core ", static_cast<int>(core), " in form ", static_cast<int>(form)),
                         [&] {
                           const Result<bool> agrees = agrees_with_portable(context, form, core);
                           return agrees && *agrees;
                         });
}

}  // namespace

Core best_core(const Setup& setup, Form form) {
  const std::shared_ptr<Context>& context = setup.context;
  const int capability = context->device().compute_capability;
  if (capability < 80 || form == Form::f16 || setup.gemm == GemmChoice::portable) return Core::portable;
  const Core basic = form == Form::f32 ? Core::copying : Core::mma;
  if (!works(context, form, basic)) return Core::portable;
  return form == Form::tensor_f16 && capability == 90 && works(context, form, Core::wgmma) ? Core::wgmma
                                                                                           : basic;
}

Form choose_form(const Setup& setup, bool allow_half) {
  if (allow_half) return best_core(setup, Form::tensor_f16) != Core::portable ? Form::tensor_f16 : Form::f16;
  return setup.fast_math && best_core(setup, Form::tensor_tf32) != Core::portable ? Form::tensor_tf32
                                                                                  : Form::f32;
}

}  // namespace inlay::detail::opencl

#include "src/backends/opencl/gemm/launches.hpp"

#include <cmath>

#include "src/backends/opencl/gemm/clblast.hpp"
#include "src/backends/opencl/gemm/sample.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {
namespace {

// No activation is a clamp without bounds, which saves building a program for each.
Activation as_built(const Activation& activation) {
  return activation.is_identity() ? Activation::clamp(-INFINITY, INFINITY) : activation;
}

std::string activation_name(const Activation& activation, DataType result, bool has_ptx) {
  using enum UnaryFunction;
  const UnaryFunction function = as_built(activation).function;
  const bool quick =
      has_ptx && result == DataType::f16 && (function == gelu || function == gelu_tanh || function == silu);
  return function_name(function) + (quick ? "_to_half" : "");
}

std::string_view gather_name(const Product& product, bool has_ptx) {
  if (product.problem.depthwise_taps > 0) return "GATHER_DEPTHWISE";
  if (!product.a_in_chunks) return "GATHER_ELEMENTS";
  return has_ptx && product.a.type == packed_type(product.form) ? "GATHER_COPIES" : "GATHER_VECTORS";
}

Source problem_source(const Product& product, bool has_ptx) {
  Source source("activations.cl");
  if (has_ptx) source = Source("ptx.cl").file("activations.cl");
  // An absent residual takes the likeliest type, so that products with and without one share a program.
  const DataType residual = product.residual.count > 0 ? product.residual.type : product.y.type;
  return source.file("gemm_problem.cl")
      .define("A_T", type_name(product.a.type))
      .define("B_T", type_name(packed_type(product.form)))
      .define("BIAS_T", type_name(product.bias.type))
      .define("RESIDUAL_T", type_name(residual))
      .define("SLOPE_T", type_name(product.slopes.type))
      .define("Y_T", type_name(product.y.type))
      .define("WINDOWED", product.windowed)
      .define("GATHER", gather_name(product, has_ptx))
      .define("ACTIVATION", activation_name(product.activation, product.y.type, has_ptx))
      .define("SLOPES", product.slopes.count > 0);
}

Status add_clblast(LaunchStep& step, const Product& product) {
  const Problem& problem = product.problem;
  const auto size = [](std::int64_t count) { return static_cast<std::size_t>(count); };
  const std::int64_t sum_columns = divide_up(problem.columns, 2) * 2;
  INLAY_ASSIGN(ClblastProduct library,
               ClblastProduct::create({.rows = size(problem.rows),
                                       .columns = size(sum_columns),
                                       .depth = size(problem.depth),
                                       .a_row_stride = size(std::max(problem.a_row_stride, problem.depth)),
                                       .b_row_stride = size(problem.packed_columns)}));
  const Slot sums = step.scratch(problem.rows * sum_columns * sizeof(float));
  step.call([library, a = product.a.slot, b = product.b.slot, sums](Queue& queue,
                                                                    const StepBuffers& buffers) mutable {
    return library.enqueue(queue, a.locate(buffers), b.locate(buffers), sums.locate(buffers));
  });
  INLAY_ASSIGN(const Program program, pass_program(step, product, "gemm_passes.cl"));
  step.add(program, "finish_sums")
      .args(sums, product.bias.slot, product.residual.slot, product.slopes.slot, product.y.slot,
            with_epilogue(product), divisor(problem.columns), sum_columns)
      .over(std::int64_t{problem.rows} * problem.columns);
  return {};
}

}  // namespace

Problem with_epilogue(const Product& product) {
  Problem problem = product.problem;
  problem.y_row_stride += narrow(product.y_row_gap);
  problem.has_constant_b = product.b.slot.role == Slot::Role::fixed;
  problem.has_bias = product.bias.count > 0;
  problem.has_residual = product.residual.count > 0;
  problem.alpha = as_built(product.activation).alpha;
  problem.beta = as_built(product.activation).beta;
  problem.has_depthwise_bias = product.depthwise.bias.count > 0;
  problem.depthwise_alpha = as_built(product.depthwise.activation).alpha;
  problem.depthwise_beta = as_built(product.depthwise.activation).beta;
  return problem;
}

Source pass_source(const Product& product, std::string_view file) {
  return problem_source(product, false).file(file);
}

Result<Program> pass_program(LaunchStep& step, const Product& product, std::string_view file) {
  return step.context().program(pass_source(product, file));
}

Source product_source(const Product& product, const Tile& tile) {
  const bool has_ptx = tile.core != Core::portable;
  Source source = problem_source(product, has_ptx);
  switch (tile.core) {
    case Core::portable:
    case Core::copying: source.file("gemm_core_portable.cl"); break;
    case Core::mma: source.file("gemm_tensor_layout.cl").file("gemm_core_mma.cl"); break;
    case Core::wgmma:
      source.file("gemm_tensor_layout.cl").file("gemm_core_wgmma.cl").for_sm_90a();
      // A work-group that has its compute unit to itself must overlap its own rounds.
      source.define("UNFINISHED_ROUNDS", tile.stages > 4 || tile.stages * tile.stage_bytes() > (113 << 10));
      break;
  }
  if (const Problem& problem = product.problem; problem.depthwise_taps > 0) {
    source.define("TAPS_X", problem.taps_x)
        .define("TAPS_Y", problem.depthwise_taps / problem.taps_x)
        .define("DEPTHWISE_ACTIVATION",
                activation_name(product.depthwise.activation, packed_type(product.form), has_ptx));
  }
  if (product.gaps) source.file("gemm_gaps.cl");
  return source.file("gemm_gather.cl")
      .file("gemm.cl")
      .define("GAPS", product.gaps.has_value())
      .define("TILE_ROWS", tile.rows)
      .define("TILE_COLUMNS", tile.columns)
      .define("TILE_DEPTH", tile.depth)
      .define("ITEM_ROWS", tile.item_rows)
      .define("ITEM_COLUMNS", tile.item_columns)
      .define("STAGES", tile.stages)
      .define("TRANSPOSED", product.transposed)
      .define("ALIGNED_OUTPUT", product.aligned_output)
      .define("ASYNC", has_ptx);
}

Status build_product(const std::shared_ptr<Context>& context, const Product& product, const Tile& tile) {
  const Source source = product_source(product, tile);
  INLAY_ASSIGN(const Program program, context->program(source));
  const auto fits = [&](const char* kernel) {
    return Launch(*context, program, kernel).over({tile.group_size()}, {tile.group_size()}).status();
  };
  INLAY_TRY(fits("product"));
  if (tile.core != Core::portable) return {};
  INLAY_TRY(fits("join_splits"));
  return context->programs().verify(source, [&]() -> Result<bool> {
    INLAY_ASSIGN(SampleProduct sample, SampleProduct::like(context, product));
    for (const int splits : {1, 2}) {
      INLAY_ASSIGN(const bool right, sample.is_right([&](LaunchStep& step, const Product& packed) {
        return add_product(step, packed, {.tile = tile, .splits = splits});
      }));
      if (!right) return false;
    }
    return true;
  });
}

bool suits_clblast(const Product& product) {
  const Problem& problem = product.problem;
  return product.form == Form::f32 && product.a.type == DataType::f32 && !product.windowed && !product.gaps &&
         problem.depthwise_taps == 0 && problem.batches() == 1 && problem.depth > 0 &&
         problem.a_channel_stride == 1 && (problem.rows == 1 || problem.a_row_stride >= problem.depth);
}

Status add_product(LaunchStep& step, const Product& product, const Choice& choice) {
  if (choice.clblast) return add_clblast(step, product);
  const Tile& tile = choice.tile;
  Problem problem = with_epilogue(product);
  problem.column_tiles = divide_up(problem.columns, tile.columns);
  problem.splits = choice.splits;
  problem.rounds_per_split = narrow(divide_up(tile.rounds(problem), choice.splits));
  const std::int64_t tiles = tile.count(problem);
  const std::int64_t group = tile.group_size();

  Slot partials = Slot::fixed();
  Buffer counters;
  if (choice.splits > 1) {
    partials = step.scratch(tiles * choice.splits * tile.rows * tile.columns * sizeof(float));
    INLAY_ASSIGN(counters, step.stream().counters());
  }
  INLAY_ASSIGN(const Program program, step.context().program(product_source(product, tile)));
  Launch& launch = step.add(program, "product");
  launch
      .bundle({product.y.slot, product.a.slot, product.b.slot, product.bias.slot, product.residual.slot,
               product.slopes.slot, partials, Slot::fixed(counters), product.depthwise.filter.slot,
               product.depthwise.bias.slot})
      .args(problem)
      .mark_long(choice.is_long)
      .over({tiles * group, choice.splits}, {group});
  if (product.gaps) launch.args(*product.gaps);
  if (choice.splits > 1 && tile.core == Core::portable) {
    Launch& join = step.add(program, "join_splits");
    join.args(product.slopes.slot, product.y.slot, partials, problem).over({tiles * group}, {group});
    if (product.gaps)
      join.args(product.a.slot, product.b.slot, product.bias.slot, product.residual.slot, *product.gaps);
  }
  return {};
}

Result<Product> add_unfolding(LaunchStep& step, const Product& product) {
  constexpr std::int64_t run = 8;
  const std::int64_t runs = divide_up(product.problem.depth, run);
  const std::int64_t count = product.problem.rows * runs * run;
  const DataType type = packed_type(product.form);
  Product plain = product;
  plain.a = {step.scratch(count * size_of(type)), type, count};
  plain.windowed = false;
  plain.a_in_chunks = true;
  plain.problem.depth = plain.problem.a_row_stride = narrow(runs * run);
  plain.problem.a_channel_stride = 1;

  INLAY_ASSIGN(const Program program, pass_program(step, product, "gemm_passes.cl"));
  step.add(program, "unfold")
      .args(product.a.slot, plain.a.slot, product.problem, divisor(runs))
      .over(count / run);
  return plain;
}

}  // namespace inlay::detail::opencl

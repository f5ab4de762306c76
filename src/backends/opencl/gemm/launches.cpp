#include "src/backends/opencl/gemm/launches.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <inlay/detail/support/log.hpp>

#include "src/backends/opencl/gemm/clblast_limits.hpp"
#include "src/backends/opencl/gemm/cores.hpp"
#include "src/backends/opencl/gemm/sample.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {
namespace {

// No activation is a clamp without bounds, which saves building a program for each.
Activation as_built(const Activation& activation) {
  return activation.is_identity() ? Activation::clamp(-INFINITY, INFINITY) : activation;
}

std::string activation_name(const Activation& activation, DataType result, bool is_vendors) {
  return function_name(as_built(activation).function, is_vendors ? result : DataType::f32);
}

std::string_view gather_name(const Gemm& gemm, bool is_vendors) {
  if (gemm.problem.depthwise_taps > 0) return "GATHER_DEPTHWISE";
  if (!gemm.a_in_chunks) return "GATHER_ELEMENTS";
  return is_vendors && gemm.a.type == packed_type(gemm.form) ? "GATHER_COPIES" : "GATHER_VECTORS";
}

Source integer_source(const DeviceProfile& device, const Gemm& gemm, const Core& core) {
  const IntegerStage& stage = *gemm.integers;
  Source source = stage.source;
  if (!core.first_file.empty()) source.file(core.first_file);
  if (stage.ending != IntegerStage::Ending::terms) {
    source.define("Y_T", type_name(gemm.y.type));
    source.define("RESIDUAL_T", type_name(gemm.residual.count > 0 ? gemm.residual.type : gemm.y.type));
  }
  return add_byte_dot(source, device, takes_signed_bytes(device, gemm.form, gemm.a.type), gemm.a.type)
      .file("gemm_problem.cl")
      .define("INTEGERS", 1)
      .define("A_T", type_name(gemm.a.type))
      .define("B_T", "i8")
      .define("BIAS_T", "int")
      .define("SLOPE_T", stage.ending == IntegerStage::Ending::raw ? "A_T" : "float")
      .define("WINDOWED", gemm.windowed)
      .define("GATHER", core.is_portable ? "GATHER_VECTORS" : "GATHER_COPIES")
      .define("PIECE", std::gcd<std::int64_t>(gemm.problem.channels, 16))
      .define("ROW_SUMS", stage.argument.b_zero_point != 0)
      .define("ENDING", static_cast<int>(stage.ending));
}

Source problem_source(const Gemm& gemm, const Core& core) {
  const bool is_vendors = !core.is_portable;
  Source source("activations.cl");
  if (!core.first_file.empty()) source.file(core.first_file);
  // An absent residual takes the likeliest type, so that GEMMs with and without one share a program.
  const DataType residual = gemm.residual.count > 0 ? gemm.residual.type : gemm.y.type;
  return source.file("gemm_problem.cl")
      .define("INTEGERS", 0)
      .define("A_T", type_name(gemm.a.type))
      .define("B_T", type_name(packed_type(gemm.form)))
      .define("BIAS_T", type_name(gemm.bias.type))
      .define("RESIDUAL_T", type_name(residual))
      .define("SLOPE_T", type_name(gemm.slopes.type))
      .define("Y_T", type_name(gemm.y.type))
      .define("WINDOWED", gemm.windowed)
      .define("GATHER", gather_name(gemm, is_vendors))
      .define("ACTIVATION", activation_name(gemm.activation, gemm.y.type, is_vendors))
      .define("SLOPES", gemm.slopes.count > 0);
}

// In the order of gemm_tile.cl.
std::vector<Slot> slots_of(const Gemm& gemm, Slot partials, Slot counters) {
  std::vector slots{gemm.y.slot,
                    gemm.a.slot,
                    gemm.b.slot,
                    gemm.bias.slot,
                    gemm.residual.slot,
                    gemm.slopes.slot,
                    partials,
                    counters,
                    gemm.depthwise.filter.slot,
                    gemm.depthwise.bias.slot};
  if (gemm.integers) slots[3] = gemm.integers->terms;
  if (gemm.integers && gemm.integers->ending == IntegerStage::Ending::terms) slots[5] = gemm.integers->table;
  if (gemm.siblings.empty()) return slots;
  const Sibling& first = gemm.siblings.front();
  const Sibling& last = gemm.siblings.back();
  slots.resize(4);
  slots.insert(slots.end(), {first.b.slot, first.bias.slot, partials, counters, first.y.slot, last.b.slot,
                             last.bias.slot, last.y.slot});
  return slots;
}

Integers integers_of(const DeviceProfile& device, const Gemm& gemm) {
  Integers integers = gemm.integers->argument;
  integers.a_zero_point += zero_point_shift(takes_signed_bytes(device, gemm.form, gemm.a.type), gemm.a.type);
  return integers;
}

std::array<cl_int4, 2> siblings_of(const Gemm& gemm, const Tile& tile) {
  std::array<cl_int4, 2> siblings{{{{INT32_MAX}}, {{INT32_MAX}}}};
  std::int64_t first = divide_up(gemm.problem.columns, tile.columns) * tile.columns;
  for (std::size_t i = 0; i < gemm.siblings.size(); ++i) {
    const Sibling& sibling = gemm.siblings[i];
    siblings[i] = {{narrow(first), sibling.columns, sibling.packed_columns, sibling.bias.count > 0 ? 1 : 0}};
    first += divide_up(sibling.columns, tile.columns) * tile.columns;
  }
  return siblings;
}

// As many of its rows as one launch may have. Columns are swapped in pairs, so an odd one gets its partner.
PlainGemm clblast_slice(const DeviceProfile& device, const Problem& problem) {
  const auto size = [](std::int64_t count) { return static_cast<std::size_t>(count); };
  const double slices = std::max(std::ceil(problem.work() / device.most_launch_work), 1.0);
  return {.rows = size(divide_up(problem.rows, static_cast<std::int64_t>(slices))),
          .columns = size(divide_up(problem.columns, 2) * 2),
          .depth = size(problem.depth),
          .a_row_stride = size(std::max(problem.a_row_stride, problem.depth)),
          .b_row_stride = size(problem.packed_columns)};
}

Status add_clblast(LaunchStep& step, const Gemm& gemm) {
  const Problem& problem = gemm.problem;
  PlainGemm slice = clblast_slice(step.device(), problem);
  const auto rows = static_cast<std::size_t>(problem.rows);
  const std::size_t sum_columns = slice.columns;
  const Slot sums = step.scratch(rows * sum_columns * sizeof(float));
  for (std::size_t first = 0; first < rows; first += slice.rows) {
    slice.rows = std::min(slice.rows, rows - first);
    INLAY_ASSIGN(ClblastGemm library, ClblastGemm::create(slice));
    Slot a = gemm.a.slot;
    Slot c = sums;
    a.skip += first * slice.a_row_stride * sizeof(float);
    c.skip += first * sum_columns * sizeof(float);
    step.call([library, a, b = gemm.b.slot, c](Queue& queue, const StepBuffers& buffers) mutable {
      return library.enqueue(queue, a.locate(buffers), b.locate(buffers), c.locate(buffers));
    });
  }
  INLAY_ASSIGN(const Program program, pass_program(step, gemm, "gemm_passes.cl"));
  step.add(program, "finish_sums")
      .args(sums, gemm.bias.slot, gemm.residual.slot, gemm.slopes.slot, gemm.y.slot, with_epilogue(gemm),
            divisor(problem.columns), sum_columns)
      .over(std::int64_t{problem.rows} * problem.columns);
  return {};
}

Problem tiled_problem(const Gemm& gemm, const Tile& tile, int splits) {
  Problem problem = with_epilogue(gemm);
  problem.column_tiles = column_tile_count(tile, gemm);
  problem.splits = splits;
  problem.rounds_per_split = narrow(divide_up(round_count(tile, problem), splits));
  problem.tiles = narrow(tile_count(tile, gemm));
  return problem;
}

/// Gives the kernel `product` of a tile its arguments and its grid.
void describe_product(Launch& launch, const DeviceProfile& device, const Gemm& gemm, const Choice& choice,
                      const Tile& tile, const std::vector<Slot>& slots) {
  const Problem problem = tiled_problem(gemm, tile, choice.splits);
  const std::int64_t group = tile.group_size();
  const std::int64_t groups =
      tile.core->gatherers > 0 ? std::min(problem.tiles, device.compute_units) : problem.tiles;
  launch.bundle(slots)
      .args(problem)
      .costs(problem.work())
      .lasts(tile.core->uses_tensor_cores ? choice.nanoseconds - choice.batch_delay : 0)
      .mark_long(choice.is_long)
      .over({groups * group, choice.splits}, {group});
  if (gemm.gaps) launch.args(*gemm.gaps);
  if (gemm.integers) launch.args(integers_of(device, gemm));
  if (!gemm.siblings.empty()) launch.args(siblings_of(gemm, tile));
  if (tile.core->reads_image) launch.image(gemm.b.slot, packed_type(gemm.form));
}

}  // namespace

Problem with_epilogue(const Gemm& gemm) {
  Problem problem = gemm.problem;
  problem.y_row_stride += narrow(gemm.y_row_gap);
  problem.has_constant_b = gemm.b.slot.role == Slot::Role::fixed;
  problem.has_bias = gemm.bias.count > 0;
  if (gemm.gated && gemm.siblings[0].bias.count > 0) problem.has_bias |= 2;
  problem.has_residual = gemm.residual.count > 0;
  problem.alpha = as_built(gemm.activation).alpha;
  problem.beta = as_built(gemm.activation).beta;
  problem.has_depthwise_bias = gemm.depthwise.bias.count > 0;
  problem.depthwise_alpha = as_built(gemm.depthwise.activation).alpha;
  problem.depthwise_beta = as_built(gemm.depthwise.activation).beta;
  return problem;
}

Source pass_source(const Gemm& gemm, std::string_view file) {
  return problem_source(gemm, portable_core).file(file);
}

Result<Program> pass_program(LaunchStep& step, const Gemm& gemm, std::string_view file) {
  return step.context().program(pass_source(gemm, file));
}

Source gemm_source(const DeviceProfile& device, const Gemm& gemm, const Tile& tile) {
  const bool is_vendors = !tile.is_portable();
  Source source = gemm.integers ? integer_source(device, gemm, *tile.core) : problem_source(gemm, *tile.core);
  tile.core->add_files(source, tile);
  source.file("gemm_tile.cl");
  if (const Problem& problem = gemm.problem; problem.depthwise_taps > 0) {
    source.define("TAPS_X", problem.taps_x)
        .define("TAPS_Y", problem.depthwise_taps / problem.taps_x)
        .define("DEPTHWISE_ACTIVATION",
                activation_name(gemm.depthwise.activation, packed_type(gemm.form), is_vendors));
  }
  if (gemm.gaps) source.file("gemm_gaps.cl");
  if (!tile.core->is_direct) source.file("gemm_gather.cl");
  return source.file(gemm.integers ? "gemm_integer_sums.cl" : "gemm_sums.cl")
      .file(tile.core->gatherers > 0 ? "gemm_persistent.cl" : "gemm.cl")
      .define("SIBLINGS", !gemm.siblings.empty())
      .define("GATED", gemm.gated)
      .define("CLAMPS_HALVES", tile.core->uses_tensor_cores && gemm.y.type == DataType::f16 &&
                                   gemm.aligned_output && !gemm.gated && gemm.slopes.count == 0 &&
                                   as_built(gemm.activation).function == UnaryFunction::clamp)
      .define("GAPS", gemm.gaps.has_value())
      .define("TILE_ROWS", tile.rows)
      .define("TILE_COLUMNS", tile.columns)
      .define("TILE_DEPTH", tile.depth)
      .define("ITEM_ROWS", tile.item_rows)
      .define("ITEM_COLUMNS", tile.item_columns)
      .define("STAGES", tile.stages)
      .define("TRANSPOSED", gemm.transposed)
      .define("ALIGNED_OUTPUT", gemm.aligned_output)
      .define("ASYNC", is_vendors);
}

Result<Program> build_gemm(const std::shared_ptr<Context>& context, const Gemm& gemm, const Tile& tile) {
  INLAY_TRY(try_late_core(context, gemm.form, *tile.core));
  const Source source = gemm_source(context->device(), gemm, tile);
  INLAY_ASSIGN(const Program program, context->program(source));
  const auto fits = [&](const char* kernel) {
    return Launch(*context, program, kernel).over({tile.group_size()}, {tile.group_size()}).status();
  };
  INLAY_TRY(fits("product"));
  if (!tile.is_portable() || gemm.integers) return program;
  INLAY_TRY(fits("join_splits"));
  INLAY_TRY(context->programs().verify(source, [&]() -> Result<bool> {
    INLAY_ASSIGN(SampleGemm sample, SampleGemm::like(context, gemm));
    for (const int splits : {1, 2}) {
      INLAY_ASSIGN(const bool right, sample.is_right([&](LaunchStep& step, const Gemm& packed) {
        return add_gemm(step, packed, {.tile = tile, .splits = splits});
      }));
      if (!right) return false;
    }
    return true;
  }));
  return program;
}

bool suits_clblast(const Gemm& gemm) {
  const Problem& problem = gemm.problem;
  return gemm.form == Form::f32 && gemm.a.type == DataType::f32 && !gemm.windowed && !gemm.gaps &&
         problem.depthwise_taps == 0 && problem.batches() == 1 && problem.depth > 0 &&
         problem.a_channel_stride == 1 && (problem.rows == 1 || problem.a_row_stride >= problem.depth);
}

Status check_clblast(Context& context, const Gemm& gemm) {
  // A driver may allow even a light kernel smaller work-groups than it allows the device.
  INLAY_ASSIGN(const Program program, context.program(pass_source(gemm, "gemm_passes.cl")));
  return check_clblast_limits(context, clblast_slice(context.device(), gemm.problem),
                              Launch(context, program, "finish_sums").max_group_size());
}

bool clblast_passes(const std::shared_ptr<Context>& context, Gemm gemm, const Choice& own) {
  const auto agrees = [&]() -> Result<bool> {
    INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
    INLAY_TRY(make_up_operands(*trial, gemm));
    LaunchStep step(trial->stream());
    INLAY_TRY(add_gemm(step, gemm, own));
    const Operand want = gemm.y;
    INLAY_ASSIGN(gemm.y, trial->random(want.count, want.type));
    INLAY_TRY(add_clblast(step, gemm));
    INLAY_TRY(trial->run(step));
    return trial->agree(gemm.y, want, want.type == DataType::f16 ? 4e-3F : 1e-4F);
  };
  // It has other kernels for large GEMMs, so a small sample would say nothing of those.
  const bool repacks = clblast_repacks(*context, clblast_slice(context->device(), gemm.problem));
  return context->passes(repacks ? "CLBlast, repacking" : "CLBlast, in place", [&] {
    const Result<bool> right = agrees();
    return right && *right;
  });
}

Status add_gemm(LaunchStep& step, const Gemm& gemm, const Choice& choice) {
  if (choice.clblast) return add_clblast(step, gemm);
  const Tile& tile = choice.built_tile();
  Slot partials = Slot::fixed();
  Buffer counters;
  if (choice.splits > 1) {
    const auto sums_of = [&](const Tile& of) { return tile_count(of, gemm) * of.rows * of.columns; };
    partials = step.scratch(std::max(sums_of(tile), sums_of(choice.tile)) * choice.splits * sizeof(float));
    INLAY_ASSIGN(counters, step.stream().counters());
  }
  const std::vector<Slot> slots = slots_of(gemm, partials, Slot::fixed(counters));
  INLAY_ASSIGN(const Program program, step.context().program(gemm_source(step.device(), gemm, tile)));
  Launch& launch = step.add(program, "product");
  describe_product(launch, step.device(), gemm, choice, tile, slots);
  if (choice.stand_in) {
    step.upgrade_later([&launch, &context = step.context(), gemm, choice, slots] {
      const Result<Program> built = build_gemm(context.shared_from_this(), gemm, choice.tile);
      if (!built) return log_line(LogLevel::info, "a GEMM keeps its first tile: ", built.error().message);
      Launch faster(context, *built, "product");
      describe_product(faster, context.device(), gemm, choice, choice.tile, slots);
      if (faster.status()) launch = std::move(faster);
    });
  }
  if (choice.splits > 1 && tile.is_portable()) {
    const std::int64_t group = tile.group_size();
    Launch& join = step.add(program, "join_splits");
    join.args(gemm.slopes.slot, gemm.y.slot, partials, tiled_problem(gemm, tile, choice.splits))
        .over({tile_count(tile, gemm) * group}, {group});
    if (gemm.gaps) join.args(gemm.a.slot, gemm.b.slot, gemm.bias.slot, gemm.residual.slot, *gemm.gaps);
  }
  return {};
}

Result<Gemm> add_unfolding(LaunchStep& step, const Gemm& gemm) {
  constexpr std::int64_t run = 8;
  const std::int64_t runs = divide_up(gemm.problem.depth, run);
  const std::int64_t count = gemm.problem.rows * runs * run;
  const DataType type = packed_type(gemm.form);
  Gemm plain = gemm;
  plain.a = {step.scratch(count * size_of(type)), type, count};
  plain.windowed = false;
  plain.a_in_chunks = true;
  plain.problem.depth = plain.problem.a_row_stride = narrow(runs * run);
  plain.problem.a_channel_stride = 1;

  INLAY_ASSIGN(const Program program, pass_program(step, gemm, "gemm_passes.cl"));
  step.add(program, "unfold").args(gemm.a.slot, plain.a.slot, gemm.problem, divisor(runs)).over(count / run);
  return plain;
}

}  // namespace inlay::detail::opencl

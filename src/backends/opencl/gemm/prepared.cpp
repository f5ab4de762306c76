#include "src/backends/opencl/gemm/prepared.hpp"

#include <algorithm>

#include <inlay/detail/support/log.hpp>
#include <inlay/ops/products.hpp>

#include "src/backends/opencl/exec/background.hpp"
#include "src/backends/opencl/gemm/cores.hpp"
#include "src/backends/opencl/gemm/launches.hpp"
#include "src/backends/opencl/gemm/sample.hpp"
#include "src/backends/opencl/gemm/tuner.hpp"

namespace inlay::detail::opencl {
namespace {

bool last_size_is_known(const Shape& shape) { return shape.rank() > 0 && is_number(shape.back()); }

Form form_of(const Lowering& lowering, const Node& node) {
  const auto fits = [&](ValueId value) {
    return lowering.graph()[value].type == DataType::f16 || lowering.fits_half(value);
  };
  const bool half = fits(node.inputs[op::product_x]) && fits(node.inputs[op::product_weights]);
  return choose_form(lowering.setup(), half);
}

bool reads_in_chunks(const Gemm& gemm) {
  const Problem& p = gemm.problem;
  const auto strides = {narrow(p.channels),   p.a_row_stride,         p.pixel_strides.s[0],
                        p.pixel_strides.s[1], p.a_batch_strides.s[0], p.a_batch_strides.s[1]};
  return p.a_channel_stride == 1 && std::all_of(strides.begin(), strides.end(), [&](cl_int stride) {
           return stride % chunk_of(gemm.form) == 0;
         });
}

// Each tile of columns gathers `a` again, and gathering single elements is slow.
bool is_worth_unfolding(const DeviceProfile& device, const Gemm& gemm) {
  const Problem& p = gemm.problem;
  const std::int64_t most_elements = std::min<std::int64_t>(1 << 27, spare_scratch_bytes(device) / 4);
  // So is rounding on the way to the tensor cores, for a GEMM that is worth a launch.
  const bool rounds = gemm.form == Form::tensor_f16 && gemm.a.type != DataType::f16 && !gemm.windowed &&
                      p.columns >= 512 && p.work() >= 0x1p30;
  return (!gemm.a_in_chunks || rounds) && !gemm.transposed && p.batches() == 1 && p.columns > 192 &&
         p.depth >= 64 && std::int64_t{p.rows} * p.depth < most_elements;
}

Status verify_unfolding(const std::shared_ptr<Context>& context, const Gemm& gemm, const Choice& choice) {
  if (gemm.a_in_chunks) return {};  // It only rounds, for a vendor's core.
  return context->programs().verify(pass_source(gemm, "gemm_passes.cl"), [&]() -> Result<bool> {
    INLAY_ASSIGN(SampleGemm sample, SampleGemm::like(context, gemm));
    return sample.is_right([&](LaunchStep& step, const Gemm& folded) -> Status {
      INLAY_ASSIGN(const Gemm plain, add_unfolding(step, folded));
      return add_gemm(step, plain, {.tile = choice.built_tile(), .clblast = choice.clblast});
    });
  });
}

}  // namespace

Status check_float_operands(const Graph& graph, const Node& node) {
  const auto is_float_value = [&](ValueId value) {
    return graph[value].type == DataType::f32 || graph[value].type == DataType::f16;
  };
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    const ValueId input = node.inputs[index];
    if (input == no_value || is_float_value(input)) continue;
    if (index == op::product_weights && graph[input].is_constant() &&
        (graph[input].is_quantized() || graph[input].type == DataType::bf16)) {
      continue;
    }
    return fail(ErrorCode::unsupported, "the OpenCL kernel takes no ", graph[input].type, " for input ",
                index);
  }
  if (is_float_value(node.outputs[0])) return {};
  return fail(ErrorCode::unsupported, "the OpenCL kernel does not write ", graph[node.outputs[0]].type);
}

Operand input_operand(const PlanContext& plan, std::size_t index) {
  return operand_of({plan.inputs[index], Slot::input(index)});
}

Operand operand_of(const Placed& placed) {
  const Argument& argument = placed.argument;
  if (argument.count() == 0) return {.type = argument.type};
  std::int64_t last = 0;
  for (int axis = 0; axis < argument.shape.rank(); ++axis)
    last += (argument.shape[axis] - 1) * argument.strides[axis];
  return {placed.slot, argument.type, last + 1};
}

bool is_plain_view(const Layout& layout, std::int64_t alignment) {
  return layout.offset % alignment == 0 && std::all_of(layout.strides.begin(), layout.strides.end(),
                                                       [](std::int64_t stride) { return stride >= 0; });
}

PreparedGemm::PreparedGemm(Lowering& lowering, const Node& node, const Activation& activation)
    : setup_(lowering.setup()),
      weights_value_(node.inputs[op::product_weights]),
      activation_(activation),
      form_(form_of(lowering, node)),
      inputs_(node.inputs) {
  const Shape& x = lowering.graph()[node.inputs[op::product_x]].shape;
  const Shape& y = lowering.graph()[node.outputs[0]].shape;
  const Value& weights = lowering.graph()[node.inputs[op::product_weights]];
  constant_weights_ = weights.is_constant();
  sizes_vary_ = !x.is_static() || !weights.shape.is_static();
  depth_varies_ = !weights.shape.is_static() && !last_size_is_known(x);
  columns_vary_ = !weights.shape.is_static() && !last_size_is_known(y);
  inputs_.resize(op::product_slope + 1, no_value);
  if (constant_weights_) inputs_[op::product_weights] = no_value;
  setup_.tuner->expect(text(x, weights.shape, y));
}

Status PreparedGemm::pack(Lowering& lowering, const Packing& packing, const WeightTransform& transform) {
  INLAY_ASSIGN(weights_, pack_constant(lowering, weights_value_, form_, packing, transform));
  return {};
}

Result<Gemm> PreparedGemm::begin(const PlanContext& plan, LaunchStep& step, const Packing& packing) const {
  const auto input = [&](std::size_t index) {
    return inputs_[index] == no_value ? Operand() : input_operand(plan, index);
  };
  Gemm gemm{
      .problem = {.channels = packing.channels,
                  .taps_x = packing.taps_x,
                  .phases_x = packing.phases_x,
                  .columns = packing.columns,
                  .depth = packing.depth,
                  .packed_columns = narrow(packing.packed_columns)},
      .form = form_,
      .a = input(op::product_x),
      .b = {Slot::fixed(weights_.buffer), packed_type(form_), packing.count},
      .bias = input(op::product_bias),
      .residual = input(op::product_residual),
      .slopes = input(op::product_slope),
      .y = {Slot::output(0), plan.outputs[0].type, plan.outputs[0].count()},
      .activation = activation_,
      .y_row_gap = plan.outputs[0].row_gap(),
  };
  if (!constant_weights_) {
    gemm.b.slot = step.scratch(packing.count * size_of(gemm.b.type));
    INLAY_TRY(add_packing(step, form_, packing, input(op::product_weights), gemm.b.slot));
  }
  return gemm;
}

Status PreparedGemm::finish(LaunchStep& step, Gemm gemm) {
  INLAY_ASSIGN(const Choice choice, settle(step, gemm));
  return add_gemm(step, gemm, choice);
}

Result<Choice> PreparedGemm::settle(LaunchStep& step, Gemm& gemm) {
  // Alignment that another shape could lose would mean building another program then.
  gemm.a_in_chunks = gemm.integers || (!depth_varies_ && reads_in_chunks(gemm));
  gemm.aligned_output = !columns_vary_ && gemm.problem.columns % (is_tensor(form_) ? 8 : 4) == 0;
  const bool unfolded = constant_weights_ && is_worth_unfolding(step.device(), gemm);
  const Gemm folded = gemm;
  if (unfolded) {
    INLAY_ASSIGN(gemm, add_unfolding(step, gemm));
  }
  const std::int64_t gap = std::exchange(gemm.y_row_gap, 0);
  INLAY_ASSIGN(const Choice choice, choose(step, gemm));
  gemm.y_row_gap = gap;
  step.algorithm =
      text(unfolded ? "unfolded, " : "", gemm.problem.depthwise_taps > 0 ? "depthwise, " : "", choice.name());
  if (unfolded) INLAY_TRY(verify_unfolding(setup_.context, folded, choice));
  return choice;
}

// Another shape may take another of the tiles, by when the kernels that the model batches are settled.
void PreparedGemm::offer_tiles(LaunchStep& step, const Gemm& gemm) const {
  if (!sizes_vary_ || !step.takes_offers()) return;
  const auto offer = [&step, context = setup_.context, gemm, tiles = tiles_] {
    for (const Tile& tile : tiles) {
      if (const Result<Program> program = build_gemm(context, gemm, tile))
        step.offer(*program, "product", tile.group_size());
    }
  };
  step.stream().is_provisional() ? step.upgrade_later(offer) : offer();
}

Status PreparedGemm::provide(const Gemm& gemm, Choice& choice) const {
  const std::shared_ptr<Context>& context = setup_.context;
  const auto build = [context, gemm, tile = choice.tile] { return build_gemm(context, gemm, tile).status(); };
  const std::optional<Tile> stand_in =
      setup_.background != nullptr ? stand_in_for(context->device(), gemm, choice) : std::nullopt;
  if (!stand_in || !setup_.background->defer(gemm_source(context->device(), gemm, choice.tile), build))
    return build();
  choice.stand_in = stand_in;
  return build_gemm(context, gemm, *stand_in).status();
}

std::vector<Choice> PreparedGemm::rank(std::vector<Tile> tiles, const Gemm& gemm) const {
  const DeviceProfile& device = setup_.context->device();
  std::erase_if(tiles, [&](const Tile& tile) {
    return !serves(device, tile, gemm) ||
           (setup_.gemm == GemmChoice::portable && tile.core != &portable_core);
  });
  std::vector<Choice> ranked = rank_choices(device, tiles, gemm);
  setup_.tuner->favour_winners(ranked);
  return ranked;
}

Result<Choice> PreparedGemm::choose(LaunchStep& step, const Gemm& gemm) {
  if (setup_.gemm == GemmChoice::clblast && suits_clblast(gemm)) {
    const Status fits = check_clblast(step.context(), gemm);
    if (fits || fits.error().code == ErrorCode::unavailable) return Choice{.clblast = true};
    log_line(LogLevel::warning, "a product is not given to CLBlast: ", fits.error().message);
  }
  const std::lock_guard lock(mutex_);
  const std::vector<Choice> ranked = rank(tiles_, gemm);
  const bool guessed = ranked.empty() && step.stream().rehearses();
  const auto choose_again = [&] {
    if (const std::optional<Choice> known = setup_.tuner->recall(gemm, ranked)) return *known;
    // A new shape must not be the one that builds CLBlast.
    return took_clblast_ ? setup_.tuner->guess(gemm, ranked) : ranked.front();
  };
  Result<Choice> choice = ranked.empty() ? choose_first(gemm, guessed) : choose_again();
  const auto provided = [&] { return choice->clblast ? Status() : provide(gemm, *choice); };
  if (choice && setup_.background != nullptr && !provided()) {
    // The tile has failed in the background.
    choice = choose_first(gemm, guessed);
    if (choice) INLAY_TRY(provided());
  }
  offer_tiles(step, gemm);
  if (guessed) tiles_.clear();
  was_rehearsed_ = was_rehearsed_ || guessed;
  return choice;
}

Result<Choice> PreparedGemm::choose_first(const Gemm& gemm, bool guessed) {
  const DeviceProfile& device = setup_.context->device();
  Result<Choice> choice = choose_among(tiles_for(device, form_, best_core(setup_, form_)), gemm, guessed);
  if (choice || !is_portable(form_)) return choice;
  for (const Tile& tile : small_tiles_for(device)) {
    choice = choose_among({tile}, gemm, guessed);
    if (choice) break;
  }
  return choice;
}

Result<Choice> PreparedGemm::choose_among(const std::vector<Tile>& tiles, const Gemm& gemm, bool guessed) {
  const std::shared_ptr<Context>& context = setup_.context;
  const auto build = [&](const Tile& tile) {
    Choice whole{.tile = tile};
    return provide(gemm, whole);
  };
  std::vector<Choice> ranked = rank(tiles, gemm);
  std::optional<Choice> choice = setup_.tuner->recall(gemm, ranked);
  // A compiler may refuse or miscompile a tile that the device's limits allow.
  if (!choice || !(choice->clblast || build(choice->tile))) {
    for (Status built; !(built = build(ranked.front().tile));) {
      std::erase_if(ranked, [refused = ranked.front().tile.name()](const Choice& other) {
        return other.tile.name() == refused;
      });
      // On a processor, the other families are only for timing.
      if (ranked.empty() || (!context->device().is_gpu && ranked.front().tile.family > 0)) return built;
    }
    using enum Tuner::Occasion;
    choice = setup_.tuner->tune(gemm, ranked,
                                guessed          ? rehearsal
                                : was_rehearsed_ ? after_rehearsal
                                                 : first_plan);
    if (!choice->clblast && !build(choice->tile)) choice = ranked.front();
  }
  took_clblast_ = choice->clblast;

  const Tile& first = choice->clblast ? ranked.front().tile : choice->tile;
  tiles_ = {first};
  for (const Tile& tile : tiles) {
    const bool is_kin = tile.family == first.family && tile.name() != first.name();
    if (sizes_vary_ && tile.general && is_kin && serves(context->device(), tile, gemm) && build(tile)) {
      tiles_.push_back(tile);
    }
  }
  return *choice;
}

}  // namespace inlay::detail::opencl

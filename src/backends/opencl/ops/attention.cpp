// Attention as one launch: kernels/opencl/attention/.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/gemm/trial.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

// The kernel's argument; attention_problem.cl explains it.
struct AttentionProblem {
  Count query_tiles, heads;
  cl_int4 q_strides{}, k_strides{}, v_strides{}, mask_strides{};
  cl_int queries = 0, keys = 0, key_width = 0, value_width = 0;
  float scale = 1;
  float empty_row = 0;
  cl_int zero_nan_rows = 0;
};

struct Attention {
  AttentionProblem problem;
  std::int64_t batch = 1;
  Operand q, k, v, mask, y;
  bool masked = false;
};

Source portable_source() { return Source("attention_problem.cl").file("attention_portable.cl"); }

std::int64_t portable_group_size(const AttentionTile& tile) {
  return std::int64_t{tile.queries} / tile.item_queries * 8;
}

std::int64_t portable_local_bytes(const AttentionTile& tile, std::int64_t key_width,
                                  std::int64_t value_width) {
  const std::int64_t queries = tile.queries;
  const std::int64_t keys = tile.keys;
  return 4 * ((queries + keys) * (key_width + 4) + keys * value_width + queries * (keys + 12));
}

constexpr AttentionCore portable{"portable", portable_source,     8,
                                 32,         portable_group_size, portable_local_bytes};
// From the fastest to the one that asks least of the device.
constexpr AttentionTile portable_tiles[] = {
    {&portable, 32, 32, 2}, {&portable, 16, 16, 2}, {&portable, 8, 8, 1}, {&portable, 2, 8, 1}};
constexpr std::int64_t widest_head = 256;
constexpr int trial_width = 64;

std::int64_t padded(std::int64_t width, std::int64_t unit) {
  return divide_up(std::max<std::int64_t>(width, 1), unit) * unit;
}

bool fits_local_memory(const DeviceProfile& device, const AttentionTile& tile, const AttentionProblem& p) {
  const AttentionCore& core = *tile.core;
  return core.local_bytes(tile, padded(p.key_width, core.key_unit), padded(p.value_width, core.value_unit)) <=
         usable_local_bytes(device, &core != &portable);
}

// Whether the channels of q, k and v are dense, aligned runs of `run` elements.
bool is_aligned(const AttentionProblem& p, int run) {
  const auto steps_by_runs = [&](const cl_int4& strides) {
    return strides.s[0] % run == 0 && strides.s[1] % run == 0 && strides.s[2] % run == 0 && strides.s[3] == 1;
  };
  return p.key_width % run == 0 && p.value_width % run == 0 && steps_by_runs(p.q_strides) &&
         steps_by_runs(p.k_strides) && steps_by_runs(p.v_strides);
}

Source attention_source(const Attention& attention, const AttentionTile& tile) {
  return tile.core->source()
      .define("QUERIES", tile.queries)
      .define("KEYS", tile.keys)
      .define("KEY_TEAMS", tile.key_teams)
      .define("ITEM_QUERIES", tile.item_queries)
      .define("KEY_WIDTH", padded(attention.problem.key_width, tile.core->key_unit))
      .define("VALUE_WIDTH", padded(attention.problem.value_width, tile.core->value_unit))
      .define("Q_T", type_name(attention.q.type))
      .define("K_T", type_name(attention.k.type))
      .define("V_T", type_name(attention.v.type))
      .define("MASK_T", type_name(attention.mask.type))
      .define("Y_T", type_name(attention.y.type))
      .define("MASKED", attention.masked)
      .define("ALIGNED", is_aligned(attention.problem, 4));
}

void add_launch(LaunchStep& step, const Program& program, const Attention& attention,
                const AttentionTile& tile) {
  AttentionProblem problem = attention.problem;
  problem.query_tiles = divide_up(problem.queries, tile.queries);
  const std::int64_t group = tile.group_size();
  step.add(program, "attention")
      .bundle({attention.y.slot, attention.q.slot, attention.k.slot, attention.v.slot, attention.mask.slot})
      .args(problem)
      .over({problem.query_tiles * problem.heads * attention.batch * group}, {group});
  step.algorithm = text(tile.core->name, " ", tile.queries, "x", tile.keys);
}

// Runs the program on one head of made-up data, with more than a tile of queries and of keys.
Result<bool> agrees_with_host(const std::shared_ptr<Context>& context, const Program& program,
                              Attention sample, const AttentionTile& tile) {
  constexpr int positions = 37;
  const std::int64_t key_width = sample.problem.key_width;
  const std::int64_t value_width = sample.problem.value_width;
  if (key_width == 0 || value_width == 0) return true;
  const cl_int4 key_strides = {{0, narrow(key_width), 0, 1}};
  sample.batch = 1;
  sample.problem = {.q_strides = key_strides,
                    .k_strides = key_strides,
                    .v_strides = {{0, narrow(value_width), 0, 1}},
                    .mask_strides = {{0, 0, positions, 1}},
                    .queries = positions,
                    .keys = positions,
                    .key_width = narrow(key_width),
                    .value_width = narrow(value_width),
                    .scale = 4 / std::sqrt(static_cast<float>(key_width))};
  const std::vector<float> q = made_up_numbers(positions * key_width, 1);
  const std::vector<float> k = made_up_numbers(positions * key_width, 2);
  const std::vector<float> v = made_up_numbers(positions * value_width, 3);
  const std::vector<float> mask =
      made_up_numbers(std::int64_t{positions} * positions, 4, sample.masked ? 1 : 0);

  std::vector<float> want(v.size());
  for (std::int64_t query = 0; query < positions; ++query) {
    float* const row = &want[query * value_width];
    float total = 0;
    for (std::int64_t key = 0; key < positions; ++key) {
      const float* const left = &q[query * key_width];
      const float product = std::inner_product(left, left + key_width, &k[key * key_width], 0.0F);
      const float weight = std::exp(product * sample.problem.scale + mask[query * positions + key]);
      total += weight;
      for (std::int64_t i = 0; i < value_width; ++i) row[i] += weight * v[key * value_width + i];
    }
    for (std::int64_t i = 0; i < value_width; ++i) row[i] /= total;
  }

  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  INLAY_ASSIGN(sample.q, trial->upload(q, sample.q.type));
  INLAY_ASSIGN(sample.k, trial->upload(k, sample.k.type));
  INLAY_ASSIGN(sample.v, trial->upload(v, sample.v.type));
  INLAY_ASSIGN(sample.mask, trial->upload(mask, sample.mask.type));
  INLAY_ASSIGN(sample.y, trial->upload(std::vector<float>(want.size(), NAN), sample.y.type));
  LaunchStep step(trial->stream());
  add_launch(step, program, sample, tile);
  INLAY_TRY(trial->run(step));
  return trial->agree(sample.y, want, 2e-3F);
}

Status add_attention(const std::shared_ptr<Context>& context, LaunchStep& step, const Attention& attention,
                     std::span<const AttentionTile> tiles) {
  const DeviceProfile& device = step.device();
  const AttentionProblem& problem = attention.problem;
  for (const AttentionTile& tile : tiles) {
    const std::int64_t group = tile.group_size();
    if (!fits_local_memory(device, tile, problem) ||
        static_cast<std::int64_t>(device.group_size(group)) < group) {
      continue;
    }
    const Source source = attention_source(attention, tile);
    INLAY_ASSIGN(const Program program, context->program(source));
    if (!Launch(step.context(), program, "attention").over({group}, {group}).status()) continue;
    if (tile.core == &portable) {
      INLAY_TRY(context->programs().verify(
          source, [&] { return agrees_with_host(context, program, attention, tile); }));
    }
    add_launch(step, program, attention, tile);
    return {};
  }
  return fail(ErrorCode::unsupported, "heads of ", problem.key_width, " and ", problem.value_width,
              " channels do not fit the device's local memory or work-groups");
}

Result<bool> agrees_with_portable(const std::shared_ptr<Context>& context,
                                  std::span<const AttentionTile> tiles) {
  constexpr int positions = 150;
  constexpr int width = trial_width;
  constexpr cl_int4 strides = {{0, width, 0, 1}};
  Attention attention{.problem = {1, 1, strides, strides, strides, {}, positions, positions, width, width}};
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  Operand want;
  for (Operand* operand : {&attention.q, &attention.k, &attention.v, &attention.y, &want}) {
    INLAY_ASSIGN(*operand, trial->random(positions * width, DataType::f16));
  }
  LaunchStep step(trial->stream());
  INLAY_TRY(add_attention(context, step, attention, tiles));
  const Operand got = std::exchange(attention.y, want);
  INLAY_TRY(add_attention(context, step, attention, portable_tiles));
  INLAY_TRY(trial->run(step));
  return trial->agree(got, want, 3e-3F);
}

bool suits_tensor_cores(const std::shared_ptr<Context>& context, const Attention& attention,
                        std::span<const AttentionTile> tiles) {
  constexpr DataType half = DataType::f16;
  return attention.q.type == half && attention.k.type == half && attention.v.type == half &&
         is_aligned(attention.problem, 8) &&
         context->passes(text("attention on tensor cores, in teams of ", tiles[0].key_teams), [&] {
           const Result<bool> agrees = agrees_with_portable(context, tiles);
           return agrees && *agrees;
         });
}

bool is_worth_spreading(const DeviceProfile& device, const AttentionTile& spread_tile,
                        const Attention& attention) {
  const AttentionProblem& p = attention.problem;
  const AttentionProblem widest{.key_width = trial_width, .value_width = trial_width};
  const std::int64_t groups = divide_up(p.queries, spread_tile.queries) * p.heads * attention.batch;
  return groups <= device.compute_units && p.keys > spread_tile.keys / 2 &&
         std::max(p.key_width, p.value_width) <= trial_width &&
         fits_local_memory(device, spread_tile, widest);
}

// The strides of the last four axes, of which a tensor may lack the first. Broadcast axes do not move.
cl_int4 strides_of(const Argument& argument) {
  cl_int4 strides{};
  for (int axis = argument.shape.rank() - 1, place = 3; axis >= 0; --axis, --place) {
    strides.s[place] = argument.shape[axis] == 1 ? 0 : narrow(argument.strides[axis]);
  }
  return strides;
}

Attention describe(const PlanContext& plan, const op::Attention& op, bool masked) {
  const Shape& y = plan.outputs[0].shape;
  const Shape& k = plan.inputs[1].shape;
  return {
      .problem = {.heads = y[2],
                  .q_strides = strides_of(plan.inputs[0]),
                  .k_strides = strides_of(plan.inputs[1]),
                  .v_strides = strides_of(plan.inputs[2]),
                  .mask_strides = masked ? strides_of(plan.inputs[3]) : cl_int4{},
                  .queries = narrow(y[1]),
                  .keys = narrow(k[1]),
                  .key_width = narrow(k[3]),
                  .value_width = narrow(y[3]),
                  .scale = op.scale,
                  .empty_row = op.zero_masked_rows || op.zero_nan_rows || k[1] == 0 ? 0 : NAN,
                  .zero_nan_rows = op.zero_nan_rows ? 1 : 0},
      .batch = y[0],
      .q = input_operand(plan, 0),
      .k = input_operand(plan, 1),
      .v = input_operand(plan, 2),
      .mask = masked ? input_operand(plan, 3) : Operand(),
      .y = {Slot::output(0), plan.outputs[0].type, y.count()},
      .masked = masked,
  };
}

Status supports(const Graph& graph, const Node& node) {
  for (const ValueId input : node.inputs) {
    if (input == no_value || graph[input].type == DataType::f32 || graph[input].type == DataType::f16)
      continue;
    return fail(ErrorCode::unsupported, "the OpenCL kernel takes no ", graph[input].type);
  }
  for (const ValueId input : {node.inputs[1], node.inputs[2]}) {
    const Shape& shape = graph[input].shape;
    if (shape.rank() > 0 && shape.back() > widest_head) {
      return fail(ErrorCode::unsupported, "the OpenCL kernel takes heads of up to ", widest_head,
                  " channels");
    }
  }
  return {};
}

// The kernels read a mask one element at a time, and the others along their channels.
bool reads_strided(std::size_t input, const Layout& layout) {
  return input == 3 || (is_plain_view(layout) && layout.strides.back() == 1);
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  // The choice of tile must not follow a size that can change, since each is a program.
  const bool sizes_are_fixed = lowering.graph()[node.outputs[0]].shape.is_static() &&
                               lowering.graph()[node.inputs[1]].shape.is_static();
  const auto planner = [&node, &setup = lowering.setup(), sizes_are_fixed](const PlanContext& plan,
                                                                           LaunchStep& step) {
    const Attention attention = describe(plan, *node.op.as<op::Attention>(), node.input(3) != no_value);
    const auto add_tensor = [&](std::span<const AttentionTile> tiles) {
      return suits_tensor_cores(setup.context, attention, tiles) &&
             add_attention(setup.context, step, attention, tiles);
    };
    const TensorAttention* const tensor = step.device().tensor_attention;
    if (tensor != nullptr && setup.gemm != GemmChoice::portable) {
      const AttentionTile& spread = tensor->spread_tile;
      if (sizes_are_fixed && is_worth_spreading(step.device(), spread, attention) && add_tensor({&spread, 1}))
        return Status();
      if (add_tensor(tensor->tiles)) return Status();
    }
    return add_attention(setup.context, step, attention, portable_tiles);
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner, reads_strided));
}

}  // namespace

std::span<const Rule> attention_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Attention>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl

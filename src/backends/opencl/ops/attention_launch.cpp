#include "src/backends/opencl/ops/attention_launch.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {
namespace {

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

// The values take the place of the keys, which costs each round the overlap of their reads.
Source compact_source() { return portable_source().define("COMPACT", 1); }

std::int64_t compact_local_bytes(const AttentionTile& tile, std::int64_t key_width,
                                 std::int64_t value_width) {
  return portable_local_bytes(tile, key_width, value_width) -
         4 * std::min(key_width + 4, value_width) * tile.keys;
}

constexpr AttentionCore compact{"compact", compact_source, 8, 32, portable_group_size, compact_local_bytes};
constexpr AttentionCore portable{"portable", portable_source,     8,
                                 32,         portable_group_size, portable_local_bytes};
// From the fastest to the one that asks least of the device.
constexpr AttentionTile portable_tiles[] = {{&portable, 32, 32, 2},
                                            {&portable, 16, 16, 2},
                                            {&portable, 8, 8, 1},
                                            {&compact, 4, 8, 1},
                                            {&compact, 2, 8, 1}};
constexpr AttentionTile portable_token_tiles[] = {{&portable, 8, 32, 1},
                                                  {&portable, 8, 16, 1},
                                                  {&portable, 8, 8, 1},
                                                  {&compact, 4, 8, 1},
                                                  {&compact, 2, 8, 1}};
constexpr std::int64_t widest_head = 256;
constexpr int trial_width = 64;

std::int64_t padded(std::int64_t width, std::int64_t unit) {
  return divide_up(std::max<std::int64_t>(width, 1), unit) * unit;
}

bool is_portable(const AttentionTile& tile) { return tile.core == &portable || tile.core == &compact; }

bool fits_local_memory(const DeviceProfile& device, const AttentionTile& tile, const AttentionProblem& p) {
  const AttentionCore& core = *tile.core;
  return core.local_bytes(tile, padded(p.key_width, core.key_unit), padded(p.value_width, core.value_unit)) <=
         usable_local_bytes(device, !is_portable(tile));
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
      .define("TEAM_KEYS", tile.keys / tile.key_teams)
      .define("STAGES", tile.stages)
      .define("ITEM_QUERIES", tile.item_queries)
      .define("KEY_WIDTH", padded(attention.problem.key_width, tile.core->key_unit))
      .define("VALUE_WIDTH", padded(attention.problem.value_width, tile.core->value_unit))
      .define("Q_T", type_name(attention.q.type))
      .define("K_T", type_name(attention.k.type))
      .define("V_T", type_name(attention.v.type))
      .define("MASK_T", type_name(attention.mask.type))
      .define("Y_T", type_name(attention.y.type))
      .define("MASKED", attention.masked)
      .define("REPLACES", attention.replaced.has_value())
      .define("GROUPED", attention.grouped)
      .define("CAPPED", attention.problem.softcap > 0)
      .define("POSITIVE_SCALE", attention.problem.scale > 0)
      .define("ALIGNED", is_aligned(attention.problem, 4));
}

/// A tile with its program.
struct Variant {
  AttentionTile tile;
  Program program;
};

void add_launches(LaunchStep& step, const Variant& variant, const Attention& attention, std::int64_t splits) {
  const AttentionTile& tile = variant.tile;
  AttentionProblem problem = attention.problem;
  problem.query_tiles = divide_up(problem.queries, tile.queries);
  problem.splits = splits;
  const std::int64_t rows = attention.batch * problem.heads * problem.queries;
  const Slot shares = splits > 1
                          ? step.scratch(rows * splits * (4 + padded(problem.value_width, 4)) * sizeof(float))
                          : Slot::fixed();
  std::vector<Slot> slots{attention.y.slot, attention.q.slot, attention.k.slot, attention.v.slot,
                          attention.mask.slot};
  if (attention.grouped)
    slots.insert(slots.end(), {attention.starts, attention.sinks, shares, attention.fault});
  if (attention.replaced) slots.push_back(*attention.replaced);
  const std::int64_t group = tile.group_size();
  // A decoder's has room for more keys than it reads.
  const double work = static_cast<double>(rows) * problem.keys * (problem.key_width + problem.value_width);
  constexpr double tensor_work_per_nanosecond = 1000;  // Of one compute unit.
  step.add(variant.program, "attention")
      .bundle(slots)
      .args(problem)
      .mark_long(tile.keys / tile.key_teams + problem.value_width > tile.core->most_batched_sums)
      .costs(work)
      .lasts(attention.grouped || is_portable(tile)
                 ? 0
                 : work / tensor_work_per_nanosecond / step.device().compute_units)
      .over({splits * problem.query_tiles * problem.heads * attention.batch * group}, {group});
  step.algorithm = text(tile.core->name, " ", tile.queries, "x", tile.keys);
  if (splits == 1) return;
  step.add(variant.program, "join_shares")
      .bundle(slots)
      .args(problem, divisor(problem.value_width), divisor(problem.queries / problem.group), rows)
      .over(rows * problem.value_width);
  step.algorithm += text(" split ", splits);
}

// Enough to fill the device. Each work-group finds its share of the keys that there are when it runs.
std::int64_t split_count(const DeviceProfile& device, const AttentionTile& tile, const Attention& attention) {
  const AttentionProblem& p = attention.problem;
  const std::int64_t groups = divide_up(p.queries, tile.queries) * p.heads * attention.batch;
  if (!attention.grouped || 2 * groups > device.compute_units * (device.is_gpu ? 1 : 2)) return 1;
  constexpr std::int64_t most_splits = 64;
  const std::int64_t seen =
      p.window > 0 ? std::min<std::int64_t>(p.keys, p.window - 1 + p.queries / p.group) : p.keys;
  return std::clamp<std::int64_t>(std::min(2 * device.compute_units / groups, divide_up(seen, tile.keys)), 1,
                                  most_splits);
}

// Runs the program on one head of made-up data, with more than a tile of queries and of keys.
Result<bool> agrees_with_host(const std::shared_ptr<Context>& context, const Variant& variant,
                              Attention sample) {
  constexpr int positions = 37;
  const std::int64_t key_width = sample.problem.key_width;
  const std::int64_t value_width = sample.problem.value_width;
  if (key_width == 0 || value_width == 0) return true;
  const cl_int4 key_strides = {{0, narrow(key_width), 0, 1}};
  const float cap = sample.problem.softcap > 0 ? 3 : 0;
  sample.batch = 1;
  sample.starts = sample.sinks = sample.fault = Slot::fixed();
  sample.problem = {.q_strides = key_strides,
                    .k_strides = key_strides,
                    .v_strides = {{0, narrow(value_width), 0, 1}},
                    .mask_strides = {{0, 0, positions, 1}},
                    .queries = positions,
                    .keys = positions,
                    .key_width = narrow(key_width),
                    .value_width = narrow(value_width),
                    .scale = 4 / std::sqrt(static_cast<float>(key_width)),
                    .softcap = cap,
                    .causal = 1};
  const std::vector<float> q = made_up_numbers(positions * key_width, 1);
  const std::vector<float> k = made_up_numbers(positions * key_width, 2);
  const std::vector<float> v = made_up_numbers(positions * value_width, 3);
  const std::vector<float> mask =
      made_up_numbers(std::int64_t{positions} * positions, 4, sample.masked ? 1 : 0);

  std::vector<float> want(v.size());
  for (std::int64_t query = 0; query < positions; ++query) {
    float* const row = &want[query * value_width];
    float total = 0;
    for (std::int64_t key = 0; key < (sample.grouped ? query + 1 : positions); ++key) {
      const float* const left = &q[query * key_width];
      const bool is_replaced = sample.replaced && (query * positions + key) % 4 == 3;
      const float score =
          is_replaced
              ? 0
              : std::inner_product(left, left + key_width, &k[key * key_width], 0.0F) * sample.problem.scale;
      const float weight =
          std::exp((cap > 0 ? cap * std::tanh(score / cap) : score) + mask[query * positions + key]);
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
  if (sample.replaced) {
    // Only the last of the four bytes of 2.0 is set.
    INLAY_ASSIGN(const Operand flags, trial->upload(std::vector<float>(mask.size(), 2), DataType::f32));
    sample.replaced = flags.slot;
  }
  for (int splits = 1; splits <= (sample.grouped ? 2 : 1); ++splits) {
    INLAY_ASSIGN(sample.y, trial->upload(std::vector<float>(want.size(), NAN), sample.y.type));
    LaunchStep step(trial->stream());
    add_launches(step, variant, sample, splits);
    INLAY_TRY(trial->run(step));
    INLAY_ASSIGN(const bool right, trial->agree(sample.y, want, 2e-3F));
    if (!right) return false;
  }
  return true;
}

Result<Variant> first_that_fits(const std::shared_ptr<Context>& context, const Attention& attention,
                                std::span<const AttentionTile> tiles) {
  const DeviceProfile& device = context->device();
  const AttentionProblem& problem = attention.problem;
  for (const AttentionTile& tile : tiles) {
    const std::int64_t group = tile.group_size();
    if (!fits_local_memory(device, tile, problem) ||
        static_cast<std::int64_t>(device.group_size(group)) < group) {
      continue;
    }
    const Source source = attention_source(attention, tile);
    INLAY_ASSIGN(const Program program, context->program(source));
    if (!Launch(*context, program, "attention").over({group}, {group}).status()) continue;
    const Variant variant{tile, program};
    if (is_portable(tile))
      INLAY_TRY(
          context->programs().verify(source, [&] { return agrees_with_host(context, variant, attention); }));
    return variant;
  }
  return fail(ErrorCode::unsupported, "heads of ", problem.key_width, " and ", problem.value_width,
              " channels do not fit the device's local memory or work-groups");
}

Result<bool> agrees_with_portable(const std::shared_ptr<Context>& context,
                                  std::span<const AttentionTile> tiles, bool grouped) {
  constexpr int positions = 150;
  constexpr int width = trial_width;
  constexpr cl_int4 strides = {{0, width, 0, 1}};
  Attention attention{.problem = {.q_strides = strides,
                                  .k_strides = strides,
                                  .v_strides = strides,
                                  .queries = positions,
                                  .keys = positions,
                                  .key_width = width,
                                  .value_width = width,
                                  .causal = 1},
                      .grouped = grouped};
  INLAY_ASSIGN(const std::unique_ptr<Trial> trial, Trial::create(context));
  Operand want;
  for (Operand* operand : {&attention.q, &attention.k, &attention.v, &attention.y, &want}) {
    INLAY_ASSIGN(*operand, trial->random(positions * width, DataType::f16));
  }
  LaunchStep step(trial->stream());
  INLAY_ASSIGN(const Variant tried, first_that_fits(context, attention, tiles));
  add_launches(step, tried, attention, grouped ? 2 : 1);
  const Operand got = std::exchange(attention.y, want);
  INLAY_ASSIGN(const Variant trusted, first_that_fits(context, attention, portable_tiles));
  add_launches(step, trusted, attention, 1);
  INLAY_TRY(trial->run(step));
  return trial->agree(got, want, 3e-3F);
}

bool suits_tensor_cores(const std::shared_ptr<Context>& context, const Attention& attention,
                        std::span<const AttentionTile> tiles) {
  constexpr DataType half = DataType::f16;
  const auto trial = [&] {
    const Result<bool> agrees = agrees_with_portable(context, tiles, attention.grouped);
    return agrees && *agrees;
  };
  return attention.q.type == half && attention.k.type == half && attention.v.type == half &&
         is_aligned(attention.problem, 8) &&
         context->passes(text(attention.grouped ? "grouped " : "", "attention on ", tiles[0].core->name,
                              " in ", tiles[0].key_teams, " teams of ", tiles[0].keys / tiles[0].key_teams),
                         trial);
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

// The variant of tile must not follow a size that can change, since each is a program. A decoder has two.
Result<Variant> choose(const Setup& setup, const Attention& attention, bool sizes_are_fixed) {
  const DeviceProfile& device = setup.context->device();
  const AttentionProblem& p = attention.problem;
  const bool is_token = attention.grouped && p.queries == p.group;
  if (const TensorAttention* tensor = device.tensor_attention;
      tensor != nullptr && setup.gemm != GemmChoice::portable) {
    const bool spreads =
        sizes_are_fixed && !attention.grouped && is_worth_spreading(device, tensor->spread_tile, attention);
    // Where sizes change, they are taken to be large.
    const bool is_long =
        !is_token && (!sizes_are_fixed || (p.keys >= 128 && p.queries >= 64 && !(spreads && p.keys <= 256)));
    const bool is_tall =
        sizes_are_fixed && divide_up(p.queries, 128) * p.heads * attention.batch >= device.compute_units;
    const bool is_longest =
        sizes_are_fixed && !attention.grouped && p.keys >= 1024 && std::max(p.key_width, p.value_width) <= 64;
    const auto wide = !is_long     ? std::span<const AttentionTile>()
                      : is_tall    ? tensor->tall_tiles
                      : is_longest ? tensor->longest_tiles
                                   : tensor->long_tiles;
    for (const std::span<const AttentionTile> tiles : {wide, std::span(&tensor->spread_tile, spreads ? 1 : 0),
                                                       is_token ? tensor->token_tiles : tensor->tiles}) {
      if (tiles.empty() || !suits_tensor_cores(setup.context, attention, tiles)) continue;
      if (Result<Variant> variant = first_that_fits(setup.context, attention, tiles)) return variant;
    }
  }
  return first_that_fits(setup.context, attention,
                         is_token ? std::span<const AttentionTile>(portable_token_tiles) : portable_tiles);
}

// A decoder's first run is a prompt, and settles the kernels that its tokens can have batched.
void offer_token_kernels(const Setup& setup, LaunchStep& step, Attention token) {
  token.problem.queries = narrow(token.problem.group);
  const Result<Variant> variant = choose(setup, token, false);
  if (!variant) return;
  step.offer(variant->program, "attention", variant->tile.group_size());
  step.offer(variant->program, "join_shares", 1);
}

}  // namespace

cl_int4 strides_of(const Argument& argument) {
  cl_int4 strides{};
  for (int axis = argument.shape.rank() - 1, place = 3; axis >= 0; --axis, --place) {
    strides.s[place] = argument.shape[axis] == 1 ? 0 : narrow(argument.strides[axis]);
  }
  return strides;
}

Status check_head_sizes(const Graph& graph, const Node& node) {
  for (const ValueId input : {node.inputs[1], node.inputs[2]}) {
    const Shape& shape = graph[input].shape;
    if (shape.rank() > 0 && shape.back() > widest_head) {
      return fail(ErrorCode::unsupported, "the OpenCL kernel takes heads of up to ", widest_head,
                  " channels");
    }
  }
  return {};
}

Status add_attention(const Setup& setup, LaunchStep& step, const Attention& attention, bool sizes_are_fixed) {
  if (attention.grouped && !sizes_are_fixed && step.takes_offers())
    offer_token_kernels(setup, step, attention);
  INLAY_ASSIGN(const Variant variant, choose(setup, attention, sizes_are_fixed));
  add_launches(step, variant, attention, split_count(step.device(), variant.tile, attention));
  return {};
}

}  // namespace inlay::detail::opencl

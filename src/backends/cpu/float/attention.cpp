#include "kernels/cpu/attention/attention.hpp"

#include <cstring>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/products.hpp>

#include "kernels/cpu/attention/grouped_attention.hpp"
#include "kernels/cpu/attention/rotary.hpp"
#include "src/backends/cpu/float/gemm.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

enum AttentionInput : std::uint8_t { query, key, value, mask };

// Counted from the last axis, which is 1. Absent axes and those of size 1 are broadcast.
ptrdiff_t stride_from_end(const Argument& argument, int position) {
  const int axis = argument.shape.rank() - position;
  return axis < 0 || argument.shape[axis] == 1 ? 0 : argument.strides[axis];
}

HeadStrides strides_of(const Argument& argument, int head_position, int row_position) {
  return {stride_from_end(argument, 4), stride_from_end(argument, head_position),
          stride_from_end(argument, row_position), stride_from_end(argument, 1)};
}

class AttentionStep final : public Step {
 public:
  AttentionStep(const Machine& machine, const GemmKernel& gemm, const AttentionShape& shape, bool masked)
      : plan_(machine.isa, gemm, shape, machine.pool), masked_(masked) {
    scratch_bytes = plan_.scratch_floats() * sizeof(float);
    algorithm = text("fused attention", gemm.remark());
  }

  Status run(const StepBuffers& buffers) override {
    const Buffer* in = buffers.inputs;
    plan_.run({in[query].host<float>(), in[key].host<float>(), in[value].host<float>(),
               masked_ ? in[mask].host<float>() : nullptr, buffers.outputs[0].host<float>(),
               buffers.scratch.host<float>()});
    return {};
  }

 private:
  AttentionPlan plan_;
  bool masked_;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Node& node, const Machine& machine)
      : op_(*node.op.as<op::Attention>()), masked_(node.input(mask) != no_value), machine_(machine) {}

  bool reads_strided(std::size_t index, const Layout& layout) const override {
    if (index == key || index == value || layout.shape.rank() == 0 || layout.shape.back() == 1) return true;
    return layout.strides.back() == 1 || (index == mask && layout.strides.back() == 0);
  }

  Result<std::unique_ptr<Step>> plan(const PlanContext& context) const override {
    const std::span<const Argument> in = context.inputs;
    const Shape& out = context.outputs[0].shape;
    const AttentionShape shape{.batch = to_size(out[0]),
                               .heads = to_size(out[2]),
                               .queries = to_size(out[1]),
                               .keys = to_size(in[key].shape[1]),
                               .key_depth = to_size(in[key].shape[3]),
                               .value_depth = to_size(out[3]),
                               .q = strides_of(in[query], 2, 3),
                               .k = strides_of(in[key], 2, 3),
                               .v = strides_of(in[value], 2, 3),
                               .mask = masked_ ? strides_of(in[mask], 3, 2) : HeadStrides{},
                               .scale = op_.scale,
                               .zero_masked_rows = op_.zero_masked_rows || op_.zero_nan_rows,
                               .zero_nan_rows = op_.zero_nan_rows};
    const GemmKernel& gemm = choose_gemm(machine_, {shape.queries, shape.key_depth, shape.keys, true});
    return std::make_unique<AttentionStep>(machine_, gemm, shape, masked_);
  }

 private:
  op::Attention op_;
  bool masked_;
  const Machine& machine_;
};

Status supports_attention(const Graph& graph, const Node& node, const Machine& /*machine*/) {
  for (const ValueId id :
       {node.inputs[query], node.inputs[key], node.inputs[value], node.input(mask), node.outputs[0]}) {
    if (id != no_value && graph[id].type != DataType::f32) {
      return fail(ErrorCode::unsupported, "the CPU's Attention does not take ", graph[id].type);
    }
  }
  return {};
}

Result<Unit> lower_attention(NodeId id, Lowering& lowering) {
  return lowering.unit_of(id,
                          std::make_unique<AttentionKernel>(lowering.graph().nodes[id], lowering.machine()));
}

// Plans a node that reads some inputs through any strides, so long as the elements of each row are adjacent.
class RowKernel final : public Kernel {
 public:
  RowKernel(const Node& node, const Machine& machine, Planner planner, unsigned strided)
      : node_(node), machine_(machine), planner_(planner), strided_(strided) {}

  bool reads_strided(std::size_t index, const Layout& layout) const override {
    return (strided_ >> index & 1U) != 0 &&
           (layout.shape.rank() == 0 || layout.shape.back() == 1 || layout.strides.back() == 1);
  }
  Planned plan(const PlanContext& context) const override { return planner_({node_, context, machine_}); }

 private:
  const Node& node_;
  const Machine& machine_;
  Planner planner_;
  unsigned strided_;
};

template <Planner Plan, unsigned... Strided>
Result<Unit> lower_rows(NodeId id, Lowering& lowering) {
  return lowering.unit_of(id, std::make_unique<RowKernel>(lowering.graph().nodes[id], lowering.machine(),
                                                          Plan, ((1U << Strided) | ...)));
}

Planned plan_rotary(const NodePlanning& planning) {
  const Shape& shape = planning.output().shape;
  const HeadStrides x = strides_of(planning.input(0), 2, 3);
  const HeadStrides cos = strides_of(planning.input(1), 3, 2);
  const HeadStrides sin = strides_of(planning.input(2), 3, 2);
  const RotaryToken sizes{.head_stride = x.head,
                          .heads = to_size(shape[2]),
                          .size = to_size(shape[3]),
                          .pairs = to_size(planning.input(1).shape[2])};
  const RotaryKernel rotate = rotary_kernel(planning.machine.isa, planning.op<op::Rotary>().interleaved);
  ThreadPool& pool = planning.machine.pool;
  const size_t threads = pool.threads_for(to_size(shape.count()) / 4);
  return in_place(
      make_step("rotation", 0, [=, &pool, batch = shape[0], tokens = shape[1]](const StepBuffers& buffers) {
        pool.for_ranges(to_size(batch * tokens), threads, [&](size_t begin, size_t end, size_t /*worker*/) {
          for (size_t index = begin; index < end; ++index) {
            const ptrdiff_t sequence = to_signed(index) / tokens;
            const ptrdiff_t position = to_signed(index) % tokens;
            RotaryToken token = sizes;
            token.x = buffers.inputs[0].host<float>() + sequence * x.batch + position * x.row;
            token.cos = buffers.inputs[1].host<float>() + sequence * cos.head + position * cos.row;
            token.sin = buffers.inputs[2].host<float>() + sequence * sin.head + position * sin.row;
            token.out = buffers.outputs[0].host<float>() + index * sizes.heads * sizes.size;
            rotate(token);
          }
        });
      }));
}

Status supports_cache(const Graph& graph, const Node& node, const Machine& machine, size_t input) {
  INLAY_TRY(supports_plain(graph, node, machine));
  const DataType type = graph[node.inputs[input]].type;
  return type == DataType::f32 || type == DataType::f16 || type == DataType::bf16 ? Status()
                                                                                  : no_kernel_for(node, type);
}

CacheType cache_type(DataType type) {
  return type == DataType::f32 ? CacheType::f32 : type == DataType::f16 ? CacheType::f16 : CacheType::bf16;
}

// Where each sequence's new tokens lie in a cache.
class Starts {
 public:
  Starts(const NodePlanning& planning, size_t input, std::int64_t tokens, std::int64_t capacity,
         std::int64_t least)
      : input_(input),
        given_(planning.has(input) ? to_size(planning.input(input).count()) : 0),
        tokens_(tokens),
        capacity_(capacity),
        least_(least),
        starts_(to_size(planning.output().shape[0]), capacity - tokens) {}

  Result<const std::int64_t*> read(const StepBuffers& buffers) {
    for (size_t i = 0; given_ != 0 && i < starts_.size(); ++i) {
      starts_[i] = buffers.inputs[input_].host<std::int64_t>()[given_ == 1 ? 0 : i];
      if (starts_[i] < least_ || starts_[i] > capacity_ - tokens_) {
        return fail(ErrorCode::invalid_argument, tokens_, " tokens from position ", starts_[i],
                    " on do not fit a cache of ", capacity_);
      }
    }
    return starts_.data();
  }

 private:
  size_t input_;
  size_t given_;
  std::int64_t tokens_;
  std::int64_t capacity_;
  std::int64_t least_;
  std::vector<std::int64_t> starts_;
};

Status supports_append(const Graph& graph, const Node& node, const Machine& machine) {
  INLAY_TRY(supports_cache(graph, node, machine, 0));
  const DataType rows = graph[node.inputs[1]].type;
  return rows == DataType::f32 || rows == graph[node.inputs[0]].type ? Status() : no_kernel_for(node, rows);
}

Planned plan_append(const NodePlanning& planning) {
  const Argument& cache = planning.output();
  const Argument& rows = planning.input(1);
  const HeadStrides from = strides_of(rows, 2, 3);
  const auto from_bytes = to_signed(size_of(rows.type));
  const auto to_bytes = to_signed(size_of(cache.type));
  const RowMover write = rows.type == DataType::f32
                             ? cache_writer(planning.machine.isa, cache_type(cache.type))
                             : copy_narrow_rows;
  Starts starts(planning, 2, rows.shape[1], cache.shape[2], 0);
  return in_place(make_step(
      "append in place", 0,
      [=, shape = cache.shape,
       tokens = to_size(rows.shape[1])](const StepBuffers& buffers) mutable -> Status {
        INLAY_ASSIGN(const std::int64_t* start, starts.read(buffers));
        auto* const out = buffers.outputs[0].host<std::byte>();
        if (out != buffers.inputs[0].host())
          std::memcpy(out, buffers.inputs[0].host(), to_size(shape.count() * to_bytes));
        for (ptrdiff_t batch = 0; tokens != 0 && batch < shape[0]; ++batch) {
          for (ptrdiff_t head = 0; head < shape[1]; ++head) {
            write({buffers.inputs[1].host<std::byte>() + (batch * from.batch + head * from.head) * from_bytes,
                   from.row,
                   out + ((batch * shape[1] + head) * shape[2] + start[batch]) * shape[3] * to_bytes,
                   shape[3], tokens, to_size(shape[3])});
          }
        }
        return {};
      }));
}

Status supports_grouped(const Graph& graph, const Node& node, const Machine& machine) {
  INLAY_TRY(supports_cache(graph, node, machine, op::attention_keys));
  const DataType type = graph[node.inputs[op::attention_queries]].type;
  return type == DataType::f32 ? Status() : no_kernel_for(node, type);
}

Planned plan_grouped(const NodePlanning& planning) {
  const auto& attention = planning.op<op::GroupQueryAttention>();
  const Argument& keys = planning.input(op::attention_keys);
  const Shape& out = planning.output().shape;
  const bool masked = planning.has(op::attention_mask);
  const bool has_sinks = planning.has(op::attention_sinks);
  const bool replaces = planning.has(op::attention_replaced);
  GroupedShape shape{{.batch = to_size(out[0]),
                      .heads = to_size(out[2]),
                      .queries = to_size(out[1]),
                      .keys = to_size(keys.shape[2]),
                      .key_depth = to_size(keys.shape[3]),
                      .value_depth = to_size(out[3]),
                      .q = strides_of(planning.input(op::attention_queries), 2, 3),
                      .k = strides_of(keys, 3, 2),
                      .v = strides_of(planning.input(op::attention_values), 3, 2),
                      .scale = attention.scale,
                      .zero_masked_rows = attention.zero_masked_rows || attention.zero_nan_rows,
                      .zero_nan_rows = attention.zero_nan_rows},
                     to_size(keys.shape[1]),
                     cache_type(keys.type),
                     to_size(keys.shape[2]),
                     to_size(attention.window),
                     attention.causal,
                     attention.softcap};
  if (masked) {
    const Argument& given = planning.input(op::attention_mask);
    shape.mask = strides_of(given, 3, 2);
    if (given.shape.rank() != 0 && given.shape.back() != 1) shape.unmasked_keys = to_size(given.shape.back());
  }
  const GroupedAttentionPlan plan(planning.machine.isa, shape, planning.machine.pool);
  Starts starts(planning, op::attention_starts, out[1], keys.shape[2], -out[1]);
  return make_step(plan.uses_panels() ? "flash attention" : "attention by token",
                   plan.scratch_floats() * sizeof(float), [=](const StepBuffers& buffers) mutable -> Status {
                     INLAY_ASSIGN(const std::int64_t* start, starts.read(buffers));
                     const Buffer* in = buffers.inputs;
                     plan.run({in[op::attention_queries].host<float>(), in[op::attention_keys].host(),
                               in[op::attention_values].host(), start,
                               masked ? in[op::attention_mask].host<float>() : nullptr,
                               has_sinks ? in[op::attention_sinks].host<float>() : nullptr,
                               buffers.outputs[0].host<float>(), buffers.scratch.host<float>(),
                               replaces ? in[op::attention_replaced].host<std::uint8_t>() : nullptr});
                     return {};
                   });
}

// The flags of replaced scores are read at the mask's offsets, so then both are dense.
Result<Unit> lower_grouped(NodeId id, Lowering& lowering) {
  using enum op::AttentionInput;
  if (lowering.graph().nodes[id].input(attention_replaced) != no_value)
    return lower_rows<plan_grouped, attention_queries, attention_keys, attention_values>(id, lowering);
  return lower_rows<plan_grouped, attention_queries, attention_keys, attention_values, attention_mask>(
      id, lowering);
}

}  // namespace

std::span<const Rule> attention_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Attention>, supports_attention, lower_attention},
                                   {is_one_of<op::Rotary>, supports_f32, lower_rows<plan_rotary, 0, 1, 2>},
                                   {is_one_of<op::CacheAppend>, supports_append, lower_rows<plan_append, 1>},
                                   {is_one_of<op::GroupQueryAttention>, supports_grouped, lower_grouped}};
  return rules;
}

}  // namespace inlay::detail::cpu

// Pool and Resize.

#include <algorithm>
#include <array>
#include <utility>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/image.hpp>

#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

/// Integers of up to 16 bits are exact as floats, so picking among them can go through reals.cl.
Status supports_picking(const Graph& graph, const Node& node, bool only_picks) {
  const Value& x = graph[node.inputs[0]];
  if (only_picks && !x.is_quantized() && is_integer(x.type) && size_of(x.type) <= 2) return {};
  return require_real(graph, {node.inputs[0], node.outputs[0]});
}

Status supports_pool(const Graph& graph, const Node& node) {
  const auto& op = *node.op.as<op::Pool>();
  if (node.outputs[0] == no_value)
    return fail(ErrorCode::unsupported, "the OpenCL kernel needs the pooled values");
  INLAY_TRY(check_window(op.window, Shape(op.kernel)));
  return supports_picking(graph, node, op.function == op::PoolFunction::max);
}

bool only_picks_bytes(const Graph& graph, const Node& node) {
  const auto& op = *node.op.as<op::Pool>();
  const Value& x = graph[node.inputs[0]];
  const Value& y = graph[node.outputs[0]];
  constexpr std::int64_t most_taps = 25;
  return op.function == op::PoolFunction::max && !output_slot(node, 1) && size_of(x.type) == 1 &&
         x.type == y.type && has_one_step(x) && has_one_step(y) &&
         x.quantization->scales == y.quantization->scales &&
         x.quantization->zero_points == y.quantization->zero_points && op.kernel.size() == 2 &&
         Shape(op.kernel).count() <= most_taps && vector_width(x.shape) > 1 && x.shape.back() % 16 == 0;
}

Result<Unit> lower_max_of_bytes(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto& op = *node.op.as<op::Pool>();
  const bool is_signed = lowering.graph()[node.inputs[0]].type == DataType::i8;
  Source source("window.cl");
  source.file("max_bytes.cl").define("TAPS_Y", op.kernel[0]).define("TAPS_X", op.kernel[1]);
  source.define("BYTE", is_signed ? "char" : "uchar").define("LOWEST", is_signed ? -128 : 0);
  INLAY_ASSIGN(const Program program, lowering.context().program(source));
  const auto planner = [program, &op](const PlanContext& plan, LaunchStep& step) {
    const Shape& y = plan.outputs[0].shape;
    step.add(program, "max_bytes")
        .args(y.count() / 16, divisor(y.back() / 16), WindowArgument(op.geometry(plan.inputs[0].shape)))
        .args(Slot::input(0), Slot::output(0))
        .over(y.count() / 16);
    step.algorithm = "pool of bytes";
    return Status();
  };
  return lowering.unit({id}, {node.inputs[0]}, make_kernel(planner));
}

Result<Unit> lower_pool(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const Graph& graph = lowering.graph();
  const auto& op = *node.op.as<op::Pool>();
  if (only_picks_bytes(graph, node)) return lower_max_of_bytes(id, lowering);
  const bool positions = output_slot(node, 1).has_value();
  const int width = positions ? 1 : vector_width(graph[node.inputs[0]].shape);

  Source source = real_source(lowering, node.inputs[0], node.outputs[0], width);
  source.file("window.cl").file("pool.cl");
  source.define("AVERAGE", op.function == op::PoolFunction::average).define("POSITIONS", positions);
  const auto ratio = sum_ratio(node.op, graph[node.inputs[0]], graph[node.outputs[0]]);
  // So many operands of 16 bits fit an int.
  constexpr std::int64_t most_short_taps = 1 << 15;
  source.define("IN_STEPS", ratio.has_value())
      .define("SUM", Shape(op.kernel).count() <= most_short_taps ? "int" : "long");
  cl_float2 x_scaling = scaling(graph, node.inputs[0]);
  source.define("SAME_STEPS", op.function == op::PoolFunction::max && has_one_step(graph[node.inputs[0]]) &&
                                  has_one_step(graph[node.outputs[0]]) &&
                                  x_scaling.s[0] == scaling(graph, node.outputs[0]).s[0]);
  if (ratio) x_scaling.s[0] = *ratio;
  auto taps = op.kernel.rbegin();
  for (const char* name : {"TAPS_X", "TAPS_Y", "TAPS_Z"})
    source.define(name, taps == op.kernel.rend() ? 1 : *taps++);
  INLAY_ASSIGN(const Program program, lowering.context().program(source));

  const auto planner = [program, width, x_scaling, &graph, &node, &op](const PlanContext& plan,
                                                                       LaunchStep& step) {
    const Shape& y = plan.outputs[0].shape;
    const std::int64_t items = y.count() / width;
    step.add(program, "pool")
        .args(items, divisor(y.back() / width), WindowArgument(op.geometry(plan.inputs[0].shape)),
              op.count_padding)
        .args(Slot::input(0), x_scaling)
        .args(Slot::output(0), scaling(graph, node.outputs[0]), output_slot(node, 1))
        .over(items);
    step.algorithm = "pool";
    return Status();
  };
  return lowering.unit({id}, {node.inputs[0]}, make_kernel(planner));
}

Status supports_resize(const Graph& graph, const Node& node) {
  return supports_picking(graph, node, node.op.as<op::Resize>()->interpolation == op::Interpolation::nearest);
}

// These two mirror resize.cl.
struct Sample {
  cl_int index = 0;
  float weight = 1;
};

struct Resampling {
  cl_uint4 outputs;
  std::array<cl_int, 4> inputs_taps_first;
};

/// One side of a resizing pass.
struct Image {
  Slot slot;
  DataType type = DataType::f32;
  cl_float2 scaling{{1, 0}};
  Shape shape;
};

/// Appends an axis's samples to `table`; without `samples`, those of an axis of one element.
Resampling add_samples(const op::AxisSamples* samples, const Shape& x, std::vector<Sample>& table) {
  const auto first = static_cast<cl_int>(table.size());
  if (samples == nullptr) {
    table.emplace_back();
    return {divisor(1), {1, 1, first}};
  }
  for (std::size_t i = 0; i < samples->indices.size(); ++i) {
    const bool outside = !samples->outside.empty() && samples->outside[i / samples->taps] != 0;
    table.push_back({outside ? -1 : samples->indices[i], samples->weights[i]});
  }
  return {divisor(std::ssize(samples->indices) / samples->taps),
          {static_cast<cl_int>(x[samples->axis]), samples->taps, first}};
}

/// Resamples up to two axes in one launch: an inner one, and then an outer one.
Status add_pass(LaunchStep& step, std::span<const op::AxisSamples> axes, float extrapolation, const Image& x,
                const Image& y) {
  const op::AxisSamples* first = axes.size() == 2 ? &axes.back() : nullptr;
  const op::AxisSamples* second = axes.empty() ? nullptr : &axes.front();
  const std::int64_t inner = y.shape.count(second != nullptr ? second->axis + 1 : 0, y.shape.rank());
  const std::int64_t middle = first != nullptr ? y.shape.count(first->axis + 1, second->axis) : 1;
  // Only an image's channels are taken as vectors: other sizes change between plans, and must not compile.
  const int width = second != nullptr && second->axis < y.shape.rank() - 1 ? vector_width(y.shape) : 1;

  Source source("types.cl");
  source.file("rounding.cl").file("width.cl").file("reals.cl").file("resize.cl").define("WIDTH", width);
  source.define("X_T", type_name(x.type)).define("Y_T", type_name(y.type));
  INLAY_ASSIGN(const Program program, step.context().program(source));

  std::vector<Sample> samples;
  const Resampling down = add_samples(first, x.shape, samples);
  const Resampling across = add_samples(second, x.shape, samples);
  INLAY_ASSIGN(const Buffer table, step.table(samples));
  const std::int64_t items = y.shape.count() / width;
  step.add(program, "resize")
      .args(items, divisor(inner / width), across, divisor(middle), down, table, extrapolation)
      .args(x.slot, x.scaling, y.slot, y.scaling)
      .over(items);
  return {};
}

Result<Unit> lower_resize(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const Graph& graph = lowering.graph();
  const auto planner = [&graph, &node](const PlanContext& plan, LaunchStep& step) -> Status {
    const auto& op = *node.op.as<op::Resize>();
    const std::vector<const TensorInfo*> inputs = plan.inputs_of(node);
    const Image y{Slot::output(0), plan.outputs[0].type, scaling(graph, node.outputs[0]),
                  plan.outputs[0].shape};
    Image x{Slot::input(0), plan.inputs[0].type, scaling(graph, node.inputs[0]), plan.inputs[0].shape};
    std::vector<op::AxisSamples> samples = op.samples(std::span(inputs), y.shape);
    // Quantised results depend on the order of the axes, and on extrapolated values being interpolated too.
    const bool in_order =
        graph[node.outputs[0]].is_quantized() && op.interpolation != op::Interpolation::nearest;
    if (!in_order)
      std::sort(samples.begin(), samples.end(), [](const auto& a, const auto& b) { return a.axis > b.axis; });

    std::span<const op::AxisSamples> axes = samples;
    while (axes.size() > 1) {
      const std::size_t together =
          axes[0].axis > axes[1].axis && (!in_order || axes[0].outside.empty()) ? 2 : 1;
      if (together == axes.size()) break;
      Image between{.shape = x.shape};
      for (const auto& axis : axes.first(together)) between.shape[axis.axis] = y.shape[axis.axis];
      between.slot = step.scratch(between.shape.count() * sizeof(float));
      INLAY_TRY(add_pass(step, axes.first(together), op.extrapolation, x, between));
      x = between;
      axes = axes.subspan(together);
    }
    step.algorithm = "resampling by tables";
    return add_pass(step, axes, op.extrapolation, x, y);
  };
  return lowering.unit({id}, {node.inputs[0]}, make_kernel(planner));
}

}  // namespace

std::span<const Rule> image_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Pool>, supports_pool, lower_pool},
      {is_one_of<op::Resize>, supports_resize, lower_resize},
  };
  return rules;
}

}  // namespace inlay::detail::opencl

// Reduce, ArgReduce, CumSum, TopK, Softmax and Normalize.

#include <algorithm>
#include <limits>

#include <inlay/detail/ops/integers/arithmetic.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"
#include "src/backends/opencl/variants/subgroups.hpp"

namespace inlay::detail::opencl {
namespace {

/// What every kernel here is prepared with.
struct Prepared {
  Program program;
  cl_float2 x_scaling;
  cl_float2 y_scaling;
};

Result<Prepared> prepare(const Lowering& lowering, const Node& node, const Source& source) {
  INLAY_ASSIGN(Program program, lowering.context().program(source));
  return Prepared{std::move(program), scaling(lowering.graph(), node.inputs[0]),
                  scaling(lowering.graph(), node.outputs[0])};
}

Status supports_numbers(const Graph& graph, const Node& node) {
  if (is_plain_integer(graph[node.inputs[0]])) return {};
  return require_real(graph, {node.inputs[0], node.op.is<op::ArgReduce>() ? no_value : node.outputs[0]});
}

Source reduce_source(const Lowering& lowering, ValueId x, ValueId y) {
  Source source = real_source(lowering, x, y, 1);
  source.file("walk.cl").file("team.cl").file("reduce.cl");
  return source.define("INTEGERS", is_plain_integer(lowering.graph()[x]));
}

/// What an empty maximum or minimum gives.
std::string extreme(const TensorInfo& value, bool lowest) {
  if (!is_plain_integer(value)) return lowest ? "(-INFINITY)" : "INFINITY";
  if (value.type == DataType::i64) return lowest ? "LONG_MIN" : "LONG_MAX";
  return visit_type(value.type, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return text(
          "(",
          static_cast<std::int64_t>(lowest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max()),
          "L)");
    }
    return std::string();
  });
}

Source combining_source(const Lowering& lowering, const Node& node, op::ReduceFunction function) {
  const Value& x = lowering.graph()[node.inputs[0]];
  // Integers wrap, which only unsigned arithmetic promises.
  const std::string a = is_plain_integer(x) ? "(ulong)(a)" : "(a)";
  Source source = reduce_source(lowering, node.inputs[0], node.outputs[0]);
  switch (function) {
    case op::ReduceFunction::max: return source.define("COMBINE", "LARGER").define("START", extreme(x, true));
    case op::ReduceFunction::min:
      return source.define("COMBINE", "SMALLER").define("START", extreme(x, false));
    case op::ReduceFunction::product: return source.define("COMBINE(a, b)", a + " * (b)").define("START", 1);
    default: return source.define("COMBINE(a, b)", a + " + (b)").define("START", 0);
  }
}

Source ranking_source(const Lowering& lowering, ValueId x, ValueId y, bool largest, bool last_of_equals) {
  return reduce_source(lowering, x, y).define("LARGEST", largest).define("LAST_OF_EQUALS", last_of_equals);
}

/// Bit i of `axes` is set if axis i is reduced.
void add_reduction(const Prepared& prepared, const Argument& x, std::uint32_t axes, bool mean,
                   LaunchStep& step) {
  Shape kept_shape = x.shape;
  Shape reduced_shape = x.shape;
  for (int axis = 0; axis < x.shape.rank(); ++axis)
    ((axes >> axis & 1) != 0 ? kept_shape : reduced_shape)[axis] = 1;
  const Walk kept = Walk::merged(kept_shape, {x.strides});
  const Walk reduced = Walk::merged(reduced_shape, {x.strides});
  const std::int64_t outputs = kept_shape.count();
  const std::int64_t length = reduced_shape.count();

  Launch& launch = step.add(prepared.program, "reduce");
  const std::int64_t group = launch.group_size(Teams::largest_group);
  const bool contiguous = outputs == 1 || std::abs(reduced.strides[0][0]) <= std::abs(kept.strides[0][0]);
  const Teams teams(step.device(), group, outputs, length, contiguous);

  // Few long rows would leave the device idle, so they are shared out for a second launch to join.
  constexpr std::int64_t turns_worth_a_launch = 64;
  constexpr std::int64_t turns_per_share = 8;
  constexpr std::int64_t most_shares = 64;
  constexpr std::size_t partial_bytes = 16;
  const std::int64_t turns = length / teams.members;
  const std::int64_t room =
      std::clamp<std::int64_t>(resident_items(step.device()) / teams.items, 1, most_shares);
  const std::int64_t shares = turns > turns_worth_a_launch ? std::min(room, turns / turns_per_share) : 1;
  const auto partials =
      shares > 1 ? std::optional(step.scratch(shares * outputs * partial_bytes)) : std::nullopt;

  const std::int64_t divide_by = mean ? length : 1;
  launch.args(teams.shape, kept.argument(), kept.strides_of(0), reduced.argument(), reduced.strides_of(0))
      .args(divide_up(length, shares), divide_by, Slot::input(0), prepared.x_scaling)
      .args(Slot::output(0), prepared.y_scaling, partials)
      .over({teams.items, shares}, {group, 1});
  if (shares > 1) {
    Launch& join = step.add(prepared.program, "reduce_shares");
    const std::int64_t join_group = join.group_size(Teams::largest_group);
    const Teams joiners(step.device(), join_group, outputs, shares, outputs == 1);
    join.args(joiners.shape, outputs, shares, divide_by, partials, Slot::output(0), prepared.y_scaling)
        .over({joiners.items}, {join_group});
  }
  step.algorithm = text("teams of ", teams.members, shares > 1 ? ", in shares" : "");
}

/// Launches a kernel whose first parameters are a TeamShape and Rows. A work-item gets `turns` vectors or
/// more.
Launch& add_by_rows(LaunchStep& step, const Prepared& prepared, const char* kernel, const Rows& rows,
                    int width, int turns = 1) {
  Launch& launch = step.add(prepared.program, kernel);
  const std::int64_t group = launch.group_size(Teams::largest_group);
  const Teams teams(step.device(), group, rows.count, divide_up(rows.length / width, turns),
                    rows.contiguous());
  step.algorithm = text("teams of ", teams.members);
  return launch.args(teams.shape, rows).over({teams.items}, {group});
}

Unit unit_of(const Lowering& lowering, NodeId id, Planner planner, StrideRule strides = nullptr) {
  return lowering.unit({id}, {lowering.node(id).inputs[0]}, make_kernel(std::move(planner), strides));
}

Result<Unit> lower_reduce(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const op::ReduceFunction function = node.op.as<op::Reduce>()->function;
  const auto ratio = sum_ratio(node.op, lowering.graph()[node.inputs[0]], lowering.graph()[node.outputs[0]]);
  Source source = combining_source(lowering, node, function);
  if (ratio) source.define("IN_STEPS", 1);
  INLAY_ASSIGN(Prepared prepared, prepare(lowering, node, source));
  if (ratio) prepared.y_scaling.s[0] = *ratio;
  const auto planner = [prepared, function, &node](const PlanContext& plan, LaunchStep& step) {
    const std::vector<const TensorInfo*> inputs = plan.inputs_of(node);
    add_reduction(prepared, plan.inputs[0], op::Reduce::reduced_axes(std::span(inputs)),
                  function == op::ReduceFunction::mean, step);
    return Status();
  };
  return unit_of(lowering, id, planner, is_cheap_to_walk);
}

Result<Unit> lower_arg_reduce(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto& op = *node.op.as<op::ArgReduce>();
  // Positions are written as long, whatever Y_T is.
  const Source source =
      ranking_source(lowering, node.inputs[0], node.inputs[0], op.largest, op.last_of_equals);
  INLAY_ASSIGN(const Prepared prepared, prepare(lowering, node, source));
  const auto planner = [prepared, &op](const PlanContext& plan, LaunchStep& step) {
    add_reduction(prepared, plan.inputs[0], 1U << axis_of(op.axis, plan.inputs[0].shape), false, step);
    return Status();
  };
  return unit_of(lowering, id, planner, is_cheap_to_walk);
}

Result<Unit> lower_cumsum(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto& op = *node.op.as<op::CumSum>();
  const auto function = op.product ? op::ReduceFunction::product : op::ReduceFunction::sum;
  INLAY_ASSIGN(const Prepared prepared, prepare(lowering, node, combining_source(lowering, node, function)));
  return unit_of(lowering, id, [prepared, &node, &op](const PlanContext& plan, LaunchStep& step) {
    const Shape& shape = plan.inputs[0].shape;
    const int axis = axis_of(plan[node.inputs[1]].integers()[0], shape);
    add_by_rows(step, prepared, "accumulate", Rows(shape, axis, axis), 1)
        .args(op.exclusive, op.reverse, Slot::input(0), prepared.x_scaling, Slot::output(0),
              prepared.y_scaling);
    return Status();
  });
}

Status supports_top_k(const Graph& graph, const Node& node) {
  // Ranking by counting can take time quadratic in the row.
  constexpr std::int64_t longest_row = 1 << 14;
  const Shape& shape = graph[node.inputs[0]].shape;
  const std::int64_t length =
      shape.has_rank() ? shape[axis_of(node.op.as<op::TopK>()->axis, shape)] : unknown_dim;
  if (!is_number(length) || length > longest_row || node.outputs[0] == no_value) {
    return fail(ErrorCode::unsupported, "the OpenCL kernel ranks rows of a known length up to ", longest_row);
  }
  return supports_numbers(graph, node);
}

Result<Unit> lower_top_k(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto& op = *node.op.as<op::TopK>();
  const Source source = ranking_source(lowering, node.inputs[0], node.outputs[0], op.largest, false);
  INLAY_ASSIGN(const Prepared prepared, prepare(lowering, node, source));
  return unit_of(lowering, id, [prepared, &node, &op](const PlanContext& plan, LaunchStep& step) {
    const Shape& shape = plan.inputs[0].shape;
    const int axis = axis_of(op.axis, shape);
    step.add(prepared.program, "top_k")
        .args(Rows(shape, axis, axis), divisor(shape[axis]), plan.outputs[0].shape[axis], Slot::input(0))
        .args(prepared.x_scaling, Slot::output(0), prepared.y_scaling, output_slot(node, 1))
        .costs(static_cast<double>(shape.count() * shape[axis]))
        .over(shape.count());
    step.algorithm = "ranking by counting";
    return Status();
  });
}

Status supports_row_statistics(const Graph& graph, const Node& node) {
  return require_real(graph, {node.inputs[0], node.input(1), node.input(2), node.outputs[0]});
}

Source statistics_source(const Lowering& lowering, const Node& node, int width) {
  return with_subgroups(
      lowering.context(),
      real_source(lowering, node.inputs[0], node.outputs[0], width).file("team.cl").file("normalize.cl"));
}

Result<Unit> lower_integer_softmax(NodeId id, Lowering& lowering, const SoftmaxTerms& terms) {
  const Node& node = lowering.node(id);
  std::string coefficients;
  for (const float coefficient : power_of_two_coefficients) coefficients += float_literal(coefficient) + ", ";
  Source source = real_source(lowering, node.inputs[0], node.outputs[0], 1);
  source.file("team.cl").file("integer_softmax.cl").define("LOGARITHM", terms.log);
  source.define("COEFFICIENTS", coefficients).define("MOST_HALVINGS", float_literal(most_halvings));
  source.define("WEIGHT_BITS", softmax_weight_bits).define("LOGARITHM_BITS", logarithm_bits);
  INLAY_ASSIGN(const Prepared prepared, prepare(lowering, node, source));
  return unit_of(lowering, id, [prepared, terms, &node](const PlanContext& plan, LaunchStep& step) {
    const Shape& shape = plan.inputs[0].shape;
    const int axis = axis_of(node.op.as<op::Softmax>()->axis, shape);
    add_by_rows(step, prepared, "integer_softmax", Rows(shape, axis, axis), 1)
        .args(Slot::input(0), Slot::output(0), prepared.y_scaling, terms.rate, terms.gain);
    return Status();
  });
}

Result<Unit> lower_softmax(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const Graph& graph = lowering.graph();
  if (const auto terms = softmax_terms(node.op, graph[node.inputs[0]], graph[node.outputs[0]]))
    return lower_integer_softmax(id, lowering, *terms);
  const auto& op = *node.op.as<op::Softmax>();
  const Shape& known = graph[node.inputs[0]].shape;
  const int width = axis_of(op.axis, known) == known.rank() - 1 ? vector_width(known) : 1;
  INLAY_ASSIGN(const Prepared prepared,
               prepare(lowering, node, statistics_source(lowering, node, width).define("LOGARITHM", op.log)));
  return unit_of(lowering, id, [prepared, width, &op](const PlanContext& plan, LaunchStep& step) {
    const Shape& shape = plan.inputs[0].shape;
    const int axis = axis_of(op.axis, shape);
    add_by_rows(step, prepared, "softmax", Rows(shape, axis, axis), width)
        .args(Slot::input(0), prepared.x_scaling, Slot::output(0), prepared.y_scaling);
    return Status();
  });
}

Result<Unit> lower_normalize(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const Graph& graph = lowering.graph();
  const auto& op = *node.op.as<op::Normalize>();
  const int width = vector_width(graph[node.inputs[0]].shape);
  Source source = statistics_source(lowering, node, width);
  // The vectors of a row that a work-item keeps in registers.
  // In a batch, more of them may spare a launch its second and third wave.
  const Shape& known = graph[node.inputs[0]].shape;
  const std::int64_t per_item =
      lowering.setup().batches_launches() && known.is_static()
          ? divide_up(known.count() / width, Teams::largest_group * lowering.device().compute_units)
          : 0;
  const int held = per_item <= 3 || per_item > 16 ? 3 : per_item == 4 ? 4 : 8;
  source.define("CENTERED", !op.rms).define("HELD", held);
  source.define("HAS_SCALE", node.input(1) != no_value)
      .define("SCALE_T", storage_name(lowering, node.input(1)));
  source.define("HAS_BIAS", node.input(2) != no_value)
      .define("BIAS_T", storage_name(lowering, node.input(2)));
  INLAY_ASSIGN(const Prepared prepared, prepare(lowering, node, source));
  const auto planner = [prepared, width, held, &graph, &node, &op](const PlanContext& plan,
                                                                   LaunchStep& step) {
    const Shape& shape = plan.inputs[0].shape;
    add_by_rows(step, prepared, "normalize_rows", Rows(shape, axis_of(op.axis, shape), shape.rank() - 1),
                width, held)
        .args(Slot::input(0), prepared.x_scaling, Slot::output(0), prepared.y_scaling)
        .args(input_slot(node, 1), scaling(graph, node.input(1)))
        .args(input_slot(node, 2), scaling(graph, node.input(2)), op.epsilon);
    return Status();
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

}  // namespace

std::span<const Rule> reduction_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Reduce>, supports_numbers, lower_reduce},
      {is_one_of<op::ArgReduce>, supports_numbers, lower_arg_reduce},
      {is_one_of<op::CumSum>, supports_numbers, lower_cumsum},
      {is_one_of<op::TopK>, supports_top_k, lower_top_k},
      {is_one_of<op::Softmax>, supports_row_statistics, lower_softmax},
      {is_one_of<op::Normalize>, supports_row_statistics, lower_normalize},
  };
  return rules;
}

}  // namespace inlay::detail::opencl

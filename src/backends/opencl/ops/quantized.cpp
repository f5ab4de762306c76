// Convolutions and GEMMs of 8-bit operands, and DynamicQuantize.

#include <algorithm>

#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/channel_terms.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

using op::FilterView;

/// quantized_gemm.cl, built for work-groups of `side` by `side`.
struct GemmProgram {
  Program program;
  std::int64_t side = 0;

  std::int64_t group_size() const { return side * side; }
  std::int64_t tile() const { return 4 * side; }
};

struct ProblemArgument {
  WindowArgument window;
  cl_uint4 channels, column_tiles, row_tiles;
  cl_int rows, columns, depth;
  cl_int pixel_stride, y_row_stride;
  cl_int w_column_stride, w_tap_stride, w_channel_stride;
  cl_int group_columns;
  cl_int x_zero_step, w_zero_step;
  float x_zero_point;
};

/// A batch of windowed GEMMs: one for each group of a convolution, or each pair of matrices.
struct Problem {
  WindowGeometry geometry;
  FilterView filter;  ///< Of one batch.
  std::int64_t group_columns = 0;
  Walk batches;  ///< With the strides of x, the weights and y.
};

// Deeper than this, sums of products of bytes could pass int32.
constexpr std::int64_t deepest = INT32_MAX / (255 * 255);

Problem convolution_problem(const WindowGeometry& geometry, FilterView filter, std::int64_t groups) {
  filter.outputs /= groups;
  return {geometry, filter, filter.outputs,
          Walk::merged({groups},
                       {{filter.group_inputs}, {filter.outputs * filter.output_stride}, {filter.outputs}})};
}

Problem matrix_problem(const Shape& a, const Shape& b, bool transpose_b) {
  const std::int64_t depth = a.back();
  std::int64_t rows = a.rank() > 1 ? a[a.rank() - 2] : 1;
  const std::int64_t columns = b.rank() > 1 ? b[b.rank() - (transpose_b ? 2 : 1)] : 1;
  Shape a_batch(std::span(a.begin(), std::max(a.rank() - 2, 0)));
  const Shape b_batch(std::span(b.begin(), std::max(b.rank() - 2, 0)));
  if (b_batch.rank() == 0) rows *= std::exchange(a_batch, {}).count();

  const int rank = std::max(a_batch.rank(), b_batch.rank());
  Shape batch = Shape::filled(rank, 1);
  for (const Shape& operand : {a_batch, b_batch}) {
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (operand[axis] != 1) batch[rank - operand.rank() + axis] = operand[axis];
    }
  }
  const auto strides = [&](const Shape& operand, std::int64_t matrix) {
    Shape result = broadcast_strides(operand, dense_strides(operand), rank);
    for (std::int64_t& stride : result) stride *= matrix;
    return result;
  };
  return {.geometry = {.input_channels = depth, .output_channels = columns, .width = {rows, rows}},
          .filter = {.outputs = columns,
                     .taps = 1,
                     .group_inputs = depth,
                     .output_stride = transpose_b ? depth : 1,
                     .input_stride = transpose_b ? 1 : columns},
          .batches = Walk::merged(batch, {strides(a_batch, rows * depth), strides(b_batch, depth * columns),
                                          strides(batch, rows * columns)})};
}

Problem problem_of(const Op& op, const Shape& x, const Shape& weights) {
  if (const auto* conv = op.as<op::Conv>()) {
    return convolution_problem(conv->geometry(x, weights), FilterView::of(weights, conv->layout),
                               conv->groups);
  }
  if (const auto* conv = op.as<op::ConvTranspose>()) {
    return convolution_problem(conv->geometry(x, weights), FilterView::of(weights, op::FilterLayout::ohwi),
                               conv->groups);
  }
  const auto* matmul = op.as<op::MatMul>();
  return matrix_problem(x, weights, matmul != nullptr && matmul->transpose_b);
}

ProblemArgument argument_of(const Problem& problem, std::int64_t tile) {
  const WindowGeometry& geometry = problem.geometry;
  const FilterView& filter = problem.filter;
  const std::int64_t rows =
      geometry.batch * geometry.depth.output * geometry.height.output * geometry.width.output;
  const auto narrow = [](std::int64_t size) { return static_cast<cl_int>(size); };
  return {.window = WindowArgument(geometry),
          .channels = divisor(filter.group_inputs),
          .column_tiles = divisor(divide_up(filter.outputs, tile)),
          .row_tiles = divisor(divide_up(rows, tile)),
          .rows = narrow(rows),
          .columns = narrow(filter.outputs),
          .depth = narrow(filter.taps * filter.group_inputs),
          .pixel_stride = narrow(geometry.input_channels),
          .y_row_stride = narrow(geometry.output_channels),
          .w_column_stride = narrow(filter.output_stride),
          .w_tap_stride = narrow(filter.tap_stride),
          .w_channel_stride = narrow(filter.input_stride),
          .group_columns = narrow(problem.group_columns)};
}

/// Leaves the launch's last arguments to the caller.
Launch& add_gemm(LaunchStep& step, const GemmProgram& built, const Problem& problem,
                 const ProblemArgument& argument) {
  const Walk& batches = problem.batches;
  const std::int64_t tiles = batches.sizes.count() * argument.row_tiles.s[0] * argument.column_tiles.s[0];
  step.algorithm = "8-bit implicit GEMM";
  return step.add(built.program, "quantized_product")
      .args(argument, batches.argument(), Slot::input(0), batches.strides_of(0), Slot::input(1),
            batches.strides_of(1))
      .args(Slot::output(0), batches.strides_of(2))
      .over({tiles * built.group_size()}, {built.group_size()});
}

/// The size of the weights' axis that runs along x's channels, or `unknown_dim`.
std::int64_t channels_per_tap(const Op& op, const Shape& weights) {
  if (weights.rank() == 0) return unknown_dim;
  if (const auto* conv = op.as<op::Conv>()) {
    return conv->layout == op::FilterLayout::ohwi ? weights.back()
                                                  : weights[conv->layout == op::FilterLayout::oihw ? 1 : 0];
  }
  const auto* matmul = op.as<op::MatMul>();
  const bool last =
      op.is<op::ConvTranspose>() || weights.rank() == 1 || (matmul != nullptr && matmul->transpose_b);
  return weights[weights.rank() - (last ? 1 : 2)];
}

Result<GemmProgram> build(const Lowering& lowering, const Node& node, Source source) {
  const std::int64_t channels = channels_per_tap(node.op, lowering.graph()[node.inputs[1]].shape);
  source.file("walk.cl").file("window.cl").file("quantized_gemm.cl");
  source.define("W_T", storage_name(lowering, node.inputs[1])).define("RUN", vector_width({channels}));
  source.define("TRANSPOSED", node.op.is<op::ConvTranspose>())
      .define("RAW_SUMS", node.op.is<op::IntegerMatMul>());
  const auto with_side = [&](std::int64_t side) -> Result<GemmProgram> {
    INLAY_ASSIGN(const Program program, lowering.context().program(Source(source).define("SIDE", side)));
    Launch launch(lowering.context(), program, "quantized_product");
    INLAY_TRY(launch.over({1}, {side * side}).status());
    return GemmProgram{program, side};
  };
  const Result<GemmProgram> wide = with_side(8);
  return wide ? wide : with_side(4);
}

Status supports_quantized_gemm(const Graph& graph, const Node& node) {
  const Shape& weights = graph[node.inputs[op::product_weights]].shape;
  int output_axis = 0;
  std::int64_t depth = channels_per_tap(node.op, weights);
  if (const auto* matmul = node.op.as<op::MatMul>()) {
    output_axis = weights.rank() < 2 ? -1 : weights.rank() - (matmul->transpose_b ? 2 : 1);
  } else {
    if (!weights.is_static()) return fail(ErrorCode::unsupported, "the filter's shape is not known");
    const auto* conv = node.op.as<op::Conv>();
    const FilterView filter =
        FilterView::of(weights, conv != nullptr ? conv->layout : op::FilterLayout::ohwi);
    INLAY_TRY(check_window(conv != nullptr ? conv->window : node.op.as<op::ConvTranspose>()->window,
                           filter.kernel));
    output_axis = filter.output_axis;
    depth *= filter.taps;
  }
  if (!has_byte_operands(graph, node, output_axis) || depth > deepest) {
    return fail(ErrorCode::unsupported, "the quantised OpenCL product takes 8-bit operands up to ", deepest,
                " deep, with scales per tensor or per output channel");
  }
  return check_channel_terms(graph, node);
}

Result<Unit> lower_quantized_gemm(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  Source source = real_source(lowering, node.inputs[0], node.outputs[0], 1);
  INLAY_ASSIGN(const ChannelTerms terms,
               prepare_channel_terms(lowering, node, *product_activation(node.op), 1, true, source));
  INLAY_ASSIGN(const GemmProgram program, build(lowering, node, source));
  const float zero_point = scaling(lowering.graph(), node.inputs[0]).s[1];
  return gemm_unit(lowering, id, true, [=, &node](const PlanContext& plan, LaunchStep& step) {
    const Problem problem = problem_of(node.op, plan.inputs[0].shape, plan.inputs[1].shape);
    ProblemArgument argument = argument_of(problem, program.tile());
    if (argument.depth > deepest) {
      return fail(ErrorCode::limit_exceeded, "an 8-bit product on OpenCL is at most ", deepest, " deep");
    }
    argument.x_zero_point = zero_point;
    add_gemm(step, program, problem, argument)
        .args(terms.argument, terms.table, input_slot(node, op::product_residual));
    return Status();
  });
}

Status supports_integer_gemm(const Graph& graph, const Node& node) {
  for (const ValueId zero_point : {node.input(2), node.input(3)}) {
    if (zero_point == no_value) continue;
    const Shape& shape = graph[zero_point].shape;
    if (!shape.has_rank() || shape.rank() > 1 ||
        (zero_point == node.input(2) && shape != Shape() && shape != Shape{1} &&
         graph[node.inputs[0]].shape.rank() != 2)) {
      return fail(ErrorCode::unsupported, "the OpenCL kernel takes no zero points that vary across a batch");
    }
  }
  return {};
}

Result<Unit> lower_integer_gemm(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  INLAY_ASSIGN(const GemmProgram program,
               build(lowering, node, real_source(lowering, node.inputs[0], node.outputs[0], 1)));
  const auto planner = [program, &node](const PlanContext& plan, LaunchStep& step) {
    const auto varies = [&](std::size_t input) {
      return node.input(input) != no_value && plan.inputs[input].count() > 1;
    };
    const Problem problem = problem_of(node.op, plan.inputs[0].shape, plan.inputs[1].shape);
    ProblemArgument argument = argument_of(problem, program.tile());
    argument.x_zero_step = varies(2) ? 1 : 0;
    argument.w_zero_step = varies(3) ? 1 : 0;
    add_gemm(step, program, problem, argument).args(input_slot(node, 2), input_slot(node, 3));
    return Status();
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

Status supports_dynamic_quantize(const Graph& graph, const Node& node) {
  const Value& x = graph[node.inputs[0]];
  return x.type == DataType::f32 && node.outputs[0] != no_value ? Status() : refuse_type(x);
}

Result<Unit> lower_dynamic_quantize(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  Source source("team.cl");
  source.file("dynamic_quantize.cl").define("X_T", storage_name(lowering, node.inputs[0]));
  INLAY_ASSIGN(const Program program, lowering.context().program(with_exact_division(lowering, source)));
  const auto planner = [program, &node](const PlanContext& plan, LaunchStep& step) {
    constexpr std::int64_t most_shares = 32;
    const std::int64_t count = plan.inputs[0].count();
    Launch& find = step.add(program, "find_ranges");
    const std::int64_t group = find.group_size(Teams::largest_group);
    const std::int64_t shares = std::clamp<std::int64_t>(count / (4 * group), 1, most_shares);
    const Slot ranges = step.scratch(shares * sizeof(cl_float2));
    find.args(Teams(step.device(), group, 1, group, true).shape, count, Slot::input(0), ranges)
        .over({shares * group}, {group});
    step.add(program, "quantize_by_range")
        .args(count, shares, ranges, Slot::input(0), Slot::output(0), output_slot(node, 1),
              output_slot(node, 2))
        .over(std::max<std::int64_t>(count, 1));
    step.algorithm = "range, then rounding";
    return Status();
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

}  // namespace

std::span<const Rule> quantized_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Conv, op::ConvTranspose, op::MatMul>, supports_quantized_gemm, lower_quantized_gemm},
      {is_one_of<op::IntegerMatMul>, supports_integer_gemm, lower_integer_gemm},
      {is_one_of<op::DynamicQuantize>, supports_dynamic_quantize, lower_dynamic_quantize},
  };
  return rules;
}

}  // namespace inlay::detail::opencl

// The products that read their weights in place: those of quantised operands, and 3-D convolutions.

#include <algorithm>

#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>

#include "src/backends/common/integer_sums.hpp"
#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/products/channel_terms.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

using op::FilterView;

/// How products are added. Mirrors implicit_gemm.cl.
enum class Sums : std::uint8_t { floats, bytes, short_by_byte, shorts };

/// implicit_gemm.cl, built for work-groups of `side` by `side`.
struct GemmProgram {
  Program program;
  std::int64_t side = 0;
  Sums sums = Sums::bytes;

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
struct WindowedProblem {
  WindowGeometry geometry;
  FilterView filter;  ///< Of one batch.
  std::int64_t group_columns = 0;
  Walk batches;  ///< With the strides of x, the weights and y.
};

// Deeper than this, sums of products of bytes could pass int32.
constexpr std::int64_t deepest = INT32_MAX / (255 * 255);

Sums sums_of(const Graph& graph, const Node& node) {
  const DataType x = graph[node.inputs[0]].type;
  if (is_float(x)) return Sums::floats;
  const std::size_t bytes = size_of(x) + size_of(graph[node.inputs[1]].type);
  return bytes == 2 ? Sums::bytes : bytes == 3 ? Sums::short_by_byte : Sums::shorts;
}

WindowedProblem convolution_problem(const WindowGeometry& geometry, FilterView filter, std::int64_t groups) {
  filter.outputs /= groups;
  return {geometry, filter, filter.outputs,
          Walk::merged({groups},
                       {{filter.group_inputs}, {filter.outputs * filter.output_stride}, {filter.outputs}})};
}

WindowedProblem matrix_problem(const Shape& a, const Shape& b, bool transpose_b) {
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

WindowedProblem problem_of(const Op& op, const Shape& x, const Shape& weights) {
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

ProblemArgument argument_of(const WindowedProblem& problem, std::int64_t tile) {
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
Launch& add_gemm(LaunchStep& step, const GemmProgram& built, const WindowedProblem& problem,
                 const ProblemArgument& argument) {
  const Walk& batches = problem.batches;
  const std::int64_t tiles = batches.sizes.count() * argument.row_tiles.s[0] * argument.column_tiles.s[0];
  // Groups of one or two outputs, as in a depthwise convolution, would leave a tile nearly empty.
  const bool direct = problem.group_columns != 0 && problem.group_columns <= 2 && batches.sizes.count() > 1;
  step.algorithm = built.sums == Sums::floats ? "" : built.sums == Sums::bytes ? "8-bit " : "16-bit ";
  step.algorithm += direct ? "direct convolution" : "implicit GEMM";
  Launch& launch = step.add(built.program, direct ? "direct_product" : "tiled_product")
                       .args(argument, batches.argument(), Slot::input(0), batches.strides_of(0),
                             Slot::input(1), batches.strides_of(1))
                       .args(Slot::output(0), batches.strides_of(2));
  launch.costs(static_cast<double>(batches.sizes.count()) * argument.rows * argument.columns *
               argument.depth);
  if (direct) return launch.over(std::int64_t{argument.rows} * argument.y_row_stride);
  return launch.over({tiles * built.group_size()}, {built.group_size()});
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
  const Sums sums = sums_of(lowering.graph(), node);
  source.file("walk.cl").file("window.cl").file("implicit_gemm.cl").define("SUMS", static_cast<int>(sums));
  source.define("W_T", storage_name(lowering, node.inputs[1])).define("RUN", vector_width({channels}));
  source.define("TRANSPOSED", node.op.is<op::ConvTranspose>())
      .define("RAW_SUMS", node.op.is<op::IntegerMatMul>());
  const auto with_side = [&](std::int64_t side) -> Result<GemmProgram> {
    INLAY_ASSIGN(const Program program, lowering.context().program(Source(source).define("SIDE", side)));
    Launch launch(lowering.context(), program, "tiled_product");
    INLAY_TRY(launch.over({1}, {side * side}).status());
    return GemmProgram{program, side, sums};
  };
  const Result<GemmProgram> wide = with_side(8);
  return wide ? wide : with_side(4);
}

/// The kernel reads a float bias that is no constant itself, and not from the table of terms.
Node without_changing_bias(const Graph& graph, Node node) {
  const ValueId bias = node.input(op::product_bias);
  if (bias != no_value && !graph[bias].is_constant() && is_plain_float(graph[bias]))
    node.inputs[op::product_bias] = no_value;
  return node;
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
  if (!has_whole_operands(graph, node, output_axis, 2) ||
      (sums_of(graph, node) == Sums::bytes && depth > deepest)) {
    return fail(ErrorCode::unsupported,
                "the quantised OpenCL product takes 16-bit operands, or 8-bit ones up to ", deepest,
                " deep, with scales per tensor or per output channel");
  }
  if (gives_sums(graph, node)) return {};
  return check_channel_terms(graph, without_changing_bias(graph, node));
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
    const WindowedProblem problem = problem_of(node.op, plan.inputs[0].shape, plan.inputs[1].shape);
    ProblemArgument argument = argument_of(problem, program.tile());
    argument.x_zero_step = varies(2) ? 1 : 0;
    argument.w_zero_step = varies(3) ? 1 : 0;
    add_gemm(step, program, problem, argument).args(input_slot(node, 2), input_slot(node, 3));
    return Status();
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

}  // namespace

Status supports_volume(const Graph& graph, const Node& node) {
  const Value& weights = graph[node.inputs[op::product_weights]];
  const auto* conv = node.op.as<op::Conv>();
  const FilterView filter =
      FilterView::of(weights.shape, conv != nullptr ? conv->layout : op::FilterLayout::ohwi);
  if (weights.is_quantized() && !has_channel_scales(weights, filter.output_axis, 2))
    return refuse_type(weights);
  return check_channel_terms(graph, without_changing_bias(graph, node));
}

Result<Unit> lower_implicit_gemm(NodeId id, Lowering& lowering) {
  const Graph& graph = lowering.graph();
  const Node& node = lowering.node(id);
  const Node tabled = without_changing_bias(graph, node);
  const ValueId bias = tabled.input(op::product_bias) == no_value ? node.input(op::product_bias) : no_value;
  const ValueId weights = node.inputs[op::product_weights];
  Source source = real_source(lowering, node.inputs[0], node.outputs[0], 1);
  if (gives_sums(graph, node)) source.define("GIVES_SUMS", 1);
  source.define("READS_BIAS", bias != no_value).define("BIAS_T", storage_name(lowering, bias));
  INLAY_ASSIGN(const ChannelTerms terms, prepare_channel_terms(lowering, node, *product_activation(node.op),
                                                               1, graph[weights].is_quantized(), source));
  INLAY_ASSIGN(const GemmProgram program, build(lowering, node, source));
  const float zero_point = scaling(graph, node.inputs[0]).s[1];
  const auto planner = [=, &node](const PlanContext& plan, LaunchStep& step) {
    const WindowedProblem problem = problem_of(node.op, plan.inputs[0].shape, plan.inputs[1].shape);
    ProblemArgument argument = argument_of(problem, program.tile());
    if (program.sums == Sums::bytes && argument.depth > deepest) {
      return fail(ErrorCode::limit_exceeded, "an 8-bit product on OpenCL is at most ", deepest, " deep");
    }
    argument.x_zero_point = zero_point;
    add_gemm(step, program, problem, argument)
        .args(terms.argument, terms.table, input_slot(node, op::product_residual),
              bias != no_value ? Slot::input(op::product_bias) : Slot::fixed());
    return Status();
  };
  return lowering.unit({id}, {node.inputs[op::product_x], weights, bias, node.input(op::product_residual)},
                       make_kernel(planner));
}

std::span<const Rule> quantized_rules() {
  static constexpr Rule rules[] = {
      {is_one_of<op::Conv, op::ConvTranspose, op::MatMul>, supports_quantized_gemm, lower_implicit_gemm},
      {is_one_of<op::IntegerMatMul>, supports_integer_gemm, lower_integer_gemm},
  };
  return rules;
}

}  // namespace inlay::detail::opencl

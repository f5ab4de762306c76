#include "src/backends/cpu/general/reductions.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/reduce.hpp>

#include "kernels/cpu/reduce/line_kernels.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

// Rough costs of eight elements, for choosing a number of threads.
constexpr size_t vector_pass_cycles = 2;
constexpr size_t scalar_pass_cycles = 16;

// One pass for each group of neighbouring axes that are reduced, from the innermost.
std::vector<LineSplit> reduction_passes(Shape shape, std::uint32_t axes, size_t cycles, ThreadPool& pool) {
  const auto reduced = [&](int axis) { return (axes >> axis & 1U) != 0 || shape[axis] == 1; };
  std::vector<LineSplit> passes;
  for (int end = shape.rank(); end > 0; --end) {
    if (!reduced(end - 1)) continue;
    int first = end - 1;
    while (first > 0 && reduced(first - 1)) --first;
    if (shape.count(first, end) == 1) continue;
    passes.emplace_back(count_of(shape, 0, first), count_of(shape, first, end),
                        count_of(shape, end, shape.rank()), cycles, pool);
    std::fill(shape.begin() + first, shape.begin() + end, 1);
  }
  if (passes.empty()) passes.emplace_back(1, 1, static_cast<size_t>(shape.count()), cycles, pool);
  return passes;
}

Planned plan_reduce(const NodePlanning& planning) {
  constexpr Reduction reductions[] = {Reduction::sum, Reduction::sum, Reduction::max, Reduction::min,
                                      Reduction::product};
  const Argument& x = planning.input(0);
  const op::ReduceFunction function = planning.op<op::Reduce>().function;
  const Reduction reduction = reductions[static_cast<int>(function)];
  const auto divisor =
      static_cast<size_t>(function == op::ReduceFunction::mean ? x.count() / planning.output().count() : 1);
  const ReduceKernels* floats = x.type == DataType::f32 ? &reduce_kernels(planning.machine.isa) : nullptr;
  const LineKernels* others = line_kernels(x.type);
  const size_t width = size_of(x.type);
  const auto inputs = planning.context.inputs_of(planning.node);
  auto passes =
      reduction_passes(x.shape, op::Reduce::reduced_axes({inputs}),
                       floats != nullptr ? vector_pass_cycles : scalar_pass_cycles, planning.machine.pool);
  size_t scratch = 0;
  for (size_t pass = 0; pass + 1 < passes.size(); ++pass) scratch += passes[pass].count() * width;
  return make_step("reduction", scratch, [=, passes = std::move(passes)](const StepBuffers& buffers) {
    const auto* in = buffers.inputs[0].host<std::byte>();
    auto* unused = buffers.scratch.host<std::byte>();
    for (const LineSplit& pass : passes) {
      const bool last = &pass == &passes.back();
      std::byte* out =
          last ? buffers.outputs[0].host<std::byte>() : std::exchange(unused, unused + pass.count() * width);
      const size_t by = last ? divisor : 1;
      pass.for_each([&](const Lines& lines, size_t start, size_t line, size_t /*worker*/) {
        if (floats == nullptr)
          return others->reduce(reduction, in + start * width, lines, by, out + line * width);
        floats->reduce(reduction, reinterpret_cast<const float*>(in) + start, lines, static_cast<float>(by),
                       reinterpret_cast<float*>(out) + line);
      });
      in = out;
    }
  });
}

// The node is the Reduce, but the inputs are those of the square before it.
Planned plan_sum_of_squares(const NodePlanning& planning) {
  const auto inputs = planning.context.inputs_of(planning.node);
  const LineSplit split = reduction_passes(inputs[0]->shape, op::Reduce::reduced_axes({inputs}),
                                           vector_pass_cycles, planning.machine.pool)[0];
  const auto divisor =
      static_cast<float>(planning.op<op::Reduce>().function == op::ReduceFunction::mean ? split.size() : 1);
  const bool centred = planning.context.inputs.size() > 1;
  const auto kernel = reduce_kernels(planning.machine.isa).sum_squares;
  return make_step("sum of squares", 0, [=](const StepBuffers& buffers) {
    split.for_each([&](const Lines& lines, size_t start, size_t line, size_t /*worker*/) {
      kernel(buffers.inputs[0].host<float>() + start, lines,
             centred ? buffers.inputs[1].host<float>() + line : nullptr, divisor,
             buffers.outputs[0].host<float>() + line);
    });
  });
}

Planned plan_arg_reduce(const NodePlanning& planning) {
  const Argument& x = planning.input(0);
  const auto& op = planning.op<op::ArgReduce>();
  const LineSplit split(x.shape, op.axis, scalar_pass_cycles, planning.machine.pool);
  const bool vectorised = x.type == DataType::f32 && !op.last_of_equals &&
                          split.size() <= std::numeric_limits<std::int32_t>::max();
  const ReduceKernels* floats = vectorised ? &reduce_kernels(planning.machine.isa) : nullptr;
  const LineKernels* others = line_kernels(x.type);
  const size_t width = size_of(x.type);
  return make_step("search", 0, [=](const StepBuffers& buffers) {
    split.for_each([&](const Lines& lines, size_t start, size_t line, size_t /*worker*/) {
      const Buffer in = buffers.inputs[0] + start * width;
      std::int64_t* out = buffers.outputs[0].host<std::int64_t>() + line;
      if (floats == nullptr || !floats->find_extreme(in.host<float>(), lines, op.largest, out))
        others->find_extreme(in.host(), lines, op.largest, op.last_of_equals, out);
    });
  });
}

Planned plan_cumulative(const NodePlanning& planning) {
  const Argument& x = planning.input(0);
  const auto& op = planning.op<op::CumSum>();
  const Accumulation how{.product = op.product, .exclusive = op.exclusive, .reverse = op.reverse};
  const LineSplit split(x.shape, planning.value(1).integers()[0], scalar_pass_cycles, planning.machine.pool);
  return in_place(make_step(
      "running total", 0,
      [split, how, kernels = line_kernels(x.type), width = size_of(x.type)](const StepBuffers& buffers) {
        split.for_each([&](const Lines& lines, size_t start, size_t /*line*/, size_t /*worker*/) {
          kernels->accumulate((buffers.inputs[0] + start * width).host(), lines, how,
                              (buffers.outputs[0] + start * width).host());
        });
      }));
}

Planned plan_top_k(const NodePlanning& planning) {
  const Argument& x = planning.input(0);
  const auto& op = planning.op<op::TopK>();
  const LineSplit split(x.shape, op.axis, 4 * scalar_pass_cycles, planning.machine.pool);
  const auto k = static_cast<size_t>(planning.output().shape[axis_from_front(op.axis, x.shape.rank())]);
  const bool gives_positions = planning.node.outputs.size() > 1;
  const LineKernels* kernels = line_kernels(x.type);
  const size_t width = size_of(x.type);
  return make_step("partial sort", split.threads() * split.size() * sizeof(Ranked),
                   [=](const StepBuffers& buffers) {
                     split.for_each([&](const Lines& lines, size_t /*start*/, size_t first, size_t worker) {
                       Ranked* ranking = buffers.scratch.host<Ranked>() + worker * lines.size;
                       const size_t inner = lines.stride;
                       for (size_t line = first; line < first + lines.count; ++line) {
                         const auto* in = buffers.inputs[0].host<std::byte>() +
                                          (line / inner * lines.size * inner + line % inner) * width;
                         kernels->rank(in, lines, op.largest, k, ranking);
                         size_t place = line / inner * k * inner + line % inner;
                         for (size_t rank = 0; rank < k; ++rank, place += inner) {
                           const std::int64_t position = ranking[rank].position;
                           std::memcpy((buffers.outputs[0] + place * width).host(),
                                       in + static_cast<size_t>(position) * inner * width, width);
                           if (gives_positions) buffers.outputs[1].host<std::int64_t>()[place] = position;
                         }
                       }
                     });
                   });
}

Planned plan_softmax(const NodePlanning& planning) {
  const auto& op = planning.op<op::Softmax>();
  const LineSplit split(planning.input(0).shape, op.axis, 6 * vector_pass_cycles, planning.machine.pool);
  return in_place(
      make_step("softmax", 0,
                [split, log = op.log,
                 kernel = rescale_kernels(planning.machine.isa).softmax](const StepBuffers& buffers) {
                  split.for_each([&](const Lines& lines, size_t start, size_t /*line*/, size_t /*worker*/) {
                    kernel(buffers.inputs[0].host<float>() + start, lines, log,
                           buffers.outputs[0].host<float>() + start);
                  });
                }));
}

Planned plan_normalize(const NodePlanning& planning) {
  const auto& op = planning.op<op::Normalize>();
  const Shape& shape = planning.input(0).shape;
  const int axis = axis_from_front(op.axis, shape.rank());
  const LineSplit split(count_of(shape, 0, axis), count_of(shape, axis, shape.rank()), 1,
                        3 * vector_pass_cycles, planning.machine.pool);
  const auto kernel = rescale_kernels(planning.machine.isa).normalize;
  const bool scaled = planning.has(1);
  const bool biased = planning.has(2);
  return in_place(make_step("normalisation", 0, [=](const StepBuffers& buffers) {
    const RowNormalization how{scaled ? buffers.inputs[1].host<float>() : nullptr,
                               biased ? buffers.inputs[2].host<float>() : nullptr, op.epsilon, op.rms};
    split.for_each([&](const Lines& lines, size_t start, size_t /*line*/, size_t /*worker*/) {
      kernel(buffers.inputs[0].host<float>() + start, lines, how, buffers.outputs[0].host<float>() + start);
    });
  }));
}

Status supports_lines(const Graph& graph, const Node& node, const Machine& machine) {
  const DataType type = graph[node.inputs[0]].type;
  return line_kernels(type) != nullptr ? supports_plain(graph, node, machine) : no_kernel_for(node, type);
}

Status supports_reduce(const Graph& graph, const Node& node, const Machine& machine) {
  // Sums pass between axes in the tensor's own type, where those of a narrow mean would wrap.
  const DataType type = graph[node.inputs[0]].type;
  if (size_of(type) == 1 && node.op.as<op::Reduce>()->function == op::ReduceFunction::mean)
    return no_kernel_for(node, type);
  return supports_lines(graph, node, machine);
}

}  // namespace

std::optional<Unit> lower_sum_of_squares(NodeId square, const Lowering& lowering) {
  const Graph& graph = lowering.graph();
  const Node& node = graph.nodes[square];
  const auto* unary = node.op.as<op::Unary>();
  const auto* binary = node.op.as<op::Binary>();
  const bool squares = unary != nullptr
                           ? unary->function.function == UnaryFunction::square
                           : binary != nullptr && binary->function == BinaryFunction::squared_difference &&
                                 binary->activation.is_identity();
  const NodeId reader = squares ? lowering.free_reader(node.outputs[0]) : no_node;
  if (reader == no_node) return std::nullopt;
  const Node& sum = graph.nodes[reader];
  const auto* reduce = sum.op.as<op::Reduce>();
  const Shape& shape = graph[node.inputs[0]].shape;
  if (reduce == nullptr || reduce->function > op::ReduceFunction::mean || !shape.has_rank() ||
      sum.input(1) == no_value || !graph[sum.inputs[1]].is_constant() ||
      !supports_f32(graph, node, lowering.machine()) || !supports_f32(graph, sum, lowering.machine()))
    return std::nullopt;

  // One pass must do: the axes are neighbours, and there is exactly one centre for each result.
  const TensorInfo* inputs[] = {&graph[node.inputs[0]], &graph[sum.inputs[1]]};
  if (graph[node.outputs[0]].shape != shape) return std::nullopt;
  const std::uint32_t axes = op::Reduce::reduced_axes({inputs});
  if (axes == 0 || !std::has_single_bit((axes >> std::countr_zero(axes)) + 1)) return std::nullopt;
  Shape centres = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (binary != nullptr && shape[axis] == unknown_dim) return std::nullopt;
    if ((axes >> axis & 1U) != 0) centres[axis] = 1;
  }
  if (binary != nullptr && graph[node.inputs[1]].shape != centres) return std::nullopt;
  Unit unit = planned_unit(reader, lowering, plan_sum_of_squares, Inputs::dense);
  unit.nodes = {square, reader};
  unit.inputs = node.inputs;
  return unit;
}

std::span<const Rule> reduction_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Reduce>, supports_reduce, lower_with<plan_reduce>},
                                   {is_one_of<op::ArgReduce>, supports_lines, lower_with<plan_arg_reduce>},
                                   {is_one_of<op::CumSum>, supports_lines, lower_with<plan_cumulative>},
                                   {is_one_of<op::TopK>, supports_lines, lower_with<plan_top_k>},
                                   {is_one_of<op::Softmax>, supports_f32, lower_with<plan_softmax>},
                                   {is_one_of<op::Normalize>, supports_f32, lower_with<plan_normalize>}};
  return rules;
}

}  // namespace inlay::detail::cpu

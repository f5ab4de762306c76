#include <algorithm>
#include <cmath>
#include <numbers>

#include <inlay/detail/ops/rules.hpp>
#include <inlay/ops/algebra.hpp>

#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

/// The kernel's argument; fourier.cl explains it.
struct Pass {
  Count inner, results, before, after;
  cl_int count = 0, length = 0, radix = 0, spacing = 0;
  cl_int x_size = 0, x_parts = 0, given = 0, mirrored = 0;
  cl_int y_parts = 0, is_first = 1, is_last = 0;
  float gain = 1;
};

/// A pass costs a launch, and a product for each unit of its radix. A large prime is a pass of its own.
std::int64_t next_radix(std::int64_t length) {
  constexpr std::int64_t largest_usual = 16;
  for (std::int64_t radix = largest_usual; radix > 1; --radix) {
    if (length % radix == 0) return radix;
  }
  for (std::int64_t radix = largest_usual + 1; radix * radix <= length; ++radix) {
    if (length % radix == 0) return radix;
  }
  return length;
}

std::vector<cl_float2> roots_of_unity(std::int64_t length, bool inverse) {
  const double turn = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  std::vector<cl_float2> roots(length);
  for (std::int64_t k = 0; k < length; ++k) {
    const double angle = turn * static_cast<double>(k);
    roots[k] = {{static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))}};
  }
  return roots;
}

Status add_passes(const Program& program, const Node& node, const PlanContext& plan, LaunchStep& step) {
  const auto& fourier = *node.op.as<op::Fourier>();
  const Shape& x = plan.inputs[0].shape;
  const Shape& y = plan.outputs[0].shape;
  const int axis = axis_from_front(plan[node.inputs[1]].integers()[0], x.rank());
  const bool mirrored = fourier.inverse && fourier.one_sided;
  const std::int64_t length = node.input(2) != no_value ? plan[node.inputs[2]].integers()[0]
                              : mirrored                ? y[axis]
                                                        : x[axis];
  const std::int64_t inner = y.count(axis + 1, y.rank() - 1);
  const std::int64_t lines = y.count(0, axis) * inner;
  if (length > INT32_MAX / lines)
    return fail(ErrorCode::limit_exceeded, "a Fourier transform on OpenCL has fewer than 2^31 samples");
  INLAY_ASSIGN(const Buffer roots, step.table(roots_of_unity(length, fourier.inverse)));

  Pass pass{.inner = inner,
            .length = narrow(length),
            .x_size = narrow(x[axis]),
            .x_parts = narrow(x.back()),
            .given = narrow(std::min(x[axis], length)),
            .mirrored = mirrored ? 1 : 0,
            .y_parts = narrow(y.back()),
            .gain = fourier.inverse ? 1 / static_cast<float>(length) : 1};
  Slot from = Slot::input(0);
  std::optional<Slot> halves[2];
  for (int index = 0; pass.is_last == 0; ++index) {
    pass.before = pass.after;
    pass.radix = narrow(next_radix(length / pass.before));
    pass.after = pass.before * pass.radix;
    pass.spacing = pass.length / pass.radix;
    pass.is_first = index == 0 ? 1 : 0;
    pass.is_last = pass.after == length ? 1 : 0;
    pass.results = pass.is_last != 0 ? y[axis] : length;
    pass.count = narrow(lines * pass.results);
    std::optional<Slot>& half = halves[index % 2];
    if (pass.is_last == 0 && !half) half = step.scratch(lines * length * sizeof(cl_float2));
    const Slot to = pass.is_last != 0 ? Slot::output(0) : *half;
    step.add(program, "fourier_pass").args(pass, roots, std::exchange(from, to), to).over(pass.count);
  }
  step.algorithm = "fast Fourier transform";
  return {};
}

Status supports(const Graph& graph, const Node& node) {
  return require_plain_floats(graph, {node.inputs[0], node.outputs[0]});
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  Source source("fourier.cl");
  source.define("X_T", storage_name(lowering, node.inputs[0]))
      .define("Y_T", storage_name(lowering, node.outputs[0]));
  INLAY_ASSIGN(const Program program, lowering.context().program(source));
  const auto planner = [program, &node](const PlanContext& plan, LaunchStep& step) {
    return add_passes(program, node, plan, step);
  };
  return lowering.unit({id}, {node.inputs[0]}, make_kernel(planner));
}

}  // namespace

std::span<const Rule> fourier_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Fourier>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl

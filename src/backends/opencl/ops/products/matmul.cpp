// MatMul as a GEMM, with its leading axes sorted into rows and batches.

#include <algorithm>

#include <inlay/ops/products.hpp>

#include "src/backends/opencl/gemm/prepared.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

// A leading axis of the result, with its strides. That of `b` counts whole matrices.
struct Axis {
  std::int64_t size = 1;
  std::int64_t a = 0, b = 0, y = 0;
};

// Appends an axis outside the others, joining it to the last where the strides allow.
void add_outer(std::vector<Axis>& axes, const Axis& axis) {
  if (axis.size == 1) return;
  if (!axes.empty()) {
    Axis& inner = axes.back();
    if (axis.a == inner.a * inner.size && axis.b == inner.b * inner.size) {
      inner.size *= axis.size;
      return;
    }
  }
  axes.push_back(axis);
}

// The operand as [..., rows, columns], where a vector gains an axis before or after its own.
Layout as_matrices(const Shape& shape, const Shape& strides, bool vector_is_row) {
  if (shape.rank() > 1) return {shape, strides};
  return vector_is_row ? Layout{{1, shape[0]}, {0, strides[0]}} : Layout{{shape[0], 1}, {strides[0], 0}};
}

Layout right_matrices(const op::MatMul& matmul, const Shape& shape, const Shape& strides) {
  Layout b = as_matrices(shape, strides, false);
  const int last = shape.rank() - 1;
  if (matmul.transpose_b && last > 0) {
    std::swap(b.shape[last - 1], b.shape[last]);
    std::swap(b.strides[last - 1], b.strides[last]);
  }
  return b;
}

// `b` is dense, or has at most two leading axes.
Result<Packing> packing_of(const Layout& b, Form form) {
  const int last = b.shape.rank() - 1;
  INLAY_ASSIGN(Packing packing,
               dense_packing(form, b.shape.count(0, last - 1), b.shape[last - 1], b.shape[last], false));
  packing.channel_stride = narrow(b.strides[last - 1]);
  packing.column_stride = narrow(b.strides[last]);
  if (last == 2) packing.batch_strides = pair(0, b.strides[0]);
  if (last == 3) {
    packing.inner_batches = b.shape[1];
    packing.batch_strides = pair(b.strides[1], b.strides[0]);
  }
  return packing;
}

// Innermost first, after those in `axes`.
std::vector<Axis> leading_axes(std::vector<Axis> axes, const Layout& a, const Layout& b) {
  std::int64_t matrices = 1;
  std::int64_t outputs = a.shape[a.shape.rank() - 2] * b.shape.back();
  for (int i = a.shape.rank() - 3, j = b.shape.rank() - 3; i >= 0 || j >= 0; --i, --j) {
    const std::int64_t a_size = i >= 0 ? a.shape[i] : 1;
    const std::int64_t b_size = j >= 0 ? b.shape[j] : 1;
    const std::int64_t size = std::max(a_size, b_size);
    add_outer(axes, {size, a_size > 1 ? a.strides[i] : 0, b_size > 1 ? matrices : 0, outputs});
    matrices *= b_size;
    outputs *= size;
  }
  return axes;
}

// With one right matrix, all leading axes are rows. Those of a view may need the three levels of a window.
void describe_rows(Gemm& gemm, const Layout& a, const Layout& b) {
  const int row_axis = a.shape.rank() - 2;
  std::vector<Axis> axes;
  add_outer(axes, {a.shape[row_axis], a.strides[row_axis]});
  axes = leading_axes(axes, a, b);
  gemm.windowed = axes.size() > 1;
  axes.resize(3);
  Problem& problem = gemm.problem;
  problem.rows = narrow(axes[0].size * axes[1].size * axes[2].size);
  problem.a_row_stride = narrow(axes[gemm.windowed ? 2 : 0].a);
  if (!gemm.windowed) return;
  problem.positions_x = axes[0].size;
  problem.positions_y = axes[1].size;
  problem.input_size = pair(axes[0].size, axes[1].size);
  problem.pixel_strides = pair(axes[0].a, axes[1].a);
  problem.step = pair(1, 1);
}

// A launch has two batch axes. Each index of those beyond is a launch of its own.
Status add_batches(PreparedGemm& prepared, LaunchStep& step, const Gemm& gemm, std::span<const Axis> beyond,
                   std::int64_t matrix_stride) {
  if (beyond.empty()) return prepared.finish(step, gemm);
  const Axis& axis = beyond.front();
  Gemm part = gemm;
  const auto advance = [](Operand& operand, std::int64_t elements) {
    if (operand.count > 0) operand.slot.skip += elements * size_of(operand.type);
  };
  for (std::int64_t index = 0; index < axis.size; ++index) {
    INLAY_TRY(add_batches(prepared, step, part, beyond.subspan(1), matrix_stride));
    advance(part.a, axis.a);
    advance(part.b, axis.b * matrix_stride);
    advance(part.residual, axis.y);
    advance(part.y, axis.y);
  }
  return {};
}

Status plan_matmul(PreparedGemm& prepared, const PlanContext& plan, LaunchStep& step, const Layout& b) {
  const Layout a = as_matrices(plan.inputs[op::product_x].shape, plan.inputs[op::product_x].strides, true);
  INLAY_ASSIGN(const Packing packing, packing_of(b, prepared.form()));
  INLAY_ASSIGN(Gemm gemm, prepared.begin(plan, step, packing));
  Problem& problem = gemm.problem;
  problem.a_channel_stride = narrow(a.strides.back());
  problem.y_row_stride = problem.columns;
  if (packing.batches == 1 && problem.depth > 0) {
    describe_rows(gemm, a, b);
    return prepared.finish(step, gemm);
  }

  std::vector<Axis> axes = leading_axes({}, a, b);
  axes.resize(std::max<std::size_t>(axes.size(), 2));
  problem.rows = narrow(a.shape[a.shape.rank() - 2]);
  problem.a_row_stride = narrow(a.strides[a.shape.rank() - 2]);
  problem.inner_batches = axes[0].size;
  problem.outer_batches = axes[1].size;
  problem.a_batch_strides = pair(axes[0].a, axes[1].a);
  problem.b_batch_strides = pair(axes[0].b * packing.matrix_stride(), axes[1].b * packing.matrix_stride());
  problem.y_batch_strides = pair(axes[0].y, axes[1].y);
  return add_batches(prepared, step, gemm, std::span(axes).subspan(2), packing.matrix_stride());
}

bool reads_strided(std::size_t input, const Layout& layout) {
  if (!is_plain_view(layout) || layout.shape.rank() > 4) return false;
  return input == op::product_weights || (input == op::product_x && layout.strides.back() == 1);
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const op::MatMul& matmul = *node.op.as<op::MatMul>();
  const auto prepared = std::make_shared<PreparedGemm>(lowering, node, matmul.activation);
  std::optional<Layout> constant;
  if (prepared->has_constant_weights()) {
    const Shape& shape = lowering.graph()[node.inputs[op::product_weights]].shape;
    constant = right_matrices(matmul, shape, dense_strides(shape));
    INLAY_ASSIGN(const Packing packing, packing_of(*constant, prepared->form()));
    INLAY_TRY(prepared->pack(lowering, packing));
  }
  const auto planner = [prepared, constant, &matmul](const PlanContext& plan, LaunchStep& step) {
    const Argument& b = plan.inputs[op::product_weights];
    return plan_matmul(*prepared, plan, step,
                       constant ? *constant : right_matrices(matmul, b.shape, b.strides));
  };
  return lowering.unit({id}, prepared->inputs(), make_kernel(planner, reads_strided));
}

}  // namespace

std::span<const Rule> matmul_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::MatMul>, check_float_operands, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl

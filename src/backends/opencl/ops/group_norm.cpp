// GroupNormalize; see group_norm.cl.

#include <algorithm>
#include <bit>

#include <inlay/ops/reduce.hpp>

#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/gemm/gemm.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"
#include "src/backends/opencl/variants/subgroups.hpp"

namespace inlay::detail::opencl {
namespace {

/// The kernels' argument.
struct Image {
  Count vectors, slabs, members, groups;
  cl_int channels = 0, pixels = 0, slab_pixels = 0, images = 0;
};

/// A pass over the pixels.
struct Pass {
  Image image;
  cl_int2 team_shape{};
  std::int64_t items = 0;
};

Pass split(const DeviceProfile& device, std::int64_t group_size, const Shape& shape, std::int64_t groups,
           int width) {
  // Sixteen neighbours fill a memory transaction.
  const auto vectors = static_cast<std::uint64_t>(shape.back() / width);
  const auto across =
      std::min<std::int64_t>({16, group_size, static_cast<std::int64_t>(std::bit_ceil(vectors))});
  const std::int64_t down = group_size / across;
  const std::int64_t blocks = divide_up(shape.back() / width, across);
  const std::int64_t pixels = shape.count(1, shape.rank() - 1);
  // The kernels read eight at a time. Past 64, the first launch would lose digits.
  const std::int64_t work = divide_up(shape[0] * blocks * pixels, down);
  const std::int64_t turns =
      8 * std::clamp<std::int64_t>(divide_up(work, 32 * std::int64_t{device.compute_units}), 1, 8);
  const std::int64_t slabs = divide_up(pixels, turns * down);
  const auto log2 = [](std::int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); };
  return {{blocks * across, slabs, shape.back() / groups, groups, narrow(shape.back()), narrow(pixels),
           narrow(turns * down), narrow(shape[0])},
          {{log2(down), log2(across)}},
          shape[0] * slabs * blocks * group_size};
}

Status supports(const Graph& graph, const Node& node) {
  INLAY_TRY(require_plain_floats(graph, {node.input(1), node.input(2)}));
  return require_real(graph, {node.inputs[0], node.outputs[0]});
}

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const Graph& graph = lowering.graph();
  const auto& op = *node.op.as<op::GroupNormalize>();
  const int width = vector_width(graph[node.inputs[0]].shape);
  Source source = real_source(lowering, node.inputs[0], node.outputs[0], width);
  source.file("team.cl").file("activations.cl").file("group_norm.cl");
  source.define("ACTIVATION", function_name(op.activation.function, lowering.storage(node.outputs[0])));
  source.define("HAS_SCALE", node.input(1) != no_value)
      .define("SCALE_T", storage_name(lowering, node.input(1)));
  source.define("HAS_BIAS", node.input(2) != no_value)
      .define("BIAS_T", storage_name(lowering, node.input(2)));
  INLAY_ASSIGN(const Program program, lowering.context().program(with_subgroups(lowering.context(), source)));

  const auto planner = [program, width, &graph, &node, &op](const PlanContext& plan, LaunchStep& step) {
    Launch& measure = step.add(program, "measure_slabs");
    Launch& join = step.add(program, "join_slabs");
    Launch& normalize = step.add(program, "normalize_slabs");
    const std::int64_t group =
        std::min({measure.group_size(Teams::largest_group), join.group_size(Teams::largest_group),
                  normalize.group_size(Teams::largest_group)});
    const auto [image, shape, items] = split(step.device(), group, plan.inputs[0].shape, op.groups, width);
    const std::size_t row_bytes = std::size_t{sizeof(float)} * image.images * image.channels;
    const Slot moments = step.scratch(2 * image.slabs * row_bytes);
    const Slot terms = step.scratch(3 * row_bytes);
    const cl_float2 x_scaling = scaling(graph, node.inputs[0]);
    const Teams teams(step.device(), group, image.images * op.groups, image.slabs * image.members, true);
    measure.args(shape, image, Slot::input(0), x_scaling, moments).over({items}, {group});
    join.args(teams.shape, image, moments, input_slot(node, 1), input_slot(node, 2), op.epsilon, terms)
        .over({teams.items}, {group});
    normalize.args(shape, image, Slot::input(0), x_scaling, terms, op.activation.alpha, op.activation.beta)
        .args(Slot::output(0), scaling(graph, node.outputs[0]))
        .over({items}, {group});
    step.algorithm = text("slabs of ", image.slab_pixels, " pixels");
    return Status();
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

}  // namespace

std::span<const Rule> group_norm_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::GroupNormalize>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl

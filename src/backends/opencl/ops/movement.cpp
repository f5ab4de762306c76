// Strided copies, Concat, Pad and Range.

#include "src/backends/opencl/ops/movement.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/exec/background.hpp"
#include "src/backends/opencl/exec/walk.hpp"
#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

constexpr std::int64_t square = 32;  ///< The side of a transposed square.
constexpr std::size_t parts_per_launch = 9;

Status always(const Graph& /*graph*/, const Node& /*node*/) { return {}; }

template <class Source>
void add_copy(LaunchStep& step, const Program& program, const Walk& walk, Source x) {
  const Walk::Argument runs = walk.argument(4);
  step.add(program, "copy")
      .args(runs, x, walk.strides_of(0), Slot::output(0), walk.strides_of(1))
      .over(runs.items);
  step.algorithm = "strided copy";
}

/// `walk` has x contiguous along `row_axis`, and y along axis 0.
void add_transpose(LaunchStep& step, const Program& program, Walk walk, int row_axis) {
  std::swap(walk.sizes[1], walk.sizes[row_axis]);
  for (Shape& strides : walk.strides) std::swap(strides[1], strides[row_axis]);
  Walk squares = walk;
  for (const int axis : {0, 1}) {
    squares.sizes[axis] = divide_up(walk.sizes[axis], square);
    for (Shape& strides : squares.strides) strides[axis] *= square;
  }
  Launch& launch = step.add(program, "transpose");
  const std::int64_t group = launch.group_size(256);
  launch.args(squares.argument(), Slot::input(0), squares.strides_of(0), Slot::output(0),
              squares.strides_of(1));
  launch.args(walk.sizes[0], walk.sizes[1], walk.strides[0][0], walk.strides[1][1]);
  launch.over({squares.sizes.count() * group}, {group});
  step.algorithm = "tiled transpose";
}

Source move_source(const Lowering& lowering, ValueId x, ValueId y, ValueId fill = no_value) {
  std::array types = {lowering.storage(x), lowering.storage(y),
                      lowering.storage(fill == no_value ? x : fill)};
  // Where nothing converts, only the size of an element matters, and types share a program.
  if (types[0] == types[1] && types[0] == types[2]) {
    constexpr std::array by_size = {DataType::u8, DataType::u16, DataType::u32, DataType::u64};
    types.fill(by_size[std::countr_zero(size_of(types[0]))]);
  }
  Source source("types.cl");
  source.file("walk.cl").file("indices.cl").file("move.cl").define("SQUARE", square);
  source.define("X_T", type_name(types[0]))
      .define("Y_T", type_name(types[1]))
      .define("FILL_T", type_name(types[2]));
  return source;
}

Result<Unit> lower_copy(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const Source source = move_source(lowering, node.inputs[0], node.outputs[0]);
  // Most such nodes become views, and are never planned.
  const auto build = [&context = lowering.context(), source] { return context.program(source).status(); };
  BackgroundBuilds* const background = lowering.setup().background;
  if (background == nullptr || !background->defer(source, build)) INLAY_TRY(build());
  const auto planner = [source](const PlanContext& plan, LaunchStep& step) -> Status {
    INLAY_ASSIGN(const Program program, step.context().program(source));
    const Argument& y = plan.outputs[0];
    const Walk walk = Walk::merged(y.shape, {plan.inputs[0].strides, y.strides});
    const Shape& from = walk.strides[0];
    const int row_axis = static_cast<int>(std::find(from.begin(), from.end(), 1) - from.begin());
    // Thinner than this, most of a square is idle, and the cache absorbs the plain copy's strides.
    constexpr std::int64_t thinnest = 8;
    const bool turns = row_axis > 0 && row_axis < from.rank() && from[0] != 0 &&
                       std::min(walk.sizes[0], walk.sizes[row_axis]) >= thinnest;
    if (turns && step.device().local_memory_bytes >= square * (square + 1) * size_of(y.type)) {
      add_transpose(step, program, walk, row_axis);
    } else {
      add_copy(step, program, walk, Slot::input(0));
    }
    return {};
  };
  return lowering.unit({id}, {node.inputs[0]},
                       make_kernel(planner, [](std::size_t, const Layout&) { return true; }));
}

struct ConcatPart {
  std::size_t input = 0;
  std::int64_t width = 0;
  std::int64_t place = 0;
};

/// The kernel's argument.
struct Concatenation {
  cl_uint4 runs_per_row{};
  std::array<cl_int4, parts_per_launch> parts{};
  cl_int items = 0, y_width = 0;
  std::array<cl_int, 2> unused{};
};

void add_concat(LaunchStep& step, const Program& program, std::span<const ConcatPart> parts,
                std::int64_t rows, std::int64_t width) {
  Concatenation sizes{.y_width = static_cast<cl_int>(width)};
  sizes.parts.fill({{INT32_MAX}});
  std::vector<Slot> slots(1 + parts_per_launch, Slot::fixed());
  slots[0] = Slot::output(0);
  std::int64_t runs = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    slots[1 + i] = Slot::input(parts[i].input);
    sizes.parts[i] = {{static_cast<cl_int>(runs), static_cast<cl_int>(parts[i].width),
                       static_cast<cl_int>(parts[i].place)}};
    runs += divide_up(parts[i].width, 4);
  }
  sizes.runs_per_row = divisor(runs);
  sizes.items = static_cast<cl_int>(rows * runs);
  step.add(program, "concat").bundle(slots).args(sizes).over(sizes.items);
}

Result<Unit> lower_concat(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  std::map<DataType, Program> programs;
  for (const ValueId input : node.inputs) {
    INLAY_ASSIGN(programs[lowering.storage(input)], move_program(lowering, input, node.outputs[0]));
  }
  const auto planner = [programs, &node](const PlanContext& plan, LaunchStep& step) {
    const Shape& y = plan.outputs[0].shape;
    const std::int64_t rows = y.count(0, axis_of(node.op.as<op::Concat>()->axis, y));
    for (const auto& [type, program] : programs) {
      std::vector<ConcatPart> parts;
      std::int64_t place = 0;
      for (std::size_t i = 0; i < plan.inputs.size(); ++i) {
        const std::int64_t width = plan.inputs[i].count() / rows;
        if (plan.inputs[i].type == type && width > 0) parts.push_back({i, width, place});
        place += width;
      }
      for (std::size_t first = 0; first < parts.size(); first += parts_per_launch) {
        const std::size_t count = std::min(parts_per_launch, parts.size() - first);
        add_concat(step, program, std::span(parts).subspan(first, count), rows, place);
      }
    }
    step.algorithm = "concat";
    return Status();
  };
  return lowering.unit({id}, node.inputs, make_kernel(planner));
}

Status supports_pad(const Graph& graph, const Node& node) {
  const Value& x = graph[node.inputs[0]];
  return x.is_quantized() && !x.quantization->per_tensor() ? refuse_type(x) : Status();
}

Status plan_pad(const Program& program, const Node& node, const PlanContext& plan, LaunchStep& step) {
  const Argument& x = plan.inputs[0];
  const Argument& y = plan.outputs[0];
  const int rank = y.shape.rank();
  const std::vector<std::int64_t> pads = plan[node.inputs[1]].integers();

  Walk walk{.strides = {{}, {}}};
  Shape table_starts;
  std::vector<cl_int> tables;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const bool padded = pads[axis] != 0 || pads[rank + axis] != 0;
    if (!padded && walk.sizes.rank() > 0 && table_starts.back() < 0) {
      walk.sizes[walk.sizes.rank() - 1] *= y.shape[axis];
      continue;
    }
    walk.sizes.push_back(y.shape[axis]);
    walk.strides[0].push_back(x.strides[axis]);
    walk.strides[1].push_back(y.strides[axis]);
    table_starts.push_back(padded ? std::ssize(tables) : -1);
    if (!padded) continue;
    for (const std::int64_t source :
         node.op.as<op::Pad>()->sources(x.shape[axis], pads[axis], pads[rank + axis])) {
      tables.push_back(static_cast<cl_int>(source));
    }
  }
  if (tables.empty()) {
    add_copy(step, program, Walk::merged(y.shape, {x.strides, y.strides}), Slot::input(0));
    return {};
  }

  INLAY_ASSIGN(const Buffer table, step.table(tables));
  const Walk::Argument runs = walk.argument(table_starts[0] < 0 ? 4 : 1);
  step.add(program, "pad")
      .args(runs, Slot::input(0), walk.strides_of(0), Slot::output(0), walk.strides_of(1), table)
      .args(per_axis(table_starts), input_slot(node, 2), node.input(2) != no_value)
      .args(x.quantization != nullptr ? x.quantization->zero_points[0] : 0)
      .over(runs.items);
  step.algorithm = "pad";
  return {};
}

Result<Unit> lower_pad(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  INLAY_ASSIGN(const Program program, move_program(lowering, node.inputs[0], node.outputs[0], node.input(2)));
  return lowering.unit({id}, {node.inputs[0], no_value, node.input(2)},
                       make_kernel([program, &node](const PlanContext& plan, LaunchStep& step) {
                         return plan_pad(program, node, plan, step);
                       }));
}

// A plan knows all of a Range's inputs, so the step only copies the result into place.
Result<Unit> lower_range(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  INLAY_ASSIGN(const Program program, move_program(lowering, node.outputs[0], node.outputs[0]));
  const auto planner = [program, &node](const PlanContext& plan, LaunchStep& step) -> Status {
    TensorInfo range = plan[node.outputs[0]];
    INLAY_TRY(evaluate_constants(node.op, plan.inputs_of(node), std::span(&range, 1)));
    const auto* bytes = range.as<std::byte>();
    INLAY_ASSIGN(const Buffer table, step.table(std::vector(bytes, bytes + range.view().bytes())));
    add_copy(step, program, Walk::merged(range.shape, {{1}, {1}}), table);
    return {};
  };
  return lowering.unit({id}, {}, make_kernel(planner));
}

}  // namespace

Result<Program> move_program(const Lowering& lowering, ValueId x, ValueId y, ValueId fill) {
  return lowering.context().program(move_source(lowering, x, y, fill));
}

std::span<const Rule> movement_rules() {
  static constexpr Rule rules[] = {
      {[](const Node& node) { return node.op.kind() == OpKind::strided; }, always, lower_copy},
      {is_one_of<op::Concat>, always, lower_concat},
      {is_one_of<op::Pad>, supports_pad, lower_pad},
      {is_one_of<op::Range>, always, lower_range},
  };
  return rules;
}

}  // namespace inlay::detail::opencl

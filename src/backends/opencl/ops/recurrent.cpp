// RNN, GRU and LSTM.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/recurrent.hpp>

#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/rules.hpp"

namespace inlay::detail::opencl {
namespace {

int gate_count(op::Cell cell) { return cell == op::Cell::lstm ? 4 : cell == op::Cell::gru ? 3 : 1; }

Status supports(const Graph& graph, const Node& node) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == no_value) continue;
    const Value& input = graph[node.inputs[i]];
    const bool packed = (i == op::recurrent_weights || i == op::recurrent_feedback) && input.is_constant();
    const bool fits = i == op::recurrent_lengths ? input.type == DataType::i32 || input.type == DataType::i64
                                                 : packed || input.type == DataType::f32;
    if (!fits) return refuse_type(input);
  }
  for (const ValueId output : node.outputs) {
    if (output != no_value && graph[output].type != DataType::f32) return refuse_type(graph[output]);
  }
  return {};
}

/// A constant matrix by columns, so that work-items on neighbouring rows read neighbouring floats.
Result<Memory> pack_by_columns(const Lowering& lowering, const Value& matrix) {
  INLAY_ASSIGN(const AnyTensor reals, to_float(matrix));
  const auto from = reals.as<float>();
  return lowering.pack<float>({"floats by columns", {matrix}}, matrix.shape.count(), [&](float* to) {
    for (std::int64_t column = 0; column < matrix.shape[1]; ++column) {
      for (std::int64_t row = 0; row < matrix.shape[0]; ++row) *to++ = from(row, column);
    }
  });
}

bool bounds_launches(const DeviceProfile& device) { return std::isfinite(device.most_launch_work); }

// A sequence has only one compute unit, which reads each weight for a single product.
std::int64_t turns_per_launch(const DeviceProfile& device, std::int64_t sequences, std::int64_t weights) {
  const auto work =
      static_cast<double>(4 * std::max<std::int64_t>(sequences, device.compute_units) * weights);
  return static_cast<std::int64_t>(std::clamp(device.most_launch_work / work, 1.0, 0x1p30));
}

struct Layer {
  const Node* node = nullptr;
  Program program;
  std::array<std::optional<Memory>, op::recurrent_feedback + 1> packed;  ///< By input.

  void add_matrix(Launch& launch, const PlanContext& plan, std::size_t input) const {
    const Shape& shape = plan[node->inputs[input]].shape;
    if (const auto& matrix = packed[input]) {
      launch.args(*matrix, cl_int2{{1, static_cast<cl_int>(shape[0])}});
    } else {
      launch.args(Slot::input(input), cl_int2{{static_cast<cl_int>(shape[1]), 1}});
    }
  }

  Status operator()(const PlanContext& plan, LaunchStep& step) const {
    const auto& op = *node->op.as<op::Recurrent>();
    const Shape& x = plan.inputs[op::recurrent_x].shape;
    const std::int64_t size = plan[node->inputs[op::recurrent_feedback]].shape[1];
    const std::int64_t rows = gate_count(op.cell) * size;
    const std::int64_t projections = x[0] * x[1] * rows;
    const Slot projected = step.scratch(projections * sizeof(float));
    const Slot state = step.scratch(x[1] * (rows + 2 * size) * sizeof(float));
    const auto input = [&](std::size_t index) { return input_slot(*node, index); };

    Launch& project = step.add(program, "project").args(projections, divisor(rows), x[2], Slot::input(0));
    add_matrix(project, plan, op::recurrent_weights);
    project.args(input(op::recurrent_bias), projected)
        .costs(static_cast<double>(projections * x[2]))
        .over(projections);

    Fault fault;
    const bool has_lengths = input(op::recurrent_lengths).has_value();
    if (has_lengths) {
      INLAY_ASSIGN(fault, step.fault(*node, text("a sequence length is outside 0 to ", x[0])));
    }
    const std::int64_t turns = turns_per_launch(step.device(), x[1], rows * size);
    for (std::int64_t first = 0; first < std::max<std::int64_t>(x[0], 1); first += turns) {
      Launch& recur = step.add(program, "recur");
      recur.args(x[0], size, op.reverse, op.clip, op.memory_clip, fault.flag, fault.code, projected);
      add_matrix(recur, plan, op::recurrent_feedback);
      const std::int64_t group = recur.group_size(rows > 64 ? 256 : 64);
      recur.args(input(op::recurrent_bias), input(op::recurrent_lengths))
          .args(has_lengths && plan.inputs[op::recurrent_lengths].type == DataType::i64)
          .args(input(op::recurrent_hidden), input(op::recurrent_memory), input(op::recurrent_peepholes),
                state)
          .args(output_slot(*node, 0), output_slot(*node, 1), output_slot(*node, 2))
          .mark_long(true)
          .over({x[1] * group}, {group});
      if (bounds_launches(step.device())) {
        // As much as a launch may have, so that it is flushed, and no more, so that it is not sliced.
        recur.args(first, std::min(first + turns, x[0]))
            .costs(turns < x[0] ? step.device().most_launch_work : 0);
      }
    }
    step.algorithm = "a work-group per sequence";
    return {};
  }
};

Result<Unit> lower(NodeId id, Lowering& lowering) {
  const Node& node = lowering.node(id);
  const auto& op = *node.op.as<op::Recurrent>();
  Source source("activations.cl");
  source.file("types.cl").file("functions.cl").file("recurrent.cl").define("GATES", gate_count(op.cell));
  source.define("RESET_FIRST", op.cell == op::Cell::gru && !op.linear_before_reset);
  source.define("COUPLED", op.coupled_gates).define("GATE(x)", call(op.gate, "x"));
  source.define("CANDIDATE(x)", call(op.candidate, "x")).define("OUTPUT(x)", call(op.output, "x"));
  if (bounds_launches(lowering.device())) source.define("IN_PARTS", 1);
  Layer layer{.node = &node};
  INLAY_ASSIGN(layer.program, lowering.context().program(source));

  std::vector<ValueId> inputs = node.inputs;
  for (const std::size_t input : {op::recurrent_weights, op::recurrent_feedback}) {
    if (!lowering.graph()[inputs[input]].is_constant()) continue;
    INLAY_ASSIGN(layer.packed[input], pack_by_columns(lowering, lowering.graph()[inputs[input]]));
    inputs[input] = no_value;
  }
  return lowering.unit({id}, std::move(inputs), make_kernel(std::move(layer)));
}

}  // namespace

std::span<const Rule> recurrent_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Recurrent>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::opencl

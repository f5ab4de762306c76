#include <algorithm>
#include <cmath>
#include <cstring>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/ops/recurrent.hpp>

#include "kernels/cpu/common/float_mode.hpp"
#include "kernels/cpu/gemm/activation.hpp"
#include "kernels/cpu/gemm/gemm.hpp"
#include "kernels/cpu/recurrent/recurrent_cell.hpp"
#include "src/backends/cpu/flushing.hpp"
#include "src/backends/cpu/general/steps.hpp"
#include "src/backends/cpu/rules.hpp"

namespace inlay::detail::cpu {
namespace {

constexpr op::RecurrentInput learned_inputs[] = {op::recurrent_weights, op::recurrent_feedback,
                                                 op::recurrent_bias, op::recurrent_peepholes};

// So many weights stay in the first-level cache from step to step.
constexpr size_t most_small_weights = size_t{7} * 1024;

bool is_subnormal(float x) { return std::fpclassify(x) == FP_SUBNORMAL; }

// A layer's weights, with each gate padded to whole vectors.
class RecurrentKernel final : public Kernel {
 public:
  RecurrentKernel(const Node& source, const Machine& runs_on)
      : node(source), layer(*source.op.as<op::Recurrent>()), machine(runs_on) {}

  Status pack(const Lowering& lowering) {
    const Graph& graph = lowering.graph();
    const auto floats = [&](op::RecurrentInput input) {
      return node.input(input) == no_value ? nullptr : graph[node.inputs[input]].as<float>();
    };
    const Value& state_weights = graph[node.inputs[op::recurrent_feedback]];
    const auto units = static_cast<size_t>(state_weights.shape[1]);
    gates = layer.cell == op::Cell::lstm ? 4 : layer.cell == op::Cell::gru ? 3 : 1;
    const auto unless_usual = [&](const Activation& activation, UnaryFunction usual) {
      return activation.function == usual ? ArrayFunction() : activation_function(machine.isa, activation);
    };
    cell = {.units = units,
            .padded_units = round_up(units, gemm_kernel(machine.isa).lanes),
            .gate = unless_usual(layer.gate, UnaryFunction::sigmoid),
            .candidate = unless_usual(layer.candidate, UnaryFunction::tanh),
            .output = unless_usual(layer.output, UnaryFunction::tanh),
            .clip = layer.clip,
            .memory_clip = layer.memory_clip,
            .coupled_gates = layer.coupled_gates,
            .reverse = layer.reverse};
    biases = padded(floats(op::recurrent_bias), 2 * gates, 1);
    if (floats(op::recurrent_peepholes) != nullptr) {
      peepholes_ = padded(floats(op::recurrent_peepholes), 3, 1);
      cell.peepholes = peepholes_.data();
    }
    INLAY_ASSIGN(weights, pack_gates(lowering, graph[node.inputs[op::recurrent_weights]], 0, gates));
    if (gates * cell.padded_units * units <= most_small_weights && !resets_first())
      return pack_small_feedback(lowering, state_weights);
    INLAY_ASSIGN(feedback, pack_gates(lowering, state_weights, 0, resets_first() ? 2 : gates));
    if (resets_first()) {
      INLAY_ASSIGN(candidate_feedback, pack_gates(lowering, state_weights, 2, 1));
    }
    return {};
  }

  bool resets_first() const { return layer.cell == op::Cell::gru && !layer.linear_before_reset; }

  bool reads_strided(size_t index, const Layout& layout) const override {
    return index == op::recurrent_x && layout.strides[2] == 1;
  }
  Planned plan(const PlanContext& context) const override;

  const Node& node;
  const op::Recurrent& layer;
  Machine machine;
  size_t gates = 0;
  CellSettings cell;
  std::vector<float> biases;
  PackedMatrix weights;
  PackedMatrix feedback;
  PackedMatrix candidate_feedback;

 private:
  // `count` gates of `depth` floats per unit; zeros if there is no source.
  std::vector<float> padded(const float* source, size_t count, size_t depth) const {
    std::vector<float> result(count * cell.padded_units * depth);
    for (size_t gate = 0; source != nullptr && gate < count; ++gate)
      std::copy_n(source + gate * cell.units * depth, cell.units * depth,
                  result.data() + gate * cell.padded_units * depth);
    return result;
  }

  INLAY_COLD Result<PackedMatrix> pack_gates(const Lowering& lowering, const Value& matrix, size_t first,
                                             size_t count) {
    const auto depth = to_size(matrix.shape[1]);
    const float* source = matrix.as<float>() + first * cell.units * depth;
    const GemmKernel& gemm = gemm_kernel(machine.isa);
    const size_t columns = count * cell.padded_units;
    const auto fill = [&](void* packed) {
      const std::vector<float> spaced =
          cell.units == cell.padded_units ? std::vector<float>() : padded(source, count, depth);
      pack_in_parallel(gemm, {spaced.empty() ? source : spaced.data(), depth, columns, 1, to_signed(depth)},
                       static_cast<float*>(packed), machine.pool);
    };
    const std::string layout =
        layout_name("gates", first, count, cell.units, cell.padded_units) + gemm.layout();
    INLAY_ASSIGN(const Memory memory,
                 lowering.pack(layout, {matrix}, gemm.packed_floats(depth, columns) * sizeof(float), fill));
    memory_.push_back(memory);
    return PackedMatrix{&gemm, memory.buffer.host<float>(), depth, columns};
  }

  Status pack_small_feedback(const Lowering& lowering, const Value& matrix) {
    const size_t row = gates * cell.padded_units;
    const auto fill = [&](void* packed) {
      const std::vector<float> spaced = padded(matrix.as<float>(), gates, cell.units);
      copy_strided(spaced.data(), {{to_signed(cell.units), to_signed(row)}, {1, to_signed(cell.units)}},
                   sizeof(float), packed);
    };
    INLAY_ASSIGN(const Memory memory, lowering.pack(layout_name("rows of gates", gates, cell.padded_units),
                                                    {matrix}, cell.units * row * sizeof(float), fill));
    memory_.push_back(memory);
    cell.feedback = memory.buffer.host<float>();
    cell.feedback_bias = biases.data() + row;
    return {};
  }

  std::vector<float> peepholes_;
  std::vector<Memory> memory_;
};

// Multiplies all inputs at once, then takes every sequence through time together.
class RecurrentStep final : public Step {
 public:
  RecurrentStep(const RecurrentKernel& kernel, const PlanContext& context)
      : kernel_(kernel),
        cells_(cell_kernels(kernel.machine.isa)),
        steps_(static_cast<size_t>(context.inputs[op::recurrent_x].shape[0])),
        batch_(static_cast<size_t>(context.inputs[op::recurrent_x].shape[1])),
        row_(kernel.gates * kernel.cell.padded_units),
        lengths_(batch_, steps_),
        length_type_(has(op::recurrent_lengths) ? context.inputs[op::recurrent_lengths].type
                                                : DataType::i32) {
    const Shape& strides = context.inputs[op::recurrent_x].strides;
    RowMap all_inputs;
    all_inputs.nest(steps_, strides[0], to_signed(batch_ * row_));
    all_inputs.nest(batch_, strides[1], to_signed(row_));
    input_plan_ = plan_gemm(kernel.weights, all_inputs);
    if (kernel.cell.feedback == nullptr)
      state_plan_ = plan_gemm(kernel.feedback, RowMap(batch_, kernel.cell.padded_units, row_));
    // The input may be another layer's decayed state. The product also adds the bias, which must survive.
    if (steps_ * batch_ * kernel.weights.depth * row_ >= least_flushed_multiplications &&
        std::ranges::none_of(kernel.biases, is_subnormal))
      in_input_product_ = Subnormals::flushed;
    algorithm = "packed recurrence";
    scratch_bytes = batch_ * ((steps_ + 1) * row_ + 3 * kernel.cell.padded_units) * sizeof(float);
  }

  Status run(const StepBuffers& buffers) override {
    const size_t padded = kernel_.cell.padded_units;
    float* hidden = buffers.scratch.host<float>();
    float* memory = hidden + batch_ * padded;
    float* fed_back = memory + batch_ * padded;
    float* from_state = fed_back + batch_ * padded;
    float* from_input = from_state + batch_ * row_;
    if (has(op::recurrent_lengths)) INLAY_TRY(read_lengths(buffers));
    std::fill_n(hidden, 2 * batch_ * padded, 0.0F);
    if (has(op::recurrent_hidden))
      copy_state(buffers.inputs[op::recurrent_hidden].host<float>(), kernel_.cell.units, hidden, padded);
    if (has(op::recurrent_memory))
      copy_state(buffers.inputs[op::recurrent_memory].host<float>(), kernel_.cell.units, memory, padded);
    std::replace_copy_if(hidden, memory, fed_back, is_subnormal, 0.0F);
    if (steps_ != 0) {
      const FloatMode mode(in_input_product_);
      input_plan_.run(kernel_.weights.product(buffers.inputs[op::recurrent_x].host<float>(), {from_input},
                                              {.bias = kernel_.biases.data()}),
                      kernel_.machine.pool);
    }
    recur({batch_, lengths_.data(), from_input, from_state, hidden, fed_back, memory,
           buffers.outputs[0].host<float>()});
    if (kernel_.node.outputs.size() > 1)
      copy_state(hidden, padded, buffers.outputs[1].host<float>(), kernel_.cell.units);
    if (kernel_.node.outputs.size() > 2)
      copy_state(memory, padded, buffers.outputs[2].host<float>(), kernel_.cell.units);
    return {};
  }

 private:
  bool has(op::RecurrentInput input) const { return kernel_.node.input(input) != no_value; }

  GemmPlan plan_gemm(const PackedMatrix& matrix, const RowMap& rows) const {
    const size_t cycles = matrix.kernel->cycles(rows.rows(), matrix.depth, matrix.columns);
    return {*matrix.kernel, rows, matrix.depth, matrix.columns, kernel_.machine.pool.threads_for(cycles)};
  }

  Status read_lengths(const StepBuffers& buffers) {
    for (size_t sequence = 0; sequence < batch_; ++sequence) {
      const std::int64_t length =
          element_as_integer(length_type_, buffers.inputs[op::recurrent_lengths].host(), to_signed(sequence));
      if (length < 0 || length > to_signed(steps_))
        return fail(ErrorCode::invalid_argument, "a sequence length of ", length, " does not fit ", steps_,
                    " steps");
      lengths_[sequence] = static_cast<size_t>(length);
    }
    std::fill_n(buffers.outputs[0].host<float>(), steps_ * batch_ * kernel_.cell.units, 0.0F);
    return {};
  }

  void copy_state(const float* from, size_t from_stride, float* to, size_t to_stride) const {
    for (size_t sequence = 0; sequence < batch_; ++sequence)
      std::memcpy(to + sequence * to_stride, from + sequence * from_stride,
                  kernel_.cell.units * sizeof(float));
  }

  // Weights that overflow a cache are read from alternate ends, so that a step starts on what the last left
  // there.
  void multiply_state(const Sequences& all, const float* bias, bool backwards) const {
    const PackedMatrix& matrix = kernel_.feedback;
    if (state_plan_.threads() > 1)
      return state_plan_.run(matrix.product(all.fed_back, {all.from_state}, {.bias = bias}),
                             kernel_.machine.pool);
    constexpr size_t band_floats = size_t{16} * 1024;
    const size_t band = round_up(ceil_div(band_floats, matrix.depth + 1), 4 * matrix.kernel->panel_columns);
    const size_t bands = ceil_div(matrix.columns, band);
    for (size_t index = 0; index < bands; ++index) {
      const size_t first = (backwards ? bands - 1 - index : index) * band;
      const PackedMatrix part{matrix.kernel, matrix.data + first * matrix.depth, matrix.depth,
                              std::min(band, matrix.columns - first)};
      part.multiply(all.fed_back, batch_, kernel_.cell.padded_units, {all.from_state + first}, row_,
                    {.bias = bias + first});
    }
  }

  void recur(const Sequences& all) const {
    const CellSettings& cell = kernel_.cell;
    const op::Cell kind = kernel_.layer.cell;
    const CellKernels::Kernel update = kernel_.resets_first()   ? cells_.gru_update
                                       : kind == op::Cell::lstm ? cells_.lstm
                                       : kind == op::Cell::gru  ? cells_.gru
                                                                : cells_.rnn;
    if (cell.feedback != nullptr) return update(cell, all, 0, steps_);
    const float* bias = kernel_.biases.data() + row_;
    const size_t candidate = 2 * cell.padded_units;
    for (size_t step = 0; step < steps_; ++step) {
      multiply_state(all, bias, step % 2 == 1);
      if (kernel_.resets_first()) {
        cells_.gru_reset(cell, all, step, step + 1);
        kernel_.candidate_feedback.multiply(all.memory, batch_, cell.padded_units,
                                            {all.from_state + candidate}, row_, {.bias = bias + candidate});
      }
      update(cell, all, step, step + 1);
    }
  }

  const RecurrentKernel& kernel_;
  const CellKernels& cells_;
  size_t steps_;
  size_t batch_;
  size_t row_;  // the floats of all gates
  std::vector<size_t> lengths_;
  DataType length_type_;
  Subnormals in_input_product_ = Subnormals::kept;
  GemmPlan input_plan_;
  GemmPlan state_plan_;
};

Planned RecurrentKernel::plan(const PlanContext& context) const {
  return std::make_unique<RecurrentStep>(*this, context);
}

Status supports(const Graph& graph, const Node& node, const Machine& machine) {
  INLAY_TRY(supports_f32(graph, node, machine));
  const auto& layer = *node.op.as<op::Recurrent>();
  for (const Activation& activation : {layer.gate, layer.candidate, layer.output}) {
    if (!activation.is_fusable())
      return fail(ErrorCode::unsupported, "there is no CPU kernel for ", layer.label(), " with ",
                  activation.label());
  }
  for (const op::RecurrentInput input : learned_inputs) {
    if (node.input(input) != no_value && !graph[node.inputs[input]].is_constant())
      return fail(ErrorCode::unsupported, "the weights of ", layer.label(), " must be constant on the CPU");
  }
  return {};
}

INLAY_COLD Result<Unit> lower(NodeId id, Lowering& lowering) {
  auto kernel = std::make_unique<RecurrentKernel>(lowering.graph().nodes[id], lowering.machine());
  INLAY_TRY(kernel->pack(lowering));
  Unit unit = lowering.unit_of(id, std::move(kernel));
  for (const op::RecurrentInput input : learned_inputs) {
    if (input < unit.inputs.size()) unit.inputs[input] = no_value;
  }
  return unit;
}

}  // namespace

std::span<const Rule> recurrent_rules() {
  static constexpr Rule rules[] = {{is_one_of<op::Recurrent>, supports, lower}};
  return rules;
}

}  // namespace inlay::detail::cpu

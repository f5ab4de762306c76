#pragma once

#include <span>
#include <vector>

#include <inlay/detail/generate/caches.hpp>
#include <inlay/detail/generate/step_graph.hpp>
#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/ops/custom.hpp>

namespace inlay::detail {

/// Evaluates what a step graph computes from positions alone, for one past and count of tokens. Masks are
/// written in too many ways to match, so they are recognised by their values.
class StepProbe {
 public:
  /// The elements of the `wanted` values are found where they can be. Without any, all shapes are. A count
  /// that the graph fixes is kept.
  StepProbe(const Graph& step, std::span<const ValueId> wanted, std::int64_t given_past,
            std::int64_t given_count)
      : past(given_past),
        count(given_count),
        values_(step.values.size()),
        needs_(step.values.size(), wanted.empty() ? Need::shape : Need::nothing) {
    for (const ValueId value : wanted) needs_[value] = Need::elements;
    for (auto node = step.nodes.rbegin(); node != step.nodes.rend(); ++node) pass_need(*node);
    for (std::size_t id = 0; id < values_.size(); ++id) {
      if (needs_[id] != Need::nothing) values_[id] = step.values[id];
    }
    give_inputs(step);
    for (const Node& node : step.nodes) {
      if (need_of(node) != Need::nothing) evaluate(node);
    }
  }

  /// Without `data` where the elements depend on more than positions, or the step would fail.
  const TensorInfo& operator[](ValueId value) const { return values_[value]; }

  /// How much room the caches have beyond the new tokens.
  static constexpr std::int64_t spare_rows = 3;

  const std::int64_t past;
  std::int64_t count;
  /// Set if some node refused its inputs.
  bool fails = false;

 private:
  enum class Need : std::uint8_t { nothing, shape, elements };

  Need need_of(const Node& node) const {
    Need need = Need::nothing;
    for (const ValueId output : node.outputs) need = std::max(need, needs_[output]);
    return need;
  }

  void pass_need(const Node& node) {
    const Need need = need_of(node);
    for (std::size_t i = 0; i < node.inputs.size() && need != Need::nothing; ++i) {
      if (node.inputs[i] == no_value) continue;
      const bool feeds_shape = i < 32 && (node.op.traits().shape_inputs >> i & 1U) != 0;
      const Need passed = feeds_shape ? Need::elements : node.op.kind() == OpKind::shape ? Need::shape : need;
      needs_[node.inputs[i]] = std::max(needs_[node.inputs[i]], passed);
    }
  }

  void give_inputs(const Graph& step) {
    const std::size_t first = context_inputs_of(step);
    const Shape& tokens = step[step.inputs[first + step_tokens].value].shape;
    if (is_number(tokens[1])) count = tokens[1];
    const std::int64_t batch = is_number(tokens[0]) ? tokens[0] : 1;
    for (const Port& port : step.inputs) {
      TensorInfo& input = values_[port.value] = step[port.value];
      for (int axis = 0; axis < input.shape.rank(); ++axis) {
        std::int64_t& dim = input.shape[axis];
        if (is_number(dim)) continue;
        dim = dim == tokens[0]                      ? batch
              : dim == tokens[1]                    ? count
              : port.name.starts_with(cache_prefix) ? past + count + spare_rows
                                                    : 1;
      }
    }
    for (const int input : {step_starts, step_past, step_goal}) {
      TensorInfo& value = values_[step.inputs[first + input].value];
      const auto list = std::make_shared<const std::vector<std::int64_t>>(
          std::min(value.shape.count(), most_elements), input == step_goal ? past + count : past);
      if (std::ssize(*list) == value.shape.count()) value.data = {list, list->data()};
    }
  }

  void evaluate(const Node& node) {
    std::vector<const TensorInfo*> inputs;
    bool known = true;
    for (const ValueId input : node.inputs) {
      inputs.push_back(input == no_value ? nullptr : &values_[input]);
      known &= input == no_value || values_[input].is_constant();
    }
    std::vector<TensorInfo> outputs;
    for (const ValueId output : node.outputs)
      outputs.push_back({values_[output].type, {}, values_[output].quantization});
    const OpKind kind = node.op.kind();
    if (kind == OpKind::control || node.op.is<op::Custom>()) return;
    if (!infer_outputs(node.op, inputs, outputs)) {
      fails = true;
      return;
    }
    const bool small = std::all_of(outputs.begin(), outputs.end(), [](const TensorInfo& output) {
      return output.shape.is_static() && output.shape.count() <= most_elements;
    });
    if (known && small && need_of(node) == Need::elements && kind != OpKind::product &&
        !outputs[0].is_constant() && !evaluate_constants(node.op, inputs, outputs))
      return;
    for (std::size_t i = 0; i < outputs.size(); ++i) values_[node.outputs[i]] = std::move(outputs[i]);
  }

  static constexpr std::int64_t most_elements = 1 << 22;

  std::vector<TensorInfo> values_;
  std::vector<Need> needs_;
};

}  // namespace inlay::detail

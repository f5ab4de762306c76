#pragma once

#include <algorithm>

#include <inlay/detail/infer/evaluate.hpp>
#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/detail/ops/numbers.hpp>
#include <inlay/detail/support/config.hpp>
#include <inlay/detail/support/immortal.hpp>
#include <inlay/detail/support/interruption.hpp>
#include <inlay/detail/tensor/limits.hpp>
#include <inlay/ops/custom.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay {

namespace detail {

/// Whether a node is worth evaluating as it is added. Larger constants wait for the folding pass, and a
/// Dequantize must stay visible to the pass that makes its reader an integer operator.
inline bool folds_at_once(const Op& op, std::span<const TensorInfo* const> inputs,
                          std::span<const TensorInfo> outputs, std::size_t values_so_far) {
  // Only the pass has a budget, so past the size of real graphs it is left all but the arithmetic on shapes.
  const std::int64_t most_elements = values_so_far < (1 << 14) ? 4096 : 128;
  if (op.kind() == OpKind::control || op.kind() == OpKind::dynamic || op.is<op::Dequantize>() ||
      op.is<op::Custom>())
    return false;
  const auto small = [&](const TensorInfo& tensor) {
    return tensor.shape.is_static() &&
           (op.kind() == OpKind::reshape || tensor.shape.count() <= most_elements);
  };
  for (const TensorInfo* input : inputs) {
    if (input != nullptr && (!input->is_constant() || !small(*input))) return false;
  }
  return std::all_of(outputs.begin(), outputs.end(), small);
}

template <class T>
T element_nearest(double value) {
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, double>) {
    return static_cast<T>(value);
  } else if constexpr (std::is_integral_v<T>) {
    return saturated<T>(value);
  } else {
    return T(static_cast<float>(value));
  }
}

/// A size that turns out to be 0 makes a Reshape copy its source's dimension, so `result` keeps a name only
/// if the source may be empty along with it: if it has that name, or a computed size, which may be a multiple
/// of it.
inline void forget_copied_names(const Graph& graph, const Shape& source, Shape& result) {
  const auto has = [](const Shape& shape, std::int64_t dim) {
    return std::find(shape.begin(), shape.end(), dim) != shape.end();
  };
  const auto is_computed = [&](std::int64_t dim) {
    return !is_number(dim) && std::none_of(graph.inputs.begin(), graph.inputs.end(), [&](const Port& port) {
      return has(graph[port.value].shape, dim);
    });
  };
  for (int axis = 0; axis < std::min(source.rank(), result.rank()); ++axis) {
    if (result[axis] < unknown_dim && !has(source, result[axis]) &&
        std::none_of(source.begin(), source.end(), is_computed))
      result[axis] = unknown_dim;
  }
}

}  // namespace detail

INLAY_INLINE void GraphBuilder::reserve(std::size_t nodes, std::size_t values) {
  graph_.nodes.reserve(nodes);
  graph_.values.reserve(values);
  producers_.reserve(values);
}

INLAY_INLINE std::int64_t GraphBuilder::dimension(std::string_view name) {
  std::vector<std::string>& names = graph_.dimension_names;
  const auto position =
      (name.empty() ? names.end() : std::find(names.begin(), names.end(), name)) - names.begin();
  if (position == std::ssize(names)) names.emplace_back(name);
  return -2 - position;
}

INLAY_INLINE ValueId GraphBuilder::push(TensorInfo info, NodeId producer) {
  for (std::int64_t& dim : info.shape) {
    if (dim == unknown_dim) dim = dimension();
  }
  graph_.values.push_back({std::move(info), {}});
  producers_.push_back(producer);
  return static_cast<ValueId>(producers_.size() - 1);
}

INLAY_INLINE ValueId GraphBuilder::placeholder() { return push({.shape = Shape::unknown_rank()}, no_node); }

INLAY_INLINE bool GraphBuilder::contains(ValueId value) const {
  return value >= 0 && static_cast<std::size_t>(value) < graph_.values.size();
}

INLAY_INLINE ValueId GraphBuilder::input(std::string name, DataType type, const Shape& shape,
                                         std::shared_ptr<const Quantization> quantization) {
  if (detail::is_too_large(type, shape)) {
    return refuse(
        fail(ErrorCode::limit_exceeded, "input '", name, "' has too many axes or elements: ", shape));
  }
  if (quantization) {
    if (const Status fits = detail::check_quantization(*quantization, type, shape); !fits)
      return refuse(fits);
  }
  TensorInfo info{type, shape, std::move(quantization)};
  std::vector<std::string>& names = graph_.dimension_names;
  for (std::int64_t& dim : info.shape) {
    if (dim < -1 - std::ssize(names)) dim = unknown_dim;
    if (dim >= unknown_dim || names[-2 - dim].empty()) continue;
    // A caller may give two sizes for one name, so nothing may be folded on their being equal.
    const auto has_it = [&](const Port& port) {
      const Shape& earlier = graph_[port.value].shape;
      return std::find(earlier.begin(), earlier.end(), dim) != earlier.end();
    };
    if (std::find(info.shape.begin(), &dim, dim) == &dim &&
        std::none_of(graph_.inputs.begin(), graph_.inputs.end(), has_it))
      continue;
    names.push_back(std::string(names[-2 - dim]));
    dim = -1 - std::ssize(names);
  }
  const ValueId value = push(std::move(info), no_node);
  graph_.values[value].name = name;
  graph_.inputs.push_back({std::move(name), value});
  return value;
}

INLAY_INLINE void GraphBuilder::output(std::string name, ValueId value) {
  if (!contains(value)) value = refuse(fail(ErrorCode::invalid_model, "output '", name, "' has no value"));
  graph_.outputs.push_back({std::move(name), value});
}

INLAY_INLINE ValueId GraphBuilder::variable(std::string name, ValueId initial) {
  if (!(*this)[initial].is_constant()) {
    return refuse(fail(ErrorCode::invalid_model, "variable '", name, "' must start as a constant"));
  }
  const Value& start = graph_[initial];
  const ValueId value = push({start.type, start.shape, start.quantization}, no_node);
  graph_.values[value].name = name;
  variables_.push_back({{std::move(name), value}, initial, value});
  return value;
}

INLAY_INLINE void GraphBuilder::assign(ValueId variable, ValueId value) {
  const auto entry = std::partition_point(variables_.begin(), variables_.end(), [&](const Variable& other) {
    return other.before.value < variable;
  });
  if (entry != variables_.end() && entry->before.value == variable && contains(value)) {
    entry->after = value;
    return;
  }
  refuse(fail(ErrorCode::invalid_model, "only a variable can be assigned, and only a value of the graph"));
}

INLAY_INLINE ValueId GraphBuilder::constant(TensorInfo tensor) {
  const auto bytes = byte_size(tensor.type, tensor.shape);
  if (!bytes || (*bytes != 0 && !tensor.is_constant())) {
    return refuse(
        fail(ErrorCode::invalid_model, "a constant needs elements and a possible shape, not ", tensor.shape));
  }
  if (!tensor.is_constant()) tensor.data = std::make_shared<const std::int64_t>();
  if (tensor.quantization) {
    const Status fits = detail::check_quantization(*tensor.quantization, tensor.type, tensor.shape);
    if (!fits) return refuse(fits);
  }
  tensor.elements = nullptr;
  return push(std::move(tensor), no_node);
}

INLAY_INLINE ValueId GraphBuilder::constant(const AnyView& tensor,
                                            std::shared_ptr<const Quantization> quantization) {
  const Result<AnyTensor> copy = AnyTensor::copy_of(tensor);
  if (!copy) return refuse(copy.status());
  return constant(TensorInfo{tensor.type, tensor.shape, std::move(quantization), copy->storage()});
}

INLAY_INLINE ValueId GraphBuilder::scalar(DataType type, double value) {
  return visit_type(type, [&]<class T>(T) {
    const T element = detail::element_nearest<T>(value);
    return constant(AnyView(type, {}, &element));
  });
}

INLAY_INLINE ValueId GraphBuilder::integers(const std::vector<std::int64_t>& list) {
  return constant(AnyView(DataType::i64, {std::ssize(list)}, list.data()));
}

INLAY_INLINE ValueId GraphBuilder::add(const Op& op, const std::vector<ValueId>& inputs) {
  return add_many(op, inputs, 1)[0];
}

INLAY_INLINE ValueId GraphBuilder::add(const Op& op, const std::vector<ValueId>& inputs,
                                       const StoredAs& stored) {
  return add_many(op, inputs, 1, {&stored, 1})[0];
}

INLAY_INLINE std::vector<ValueId> GraphBuilder::add_many(const Op& op, const std::vector<ValueId>& inputs,
                                                         int count, std::span<const StoredAs> stored) {
  const auto outputs = static_cast<std::size_t>(std::clamp(count, 0, any_count));
  if (status_) status_ = detail::check_interruption();
  if (!status_) return std::vector<ValueId>(outputs, placeholder());

  Node node{node_name_, op, inputs, {}};
  if (node.name.empty()) node.name = detail::text(op.label(), '_', graph_.nodes.size());
  while (!node.inputs.empty() && node.inputs.back() == no_value) node.inputs.pop_back();
  std::vector<const TensorInfo*> given;
  given.reserve(node.inputs.size());
  Status inferred;
  for (const ValueId input : node.inputs) {
    if (input != no_value && !contains(input))
      inferred = fail(ErrorCode::invalid_model, "an input is no value of this graph");
    given.push_back(contains(input) ? &graph_[input] : nullptr);
  }
  std::vector<TensorInfo> results(outputs);
  for (std::size_t i = 0; i < std::min(outputs, stored.size()); ++i) {
    results[i].type = stored[i].type;
    results[i].quantization = stored[i].quantization;
  }
  if (inferred) inferred = detail::infer_outputs(op, given, results);
  if (!inferred) return std::vector<ValueId>(outputs, refuse(detail::blame(inferred, node, given)));
  if (const auto* reshape = op.as<op::Reshape>(); reshape != nullptr && !reshape->allow_zero)
    detail::forget_copied_names(graph_, given[0]->shape, results[0].shape);

  const auto known = [](const TensorInfo& result) { return result.is_constant(); };
  bool folded = std::all_of(results.begin(), results.end(), known);
  // A node that fails here may lie in a branch that never runs, so it stays to fail when it does.
  if (!folded && detail::folds_at_once(op, given, results, graph_.values.size()))
    folded = detail::evaluate_constants(op, given, results).ok();

  for (TensorInfo& result : results) {
    if (folded) {
      result.elements = nullptr;
    } else {
      result.data = nullptr;
    }
    node.outputs.push_back(
        push(std::move(result), folded ? no_node : static_cast<NodeId>(graph_.nodes.size())));
  }
  if (folded) return node.outputs;
  graph_.nodes.push_back(std::move(node));
  return graph_.nodes.back().outputs;
}

INLAY_INLINE void GraphBuilder::name_value(ValueId value, std::string name) {
  if (contains(value)) graph_.values[value].name = std::move(name);
}

INLAY_INLINE const Value& GraphBuilder::operator[](ValueId value) const {
  static const detail::Immortal<Value> nothing({{.shape = Shape::unknown_rank()}, {}});
  return contains(value) ? graph_[value] : nothing.value;
}

INLAY_INLINE const Node* GraphBuilder::producer(ValueId value) const {
  return contains(value) && producers_[value] != no_node ? &graph_.nodes[producers_[value]] : nullptr;
}

INLAY_INLINE ValueId GraphBuilder::refuse(const Status& failure) {
  if (status_ && !failure) {
    Error error = failure.error();
    if (error.node.empty()) error.node = node_name_;
    status_ = std::move(error);
  }
  return placeholder();
}

INLAY_INLINE Status GraphBuilder::take_error() { return std::exchange(status_, {}); }

INLAY_INLINE Result<Graph> GraphBuilder::finish() && {
  INLAY_TRY(status_);
  for (const Variable& variable : variables_) {
    graph_.inputs.push_back(variable.before);
    graph_.outputs.push_back({variable.before.name, variable.after});
    graph_.initial_state.push_back(graph_[variable.initial]);
  }
  INLAY_TRY(validate(graph_));
  return std::move(graph_);
}

}  // namespace inlay

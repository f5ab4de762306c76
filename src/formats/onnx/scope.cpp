#include "src/formats/onnx/scope.hpp"

#include "src/formats/common/naming.hpp"
#include "src/formats/onnx/custom_node.hpp"
#include "src/formats/onnx/node_order.hpp"

namespace inlay::detail::onnx {
namespace {

std::int64_t if_narrow(std::int64_t type) {
  return type != 0 && ElementType::of(type).narrow_bits != 0 ? type : 0;
}

/// A narrow type lasts from a constant or a conversion through every operator that only moves elements.
std::int64_t narrow_type_of(const Call& call, const std::vector<Binding>& inputs, const Term& output) {
  const std::string_view name = call.node().op_type;
  if (const AttributeProto* value = call.find("value"); value != nullptr && value->tensor)
    return if_narrow(value->tensor->type);
  if (name == "Cast" || name == "BitCast") return if_narrow(call.integer("to"));
  if (name == "CastLike") return inputs[1].narrow_type;
  if (name == "QuantizeLinear")
    return call.nonempty(2) ? inputs[2].narrow_type : if_narrow(call.integer("output_dtype", 0));
  const bool moved = !inputs.empty() && inputs[0].term && inputs[0].term.type() == output.type() &&
                     name != "DequantizeLinear";
  return moved ? inputs[0].narrow_type : 0;
}

std::vector<Binding> lower_builtin(const Call& call, const Operator& builtin,
                                   const std::vector<Binding>& inputs) {
  require(call.input_count() <= builtin.max_inputs, "the node has ", call.input_count(),
          " inputs, and its operator takes at most ", builtin.max_inputs);
  call.scope().builder().name_nodes(call.name());
  if (builtin.lower_values != nullptr) return builtin.lower_values(call);
  const Terms terms = builtin.lower(call);
  std::vector<Binding> outputs;
  outputs.reserve(terms.size());
  for (const Term& term : terms) outputs.push_back({term, term ? narrow_type_of(call, inputs, term) : 0});
  for (int index = 0; index < call.output_count(); ++index) {
    if (call.wants(index) && (index >= std::ssize(terms) || !terms[index])) unsupported("output ", index);
  }
  return outputs;
}

}  // namespace

Scope::Scope(Session& session, GraphBuilder& builder, const Frame& frame)
    : session_(session), builder_(builder), frame_(frame) {
  check_nesting(frame.depth);
}

Scope Scope::nested(GraphBuilder& builder) const {
  return {session_,
          builder,
          {frame_.depth + 1, frame_.function, frame_.caller, frame_.in_subgraph || &builder != &builder_}};
}

std::string Scope::qualified(std::string_view name) const {
  // Every node of a lowering holds a copy.
  constexpr std::size_t longest = 1024;
  const std::string_view prefix = frame_.caller != nullptr ? std::string_view(frame_.caller->name()) : "";
  std::string whole = prefix.empty() ? std::string(name) : text(prefix, "/", name);
  return whole.size() > longest ? whole.substr(whole.size() - longest) : whole;
}

void Scope::define(std::string_view name, Entry entry) {
  if (name.empty()) return;
  const Term term = entry.binding.term;
  require(entries_.emplace(name, std::move(entry)).second, "'", name, "' is defined twice");
  if (term) name_tensor(builder_, term.id(), qualified(name));
}

const Binding& Scope::find(std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) malformed("'", name, "' is read, and nothing defines it");
  Entry& entry = found->second;
  if (entry.unavailable) throw Unavailable();
  if (entry.stored != nullptr) {
    const Term term(builder_, builder_.constant(session_.tensors.load(*entry.stored)));
    builder_.name_value(term.id(), std::string(name));
    entry = {.binding = {term, if_narrow(entry.stored->type)}};
  }
  return entry.binding;
}

bool Scope::has_one_reader(std::string_view name) {
  // Functions and loop bodies are lowered more than once.
  if (frame_.depth != 0) return false;
  if (readers_.empty()) {
    for (const NodeProto& node : graph_->nodes) {
      for (const std::string_view input : names_read(node)) ++readers_[input];
    }
    for (const ValueInfoProto& output : graph_->outputs) ++readers_[output.name];
  }
  return readers_[name] == 1;
}

const NodeProto* Scope::first_reader(std::string_view name) {
  if (first_readers_.empty()) {
    for (const NodeProto& node : graph_->nodes) {
      for (const std::string_view input : node.inputs) first_readers_.emplace(input, &node);
    }
  }
  return first_readers_[name];
}

Binding Scope::input_of(std::string_view name, const Callee& callee) {
  if (name.empty()) return {};
  const bool takes_stored = callee.builtin != nullptr && callee.builtin->reads_stored_integers &&
                            callee.function == nullptr && !callee.custom;
  const auto found = takes_stored ? entries_.find(name) : entries_.end();
  const TensorProto* stored = found != entries_.end() ? found->second.stored : nullptr;
  if (stored == nullptr || stored->sparse_indices) return find(name);
  const ElementType type = ElementType::of(stored->type);
  return type.bits() <= 8 && type.held_as != DataType::boolean ? Binding{.unread = stored} : find(name);
}

std::vector<Binding> Scope::lower(const GraphProto& graph) {
  graph_ = &graph;
  session_.spend(own_size(graph));
  for (const TensorProto& initializer : graph.initializers) {
    // For an input that is given, it is only the default.
    const auto known = entries_.find(initializer.name);
    if (known == entries_.end() || known->second.stored != nullptr)
      define(initializer.name, {.stored = &initializer});
  }
  for (const std::size_t index : node_order(graph)) {
    lower_node(graph.nodes[index], qualified(node_name(graph, index)));
  }
  std::vector<Binding> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueInfoProto& output : graph.outputs) outputs.push_back(find(output.name));
  return outputs;
}

void Scope::lower_node(const NodeProto& node, const std::string& name) {
  const Callee callee = session_.resolve(node, frame_.function);
  Bindings inputs;
  Bindings outputs;
  try {
    if (callee.function != nullptr || callee.builtin != nullptr || callee.custom) {
      for (const std::string_view input : node.inputs) inputs.push_back(input_of(input, callee));
      outputs = outputs_of(node, name, callee, inputs);
    }
  } catch (const Unavailable&) {
    outputs.clear();
  } catch (const Misfit&) {
    throw;
  } catch (const Refusal& refusal) {
    Error error = refusal.error();
    if (error.code != ErrorCode::unsupported) {
      if (error.node.empty()) error.node = name;
      if (error.node == name) error.op = node.op_type;
      // What is wrong with the file itself is wrong whether the node runs or not.
      if (error.code == ErrorCode::invalid_model && error.node == name && !inputs.empty() &&
          inputs.size() == node.inputs.size() && !error.message.starts_with("attribute '"))
        throw Misfit(std::move(error));
      throw Refusal(std::move(error));
    }
    session_.missing_features.add(need_of(node, callee.opset, error.message), name);
  }
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    if (index < outputs.size()) {
      bind(node.outputs[index], std::move(outputs[index]));
    } else {
      bind_unavailable(node.outputs[index]);
    }
  }
}

Bindings Scope::outputs_of(const NodeProto& node, const std::string& name, const Callee& callee,
                           const Bindings& inputs) {
  const Call call(*this, node, name, callee.opset, inputs);
  if (callee.custom) return lower_custom(call, callee.custom);
  std::vector<Binding> outputs = callee.function != nullptr ? expand_function(call, *callee.function, inputs)
                                                            : lower_builtin(call, *callee.builtin, inputs);
  for (int index = static_cast<int>(outputs.size()); index < call.output_count(); ++index) {
    require(!call.wants(index), "the node has more outputs than its operator");
  }
  return outputs;
}

std::vector<Binding> Scope::expand_function(const Call& call, const FunctionProto& function,
                                            const std::vector<Binding>& inputs) {
  const std::vector<ValueInfoProto>& parameters = function.body.inputs;
  require(inputs.size() <= parameters.size(), "the node has more inputs than its function");
  Scope body(session_, builder_, {frame_.depth + 1, &function, &call, frame_.in_subgraph});
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    body.bind(parameters[index].name, index < inputs.size() ? inputs[index] : Binding());
  }
  return body.lower(function.body);
}

}  // namespace inlay::detail::onnx

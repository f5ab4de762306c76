#include "src/formats/tflite/scope.hpp"

#include <algorithm>

#include <inlay/detail/tensor/limits.hpp>

#include "src/formats/common/naming.hpp"
#include "src/formats/tflite/custom_node.hpp"
#include "src/formats/tflite/file/builtins.hpp"

namespace inlay::detail::tflite {
namespace {

/// Work is counted in tensors, operators and their connections.
constexpr std::size_t base_work = 200'000;
constexpr std::size_t work_per_file_item = 16;

std::size_t work_of(const FileSubgraph& subgraph) {
  std::size_t work = 1 + subgraph.tensors.size() + subgraph.inputs.size() + subgraph.outputs.size();
  for (const FileOperator& op : subgraph.operators) work += 1 + op.inputs.size() + op.outputs.size();
  return work;
}

/// Only these take or give resources, and only they may have no outputs.
bool is_control(const OperatorRule& rule) {
  const auto rules = control_rules();
  return std::any_of(rules.begin(), rules.end(), [&](const auto& other) { return other.name == rule.name; });
}

void check_inputs(const OperatorRule& rule, const std::vector<Binding>& inputs) {
  for (const Binding& input : inputs) {
    if (input.imaginary && rule.complex == Complex::refused) unsupported("on complex numbers");
    if (input.value && !input.value.shape().has_rank()) unsupported("on a tensor of unknown rank");
    if (!input.variable.empty() && !is_control(rule)) unsupported("on a resource");
  }
}

}  // namespace

std::string variable_tensor_name(int subgraph, std::int32_t tensor) {
  return text("tensor ", tensor, " of subgraph ", subgraph);
}

Shape changing_shape(const FileTensor& tensor, const Shape& default_shape) {
  const auto& declared =
      tensor.shape_signature.size() == tensor.shape.size() ? tensor.shape_signature : tensor.shape;
  Shape shape = default_shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (declared[axis] < 0) shape[axis] = unknown_dim;
  }
  return shape;
}

Import::Import(const FileModel& file, const SharedBytes& bytes, const CustomOperators& operators)
    : file_(file),
      operators_(operators),
      tensors_(file, bytes),
      rules_(supported_operators()),
      work_left_(base_work) {
  for (const FileSubgraph& subgraph : file.subgraphs) work_left_ += work_per_file_item * work_of(subgraph);
}

const OperatorRule* Import::find_rule(const FileOperator& op) const {
  if (find_registered(operators_, op)) return &registered_rule();
  const auto rule = std::ranges::find(rules_, op.name, &OperatorRule::name);
  if (rule == rules_.end()) return nullptr;
  // Builtins are named in capitals. A custom operator that borrows such a name means something else.
  const bool capitals =
      std::none_of(op.name.begin(), op.name.end(), [](char c) { return c >= 'a' && c <= 'z'; });
  return capitals == (op.code != custom_code) ? &*rule : nullptr;
}

const FileSubgraph* Import::subgraph(int index) const {
  if (index < 0 || index >= std::ssize(file_.subgraphs))
    malformed("the model refers to subgraph ", index, " but has ", file_.subgraphs.size());
  return &file_.subgraphs[index];
}

std::vector<Binding> Import::call(int subgraph, const std::vector<Binding>& arguments, GraphBuilder& builder,
                                  Variables& variables) {
  const FileSubgraph* callee = this->subgraph(subgraph);
  if (std::find(callers_.begin(), callers_.end(), subgraph) != callers_.end())
    malformed("subgraph ", subgraph, " calls itself");
  if (std::ssize(callers_) > max_nesting) over_limit("subgraphs nest deeper than the limit of ", max_nesting);
  spend(work_of(*callee));
  callers_.push_back(subgraph);
  struct Leave {
    std::vector<int>& callers;
    ~Leave() { callers.pop_back(); }
  } const leave{callers_};
  return Scope(*this, subgraph, builder, variables).lower(arguments);
}

void Import::spend(std::size_t work) {
  if (work > work_left_) {
    over_limit("the model's subgraphs expand to more than ", work_per_file_item, " times its size");
  }
  work_left_ -= work;
}

Scope::Scope(Import& import, int subgraph, GraphBuilder& builder, Variables& variables)
    : import_(import),
      index_(subgraph),
      subgraph_(import.file().subgraphs[subgraph]),
      builder_(builder),
      variables_(variables),
      bindings_(subgraph_.tensors.size()) {}

std::vector<Binding> Scope::lower(const std::vector<Binding>& arguments) {
  if (arguments.size() != subgraph_.inputs.size()) {
    malformed("subgraph ", index_, " takes ", subgraph_.inputs.size(), " inputs, not ", arguments.size());
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) bindings_[subgraph_.inputs[i]] = arguments[i];
  for (const FileOperator& op : subgraph_.operators) lower_operator(op);
  std::vector<Binding> outputs;
  for (const std::int32_t tensor : subgraph_.outputs) {
    outputs.push_back(read(tensor));
  }
  return outputs;
}

void Scope::lower_operator(const FileOperator& op) {
  std::string name(op.outputs.empty() ? "" : subgraph_.tensors[op.outputs[0]].name);
  if (name.empty()) name = text(title_of(op), "_", &op - subgraph_.operators.data());
  builder_.name_nodes(name);

  try {
    const OperatorRule* rule = import_.find_rule(op);
    if (rule == nullptr) unsupported("");
    attempt(op, *rule);
  } catch (const Refusal& refusal) {
    Error error = refusal.error();
    if (error.code == ErrorCode::unsupported) {
      const std::string reason = error.message.empty() ? "" : text(" (", error.message, ")");
      const std::string need = text(title_of(op), " version ", op.version, reason);
      if (op.code == custom_code && import_.find_rule(op) == nullptr) {
        import_.missing_features().add_custom(need, name);
      } else {
        import_.missing_features().add(need, name);
      }
    }
    // Once something is missing, other errors may only be its echoes.
    if (!import_.missing_features().empty() && error.code != ErrorCode::limit_exceeded) return stand_in(op);
    if (error.code == ErrorCode::invalid_argument) error.code = ErrorCode::invalid_model;
    if (error.node.empty()) error.node = name;
    if (error.node == name) error.op = title_of(op);
    throw Refusal(error);
  }
}

void Scope::attempt(const FileOperator& op, const OperatorRule& rule) {
  if (op.code != custom_code) {
    const int newest = find_builtin(op.code)->newest_version;
    if (op.version > newest) unsupported("the newest known version is ", newest);
  }
  if (op.outputs.empty() && !is_control(rule)) malformed("it has no output");
  std::vector<Binding> inputs(op.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (op.inputs[i] == no_tensor) continue;
    inputs[i] = read(op.inputs[i]);
  }
  check_inputs(rule, inputs);
  std::vector<Binding> outputs = apply(rule, op, inputs);

  const auto complex = [](const Binding& input) { return static_cast<bool>(input.imaginary); };
  if (rule.complex == Complex::by_parts && std::any_of(inputs.begin(), inputs.end(), complex)) {
    for (Binding& input : inputs) {
      if (input.imaginary) input.value = input.imaginary;
    }
    const std::vector<Binding> imaginary = apply(rule, op, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].imaginary = imaginary[i].value;
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) write(op.outputs[i], outputs[i]);
}

std::vector<Binding> Scope::apply(const OperatorRule& rule, const FileOperator& op,
                                  std::vector<Binding> inputs) {
  std::vector<TensorInfo> declared;
  for (const std::int32_t tensor : op.outputs) {
    declared.push_back(import_.tensors().describe(subgraph_, tensor));
  }
  Lowering node(*this, op, std::move(inputs), std::move(declared));
  rule.lower(node);
  return node.outputs();
}

Binding Scope::read(std::int32_t tensor) {
  if (bindings_[tensor]) return *bindings_[tensor];
  if (const Term* variable = variable_tensor(tensor)) return Binding{*variable};
  TensorInfo info = import_.tensors().describe(subgraph_, tensor);
  const std::string_view name = subgraph_.tensors[tensor].name;
  if (!info.is_constant()) malformed("tensor '", name, "' is read before anything writes it");
  const Term constant(builder_, builder_.constant(std::move(info)));
  builder_.name_value(constant.id(), std::string(name));
  return bindings_[tensor].emplace(Binding{constant});
}

void Scope::write(std::int32_t index, Binding binding) {
  const FileTensor& tensor = subgraph_.tensors[index];
  if (bindings_[index]) malformed("tensor '", tensor.name, "' is written twice");
  if (tensor.is_complex() != static_cast<bool>(binding.imaginary))
    unsupported("with this mix of real and complex tensors");
  if (binding.value && !binding.value.shape().has_rank() && tensor.has_rank) {
    const auto rank = std::ssize(tensor.shape);
    const Term sizes = reshape(dims(binding.value), {rank});
    binding.value = reshape(binding.value, {sizes});
    if (binding.imaginary) binding.imaginary = reshape(binding.imaginary, {sizes});
  }
  if (binding.value) name_tensor(builder_, binding.value.id(), std::string(tensor.name));
  if (binding.value && variable_tensor(index)) {
    update_variable_tensor(index, binding.value);
  } else {
    bindings_[index] = std::move(binding);
  }
}

void Scope::stand_in(const FileOperator& op) {
  for (const std::int32_t index : op.outputs) {
    Binding& binding = bindings_[index].emplace();
    const auto info = import_.tensors().describe_if_supported(subgraph_, index);
    if (!info) continue;
    const FileTensor& tensor = subgraph_.tensors[index];
    const Shape shape = changing_shape(tensor, info->shape);
    binding.value = {builder_, builder_.input("", info->type, shape, info->quantization)};
    if (tensor.is_complex()) binding.imaginary = binding.value;
  }
}

Term* Scope::variable_tensor(std::int32_t tensor) {
  if (!subgraph_.tensors[tensor].is_variable) return nullptr;
  const auto found = variables_.find(variable_tensor_name(index_, tensor));
  return found == variables_.end() ? nullptr : &found->second;
}

void Scope::update_variable_tensor(std::int32_t tensor, const Term& value) {
  Term* variable = variable_tensor(tensor);
  if (variable == nullptr) return;
  const Shape shape = variable->shape();
  const Term stored = in_form(value, variable->form());
  *variable = stored.shape() == shape ? stored : reshape(stored, {dims(*variable)});
}

}  // namespace inlay::detail::tflite

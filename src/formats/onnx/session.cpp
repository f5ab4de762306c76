#include "src/formats/onnx/session.hpp"

#include <algorithm>

#include "src/formats/common/refusal.hpp"
#include "src/formats/onnx/versions.hpp"

namespace inlay::detail::onnx {
namespace {

constexpr std::size_t max_domains = 1000;

std::int64_t version_of(const Opsets& opsets, std::string_view domain) {
  if (opsets.size() > max_domains) over_limit("the model imports more than ", max_domains, " domains");
  std::int64_t version = 0;
  for (const auto& [name, number] : opsets) {
    if (name == domain) version = number;
  }
  return version;
}

void check_node_count(std::int64_t nodes) {
  if (nodes > max_nodes) over_limit("the model expands to more than ", max_nodes, " nodes");
}

std::string what_is_lacking(const Operator& builtin, const NodeProto& node, std::int64_t opset) {
  if (opset < builtin.since) return text("an opset older than ", builtin.since);
  if (const std::int64_t implemented = implemented_opset(node.domain); opset > implemented) {
    // Nothing says what an opset beyond the table changes.
    const std::int64_t newest = newest_opset(node.domain);
    if (opset > newest) return text("an opset newer than ", newest);
    const std::int64_t version = operator_version(node.domain, node.op_type, opset);
    if (version > implemented) return text("the changes of opset ", version);
  }
  for (const AttributeProto& attribute : node.attributes) {
    // The specification leaves names with two underscores to tools.
    if (!attribute.name.starts_with("__") && !has_word(builtin.attributes, attribute.name)) {
      return text("the attribute '", attribute.name, "'");
    }
  }
  return {};
}

}  // namespace

Session::Session(const ModelProto& model, TensorLoader loader, const CustomOperators& operators)
    : tensors(std::move(loader)), model_(model), operators_(operators) {
  for (const FunctionProto& function : model.functions) {
    const bool fresh =
        functions_.insert({{function.domain, function.body.name, function.overload}, &function}).second;
    require(fresh, "the function '", function.body.name, "' is defined twice");
  }
}

Callee Session::resolve(const NodeProto& node, const FunctionProto* within) const {
  Callee callee;
  if (within != nullptr) callee.opset = version_of(within->opsets, node.domain);
  if (callee.opset == 0) callee.opset = version_of(model_.opsets, node.domain);
  callee.custom = find_custom(operators_, node.domain, node.op_type);
  if (callee.custom) return callee;
  if (const auto found = functions_.find({node.domain, node.op_type, node.overload});
      found != functions_.end()) {
    callee.function = found->second;
  } else if (const Operator* builtin = find_operator(node.domain, node.op_type)) {
    // ONNX Runtime's tools do not always import their own domain, which has only ever had one version.
    if (callee.opset == 0 && node.domain == microsoft) callee.opset = 1;
    require(callee.opset != 0, "the model does not say which opset it uses");
    callee.lacking = what_is_lacking(*builtin, node, callee.opset);
    if (callee.lacking.empty()) callee.builtin = builtin;
  }
  return callee;
}

void Session::spend(std::int64_t nodes) { check_node_count(spent_ += nodes); }

std::int64_t Session::expanded_size(const GraphProto& graph, const FunctionProto* within, int depth) {
  check_nesting(depth);
  std::int64_t size = own_size(graph);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const NodeProto& node = graph.nodes[index];
    const Callee callee = resolve(node, within);
    if (callee.function != nullptr) {
      const auto [known, fresh] = function_sizes_.emplace(callee.function, -1);
      if (fresh) known->second = expanded_size(callee.function->body, callee.function, depth + 1);
      require(known->second >= 0, "the function '", node.op_type, "' calls itself");
      size += known->second;
    } else if (callee.builtin == nullptr && !callee.custom) {
      missing_features.add_custom(need_of(node, callee.opset, callee.lacking), node_name(graph, index));
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) size += expanded_size(*attribute.graph, within, depth + 1);
    }
    check_node_count(size);
  }
  return size;
}

std::int64_t own_size(const GraphProto& graph) {
  constexpr std::int64_t entries_per_node = 32;
  std::size_t entries = graph.inputs.size() + graph.outputs.size() + graph.initializers.size();
  for (const NodeProto& node : graph.nodes) {
    entries += node.inputs.size() + node.outputs.size() + node.attributes.size();
    // A forest may have millions of nodes, and is one of Inlay's. It counts itself where it can be repeated.
    if (node.domain == machine_learning && node.op_type.starts_with("TreeEnsemble")) continue;
    for (const AttributeProto& attribute : node.attributes) {
      entries += attribute.integers.size() + attribute.reals.size() + attribute.texts.size();
    }
  }
  return std::max<std::int64_t>(std::ssize(graph.nodes),
                                static_cast<std::int64_t>(entries) / entries_per_node);
}

std::string node_name(const GraphProto& graph, std::size_t index) {
  const NodeProto& node = graph.nodes[index];
  return node.name.empty() ? text(node.op_type, "_", index) : std::string(node.name);
}

void check_nesting(int depth) {
  if (depth > max_nesting) over_limit("subgraphs and functions are nested more than ", max_nesting, " deep");
}

std::string need_of(const NodeProto& node, std::int64_t opset, const std::string& detail) {
  const std::string_view domain = node.domain.empty() ? "ai.onnx" : node.domain;
  const std::string version = opset > 0 ? text(" opset ", opset) : ", which the model does not import";
  return text(node.op_type, " (", domain, version, ")", detail.empty() ? "" : " with ", detail);
}

}  // namespace inlay::detail::onnx

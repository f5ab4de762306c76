#include "src/tflite/missing.hpp"

#include <algorithm>

#include "src/tflite/builtins.hpp"

namespace inlay::detail::tflite {
namespace {

constexpr std::size_t most_nodes_named = 5;
/// Names come from the file, and every node repeats its operator's.
constexpr std::size_t longest_name = 200;

}  // namespace

void Missing::add(const FileOperator& op, const std::string& node, const std::string& reason) {
  std::string need = text(operator_title(op), " version ", op.version);
  if (!reason.empty()) need += text(" (", reason, ")");
  std::vector<std::string>& nodes = nodes_by_need_[need];
  // A subgraph may be lowered several times.
  if (nodes.size() <= most_nodes_named && std::find(nodes.begin(), nodes.end(), node) == nodes.end())
    nodes.push_back(node);
}

void Missing::add_port(const std::string& name, const std::string& reason) {
  nodes_by_need_.try_emplace(text("the input or output '", name, "' (", reason, ")"));
}

Status Missing::report() const {
  std::string needs;
  for (const auto& [need, nodes] : nodes_by_need_) {
    needs += text(needs.empty() ? "" : "; ", need);
    if (!nodes.empty()) needs += nodes.size() == 1 ? " at node " : " at nodes ";
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      needs += i == most_nodes_named ? " and others" : text(i == 0 ? "'" : ", '", nodes[i], "'");
    }
  }
  return unsupported("the model uses unsupported parts of TFLite: ", needs);
}

std::string operator_title(const FileOperator& op) {
  if (op.code == custom_code) return text("custom operator ", op.name.substr(0, longest_name));
  return op.name.empty() ? text("builtin operator ", op.code) : std::string(op.name);
}

}  // namespace inlay::detail::tflite

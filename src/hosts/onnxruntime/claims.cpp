#include "src/hosts/onnxruntime/claims.hpp"

#include <algorithm>
#include <set>

#include <inlay/detail/support/log.hpp>

#include "src/formats/onnx/operators.hpp"
#include "src/hosts/common/claims.hpp"
#include "src/hosts/onnxruntime/subgraph.hpp"

namespace inlay::detail::hosts::ort {
namespace {

/// Calls `visit` for a node and for every node inside it.
void for_each_within(const Api& api, const OrtNode* node, FunctionRef<void(const OrtNode*)> visit) {
  visit(node);
  for (const auto& [name, graph] : api.subgraphs(node)) {
    for (const OrtNode* inner : api.list(Graph_GetNumNodes, Graph_GetNodes, graph))
      for_each_within(api, inner, visit);
  }
}

/// What the operators' names alone tell against a node, or one inside it; empty if nothing.
std::string first_obstacle(const Api& api, const OrtNode* node, const HostOptions& options) {
  std::string obstacle;
  for_each_within(api, node, [&](const OrtNode* inner) {
    if (!obstacle.empty()) return;
    const std::string op = api.get(Node_GetOperatorType, inner);
    const char* provider = api.get(Node_GetEpName, inner);
    if (std::ranges::count(options.keep, op) + std::ranges::count(options.keep, api.name_of(inner)) != 0) {
      obstacle = "option 'host.keep' names it";
    } else if (provider != nullptr && *provider != '\0') {
      obstacle = text(provider, " has taken ", inner == node ? "it" : "a part of it");
    } else if (onnx::find_operator(api.get(Node_GetDomain, inner), op) == nullptr) {
      obstacle = "Inlay does not support " + op;
    }
  });
  return obstacle;
}

class Claims {
 public:
  Claims(const Api& api, const OrtGraph* graph, const HostOptions& options) : api_(api), graph_(graph) {
    for (const OrtNode* handle : api.list(Graph_GetNumNodes, Graph_GetNodes, graph)) {
      const int index = static_cast<int>(nodes_.size());
      const Entry& node =
          nodes_.emplace_back(Entry{handle, api.values_read(handle), api.values_written(handle)});
      for (const ValueInfo& value : node.inputs) readers_.emplace(value.name, index);
      for (const ValueInfo& value : node.outputs) writers_.emplace(value.name, index);
      for_each_within(api, handle, [&](const OrtNode* inner) { names_.emplace(api.name_of(inner), index); });
      if (std::string obstacle = first_obstacle(api, handle, options); !obstacle.empty()) {
        left_[index] = std::move(obstacle);
      } else if (const Status written = attempt([&] { check_writable(api, handle); }); !written) {
        left_[index] = written.error().message;
      }
    }
    for (ValueInfo& value : api.values(Graph_GetNumOutputs, Graph_GetOutputs, graph))
      graph_outputs_.insert(std::move(value.name));
    sort_nodes();
  }

  std::vector<std::vector<const OrtNode*>> decide(const LogSink& log) {
    std::set<Group> checked;
    const auto check_once = [&](const Group& group) {
      if (checked.insert(group).second) check(group);
    };
    std::vector<std::vector<const OrtNode*>> claimed;
    for (const Group& group : settle(
             left_, [&] { return make_groups(); }, check_once))
      claimed.push_back(handles_of(group));
    for (const auto& [node, reason] : left_)
      log_line_to(log, LogLevel::info, "node '", api_.name_of(nodes_[node].handle), "' is left: ", reason);
    log_line_to(log, LogLevel::info, "takes ", nodes_.size() - left_.size(), " of ", nodes_.size(),
                " nodes, in ", claimed.size(), claimed.size() == 1 ? " partition" : " partitions");
    return claimed;
  }

 private:
  struct Entry {
    const OrtNode* handle;
    std::vector<ValueInfo> inputs;
    std::vector<ValueInfo> outputs;
    /// A node for each edge.
    std::vector<int> sources;
    std::vector<int> sinks;
  };

  /// ONNX Runtime promises no order.
  void sort_nodes() {
    std::vector<std::size_t> waiting;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      for (const ValueInfo& value : nodes_[index].inputs) {
        const auto writer = writers_.find(value.name);
        if (writer == writers_.end()) continue;
        nodes_[index].sources.push_back(writer->second);
        nodes_[writer->second].sinks.push_back(index);
      }
      waiting.push_back(nodes_[index].sources.size());
      if (waiting.back() == 0) order_.push_back(index);
    }
    for (std::size_t next = 0; next < order_.size(); ++next) {
      for (const int sink : nodes_[order_[next]].sinks) {
        if (--waiting[sink] == 0) order_.push_back(sink);
      }
    }
  }

  /// A node's group is the most times that a path to it passes from Inlay to ONNX Runtime, so no path leaves
  /// a group and comes back.
  std::vector<Group> make_groups() {
    std::vector<int> levels(nodes_.size());
    for (const int node : order_) {
      for (const int source : nodes_[node].sources)
        levels[node] =
            std::max(levels[node], levels[source] + (left_.contains(node) && !left_.contains(source)));
    }
    // Quantised weights and activations are widened beside the node that reads them, which can then be fused.
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      const Entry& entry = nodes_[*node];
      if (left_.contains(*node) || entry.sinks.empty() || !follows_its_reader(entry)) continue;
      if (std::ranges::any_of(entry.sinks, [&](int sink) { return left_.contains(sink); })) continue;
      levels[*node] = levels[std::ranges::min(entry.sinks, {}, [&](int sink) { return levels[sink]; })];
    }
    std::map<int, Group> by_level;
    for (const int node : order_) {
      if (!left_.contains(node)) by_level[levels[node]].push_back(node);
    }
    std::vector<Group> groups;
    for (auto& [level, group] : by_level) groups.push_back(std::move(group));
    return groups;
  }

  bool follows_its_reader(const Entry& node) const {
    return std::string_view(api_.get(Node_GetOperatorType, node.handle)) == "DequantizeLinear";
  }

  std::vector<const OrtNode*> handles_of(const Group& group) const {
    std::vector<const OrtNode*> handles;
    for (const int node : group) handles.push_back(nodes_[node].handle);
    return handles;
  }

  void check(const Group& group) {
    const std::set members(group.begin(), group.end());
    const std::size_t before = left_.size();
    std::vector<ValueInfo> outputs;
    for (const int node : group) {
      const auto check_port = [&](const ValueInfo& value) {
        if (!value.can_be_port())
          left_.emplace(node, text("'", value.name, "' is of a type that cannot be Inlay's input or output"));
      };
      for (const ValueInfo& value : nodes_[node].inputs) {
        const auto writer = writers_.find(value.name);
        const bool is_inside = writer != writers_.end() && members.contains(writer->second);
        if (!is_inside && !api_.get(ValueInfo_IsConstantInitializer, value.handle)) check_port(value);
      }
      for (const ValueInfo& value : nodes_[node].outputs) {
        const auto [first, last] = readers_.equal_range(value.name);
        if (graph_outputs_.contains(value.name) ||
            std::any_of(first, last, [&](const auto& reader) { return !members.contains(reader.second); }))
          check_port(outputs.emplace_back(value));
      }
    }
    if (left_.size() != before) return;
    const auto import = [&](Needs& lacking) {
      const Subgraph subgraph(api_, graph_, handles_of(group), outputs);
      const std::vector<std::size_t> fed = subgraph.required_inputs();
      subgraph.import(fed, subgraph.declared_shapes(fed), &lacking);
    };
    try_import(group, names_, import, left_);
  }

  const Api& api_;
  const OrtGraph* graph_;
  std::vector<Entry> nodes_;
  std::vector<int> order_;
  NodesByName names_;
  /// By value.
  std::multimap<std::string, int> readers_;
  std::map<std::string, int> writers_;
  std::set<std::string> graph_outputs_;
  LeftNodes left_;
};

}  // namespace

std::vector<std::vector<const OrtNode*>> claim(const Api& api, const OrtGraph* graph,
                                               const HostOptions& options) {
  // ONNX Runtime offers branches and bodies first. Taking any of one would rule out taking its If or Loop
  // whole.
  const OrtNode* parent = api.get(Graph_GetParentNode, graph);
  if (parent != nullptr && first_obstacle(api, parent, options).empty()) return {};
  return Claims(api, graph, options).decide(options.inlay.log);
}

}  // namespace inlay::detail::hosts::ort

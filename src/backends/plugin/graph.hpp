#pragma once

#include <deque>
#include <string>
#include <vector>

#include <inlay/plugin.h>
#include <inlay/detail/graph/graph.hpp>
#include <inlay/ops/custom.hpp>

namespace inlay::detail {

/// Points into `shape` and `data`.
InlayTensor plugin_tensor(DataType type, const Shape& shape, const void* data);

/// A graph in the structs of <inlay/plugin.h>. They point into this object and into the graph.
class PluginGraph {
 public:
  explicit PluginGraph(const Graph& graph);
  PluginGraph(const PluginGraph&) = delete;
  PluginGraph& operator=(const PluginGraph&) = delete;

  const InlayNode* add(const Node& node);
  /// With the nodes added so far.
  InlayRegion region() const;

 private:
  struct NodeParts {
    InlayNode node{};
    std::string op;
    std::vector<const InlayTensor*> inputs;
    std::vector<const InlayTensor*> outputs;
    std::vector<Attribute> fields;
    std::vector<std::vector<const char*>> texts;
    std::vector<InlayAttribute> attributes;
    std::vector<const InlayAttribute*> attribute_list;
  };

  std::vector<InlayTensor> tensors_;
  std::vector<const InlayTensor*> tensor_list_;
  std::vector<const InlayTensor*> inputs_;
  std::vector<const InlayTensor*> outputs_;
  std::deque<NodeParts> nodes_;
  std::vector<const InlayNode*> node_list_;
};

}  // namespace inlay::detail

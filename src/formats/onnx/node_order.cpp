#include "src/formats/onnx/node_order.hpp"

#include <unordered_map>

#include "src/formats/common/refusal.hpp"
#include "src/formats/onnx/session.hpp"

namespace inlay::detail::onnx {

std::vector<std::size_t> node_order(const GraphProto& graph) {
  const std::size_t count = graph.nodes.size();
  std::unordered_map<std::string_view, std::size_t> producers;
  for (std::size_t index = 0; index < count; ++index) {
    for (const std::string_view name : graph.nodes[index].outputs) {
      require(name.empty() || producers.emplace(name, index).second, "'", name, "' is defined twice");
    }
  }

  enum class State : std::uint8_t { waiting, open, placed };
  struct Visit {
    std::size_t node;
    Names unread;
  };
  std::vector<State> states(count, State::waiting);
  // An explicit stack, since a chain of nodes can be as long as the model.
  std::vector<Visit> stack;
  const auto visit = [&](std::size_t node) {
    if (states[node] == State::open)
      malformed("the graph has a cycle through node '", node_name(graph, node), "'");
    if (states[node] == State::placed) return;
    states[node] = State::open;
    stack.push_back({node, names_read(graph.nodes[node])});
  };

  std::vector<std::size_t> order;
  for (std::size_t root = 0; root < count; ++root) {
    visit(root);
    while (!stack.empty()) {
      Visit& top = stack.back();
      if (top.unread.empty()) {
        states[top.node] = State::placed;
        order.push_back(top.node);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(top.unread.back());
      top.unread.pop_back();
      if (producer != producers.end()) visit(producer->second);
    }
  }
  return order;
}

}  // namespace inlay::detail::onnx

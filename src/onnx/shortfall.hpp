#pragma once

#include <map>
#include <string>
#include <vector>

#include <inlay/result.hpp>

#include "src/onnx/proto.hpp"

namespace inlay::detail::onnx {

/// Everything that a model needs and Inlay lacks.
class Shortfall {
 public:
  /// `detail` is empty if the whole operator is missing.
  void add(const NodeProto& node, std::int64_t opset, const std::string& node_name,
           const std::string& detail);
  /// Something that belongs to no node.
  void add(const std::string& need) { nodes_by_need_[need]; }

  bool empty() const { return nodes_by_need_.empty(); }
  Status report() const;

 private:
  std::map<std::string, std::vector<std::string>> nodes_by_need_;
};

}  // namespace inlay::detail::onnx

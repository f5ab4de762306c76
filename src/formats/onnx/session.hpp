#pragma once

#include <array>
#include <map>

#include <inlay/detail/graph/constant_memo.hpp>
#include <inlay/ops/custom.hpp>

#include "src/formats/common/missing_features.hpp"
#include "src/formats/onnx/operators.hpp"
#include "src/formats/onnx/proto.hpp"
#include "src/formats/onnx/tensors.hpp"

namespace inlay::detail::onnx {

class Subgraph;

/// What a node calls: an operator of the application's, one of the model's functions, one of Inlay's
/// operators, or none.
struct Callee {
  std::int64_t opset = 0;
  std::shared_ptr<const CustomOperator> custom;
  const FunctionProto* function = nullptr;
  const Operator* builtin = nullptr;
  /// If none, and Inlay does have an operator of that name: what it lacks.
  std::string lacking;
};

/// What all the graphs of one model share while it is imported.
class Session {
 public:
  Session(const ModelProto& model, TensorLoader loader, const CustomOperators& operators);

  /// `within` is the function that holds the node, if any.
  Callee resolve(const NodeProto& node, const FunctionProto* within) const;
  /// Notes every operator that is missing from the graph, its subgraphs and the functions that they call, and
  /// refuses a model that would expand past the limits.
  void survey(const GraphProto& graph) { expanded_size(graph, nullptr, 0); }
  /// Counts work that the survey cannot foresee against the limit on nodes.
  void spend(std::int64_t nodes);

  TensorLoader tensors;
  /// Constants that lowerings have made from others, each with its value in the graph that last used it.
  ConstantMemo<std::pair<TensorInfo, ValueId>> derived;
  MissingFeatures missing_features;
  /// Those under construction.
  std::map<const GraphBuilder*, Subgraph*> subgraphs;
  /// For the next random operator in a subgraph that has none. It is below those of the main graph.
  std::int64_t next_seed = -(std::int64_t{1} << 32);

 private:
  std::int64_t expanded_size(const GraphProto& graph, const FunctionProto* within, int depth);

  const ModelProto& model_;
  const CustomOperators& operators_;
  /// By domain, name and overload.
  std::map<std::array<std::string_view, 3>, const FunctionProto*> functions_;
  std::map<const FunctionProto*, std::int64_t> function_sizes_;
  std::int64_t spent_ = 0;
};

/// What a graph counts for against the limit on nodes, apart from its subgraphs: long lists count as nodes
/// too.
std::int64_t own_size(const GraphProto& graph);

/// The model's name for node `index` of a graph, or one made from its operator.
std::string node_name(const GraphProto& graph, std::size_t index);

void check_nesting(int depth);

/// What a node lacks, for the list of missing features. `detail` is empty if the whole operator is missing.
std::string need_of(const NodeProto& node, std::int64_t opset, const std::string& detail);

}  // namespace inlay::detail::onnx

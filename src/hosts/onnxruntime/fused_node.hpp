#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "src/hosts/common/partition.hpp"
#include "src/hosts/onnxruntime/subgraph.hpp"

namespace inlay::detail::hosts::ort {

/// The node that stands in ONNX Runtime's graph for one partition. Any number of threads may run it.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const Api& api, const OrtGraph* graph, const OrtNode* node, Runtime runtime, Options options);

 private:
  /// Places among the subgraph's inputs.
  using Places = std::vector<std::size_t>;

  /// An initialiser that a run may replace. ONNX Runtime passes it in every run, and does not say if it has.
  struct Default {
    std::size_t place = 0;
    Shape shape;
    /// Where the session kept it when it showed the graph.
    const void* address = nullptr;
    /// Whether a run has found it still there.
    std::atomic<bool> is_confirmed = false;
  };

  void compute(OrtKernelContext* context);
  AnyView input(const OrtKernelContext* context, std::size_t place) const;
  bool is_replaced(Default& entry, const AnyView& given) const;
  Partition& partition_for(const Places& fed);

  const Api api_;
  const Runtime runtime_;
  const Options options_;
  Subgraph subgraph_;
  /// For each of the subgraph's inputs, its place among the node's.
  std::vector<std::size_t> arguments_;
  std::vector<Default> defaults_;
  const Places required_;

  std::mutex mutex_;
  /// One for each set of inputs that runs have fed.
  std::map<Places, Partition> partitions_;
};

}  // namespace inlay::detail::hosts::ort

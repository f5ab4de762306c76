#pragma once

#include "src/hosts/common/partition.hpp"
#include "src/hosts/litert/subgraph.hpp"

namespace inlay::detail::hosts::litert {

/// The node that stands in LiteRT's graph for one partition.
class Kernel {
 public:
  Kernel(Context& context, Subgraph subgraph, const Runtime& runtime, Options options);
  ~Kernel();

  /// Sizes the outputs for the inputs' present shapes.
  void prepare();
  void invoke();

 private:
  void* resized(Tensor& tensor, const Shape& shape) const;
  void* dynamic_output(std::size_t output, const Shape& shape);
  void restore_memory(std::size_t output);

  Context& context_;
  const Subgraph subgraph_;
  Partition partition_;
  /// For each output, its memory while it is empty.
  std::vector<void*> hidden_;
};

}  // namespace inlay::detail::hosts::litert

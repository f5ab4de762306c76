#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <inlay/detail/infer/graph_builder.hpp>

namespace inlay::test {

class SampleBuilder;

/// One small, ordinary use of a core operator.
struct SampleNode {
  Op op;
  std::function<std::vector<ValueId>(SampleBuilder&)> inputs;
  /// What tells it from other uses of the operator; by default its label.
  std::string variant;
  /// Which of its outputs are numbers of the input's form, and so quantised like it: the first, or none.
  bool keeps_form = true;
  int outputs = 1;

  /// A graph of this one node on tensors of `form`, or nothing if the operator does not take them.
  std::optional<Graph> graph(const StoredAs& form) const;
};

/// Every core operator that computes or copies, in each variant that a back end may treat differently.
std::vector<SampleNode> sample_nodes();

}  // namespace inlay::test

#pragma once

#include <vector>

#include "tests/support/harness.hpp"

namespace inlay::test {

/// A graph, with what `reference` gives for it in each of a runner's first runs.
class Workload {
 public:
  explicit Workload(const Case& graph);

  /// Loads, runs in each way and unloads, asserting every answer. Whatever fails is tried once more, and must
  /// then succeed. Returns the first errors, and adds the back end of each step to `placed`.
  std::vector<Error> exercise(const Runtime& runtime, const Options& options,
                              std::vector<std::string>* placed = nullptr) const;

  const Graph& graph() const { return graph_; }
  /// Whether Model::run succeeds with the right answer. Asserts nothing, so any thread or process may ask.
  bool is_run_right_by(const Model& model) const;

 private:
  Graph graph_;
  std::vector<NamedInput> inputs_;
  std::vector<AnyTensor> fed_;
  std::vector<std::vector<AnyTensor>> wanted_;
};

/// One operator.
Workload tiny_workload();
/// Packed weights, scratch, and a batch that is planned at the first run.
Workload float_workload();
Workload quantized_workload();
/// A variable, indices from an input, a loop, and a result whose size depends on the data.
Workload stateful_workload();

/// Options that prefer `backend`, on any OpenCL device and two threads.
Options options_for(const char* backend);

}  // namespace inlay::test

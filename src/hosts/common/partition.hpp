#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include <inlay/detail/api/runtime.hpp>
#include <inlay/detail/graph/graph.hpp>
#include <inlay/detail/support/function_ref.hpp>

namespace inlay::detail::hosts {

/// Some of a host's nodes, run as one model on the host's own memory. Any number of threads may run it.
///
/// The model is loaded for the first shapes that it is given. Other shapes that do not fit load it again with
/// the sizes that differ left open, or, if the importer needs those, for exactly the new shapes.
class Partition {
 public:
  using Shapes = std::vector<Shape>;
  /// The graph for inputs of these shapes, which may have unknown sizes.
  using Import = std::function<Graph(const Shapes& inputs)>;
  using Input = FunctionRef<AnyView(std::size_t index)>;
  /// Called once in a run for each output, before or after it is computed.
  using Output = FunctionRef<void*(std::size_t index, const Shape& shape)>;

  Partition(Runtime runtime, Options options, Import import, std::size_t inputs);
  ~Partition();

  void load(const Shapes& inputs);
  /// Loads for a run that is coming, and gives its outputs' shapes. A size that depends on data is no number.
  Shapes prepare(const Shapes& inputs);
  void run(Input input, Output output);

 private:
  struct Loaded;
  struct Worker;

  std::shared_ptr<const Loaded> loaded_for(const Shapes& inputs);
  std::shared_ptr<const Loaded> load_as(const Shapes& declared, const Shapes& planned) const;
  void adapt(Worker& worker);
  std::unique_ptr<Worker> borrow();
  void give_back(std::unique_ptr<Worker> worker);

  const Runtime runtime_;
  const Options options_;
  const Import import_;
  const std::size_t input_count_;

  std::mutex loading_;
  std::shared_ptr<const Loaded> loaded_;
  /// What all shapes so far have in common.
  Shapes common_;

  std::mutex lending_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace inlay::detail::hosts

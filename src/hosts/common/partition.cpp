#include "src/hosts/common/partition.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include <inlay/detail/exec/foreseen_shapes.hpp>

#include "src/hosts/common/entry_point.hpp"

namespace inlay::detail::hosts {
namespace {

/// Another rank starts afresh, since many operators need to know it.
void open_what_differs(Shape& common, const Shape& shape) {
  if (!common.has_rank()) return;
  if (common.rank() != shape.rank()) common = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (common[axis] != shape[axis]) common[axis] = unknown_dim;
  }
}

template <class View>
bool is_bound_to(const std::optional<View>& bound, const View& tensor) {
  return bound && bound->data == tensor.data && bound->shape == tensor.shape;
}

}  // namespace

struct Partition::Loaded {
  Shapes inputs;
  Graph graph;
  Model model;
};

/// A runner, with what it was last given.
struct Partition::Worker {
  std::shared_ptr<const Loaded> loaded;
  std::optional<Runner> runner;
  Shapes shapes;
  std::vector<AnyView> given;
  std::vector<std::optional<AnyView>> bound_inputs;
  std::vector<std::optional<AnyMutableView>> bound_outputs;
  /// As far as they are known before a run.
  Shapes output_shapes;
  bool has_foreseen = false;

  void foresee() {
    if (std::exchange(has_foreseen, true) || std::ranges::all_of(output_shapes, &Shape::is_static)) return;
    ForeseenShapes foreseen;
    for (std::size_t i = 0; i < shapes.size(); ++i) foreseen.set_input(i, shapes[i], nullptr, 0);
    for (std::size_t i = 0; i < output_shapes.size(); ++i) output_shapes[i] = foreseen.of(loaded->graph, i);
  }

  void bind_inputs() {
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (is_bound_to(bound_inputs[i], given[i])) continue;
      unwrap(runner->bind(loaded->model.inputs()[i].name, given[i]));
      bound_inputs[i] = given[i];
    }
  }

  void bind_outputs(Output output) {
    for (std::size_t i = 0; i < output_shapes.size(); ++i) {
      const PortInfo& port = loaded->model.outputs()[i];
      if (output_shapes[i].is_static()) {
        const AnyMutableView tensor(port.type, output_shapes[i], output(i, output_shapes[i]));
        if (!is_bound_to(bound_outputs[i], tensor)) unwrap(runner->bind(port.name, tensor));
        bound_outputs[i] = tensor;
      } else if (std::exchange(bound_outputs[i], std::nullopt)) {
        // This is what unbinds an output.
        unwrap(runner->keep_on_device(port.name));
      }
    }
  }

  void copy_other_outputs(Output output) {
    for (std::size_t i = 0; i < output_shapes.size(); ++i) {
      if (bound_outputs[i]) continue;
      const AnyView result = unwrap(runner->output(i));
      void* memory = output(i, result.shape);
      if (result.bytes() != 0) std::memmove(memory, result.data, result.bytes());
    }
  }
};

Partition::Partition(Runtime runtime, Options options, Import import, std::size_t inputs)
    : runtime_(std::move(runtime)),
      options_(std::move(options)),
      import_(std::move(import)),
      input_count_(inputs) {}

Partition::~Partition() = default;

std::shared_ptr<const Partition::Loaded> Partition::load_as(const Shapes& declared,
                                                            const Shapes& planned) const {
  Graph graph = import_(declared);
  Options options = options_;
  for (std::size_t i = 0; i < input_count_; ++i) {
    if (planned[i].is_static()) options.shapes.emplace_back(graph.inputs[i].name, planned[i]);
  }
  Model model = unwrap(runtime_.load(graph, options));
  return std::make_shared<const Loaded>(Loaded{declared, std::move(graph), std::move(model)});
}

std::shared_ptr<const Partition::Loaded> Partition::loaded_for(const Shapes& inputs) {
  const std::scoped_lock lock(loading_);
  if (loaded_ && std::ranges::equal(loaded_->inputs, inputs, fits)) return loaded_;
  Shapes common = loaded_ ? common_ : inputs;
  for (std::size_t i = 0; i < input_count_; ++i) open_what_differs(common[i], inputs[i]);
  if (common == inputs || !attempt([&] { loaded_ = load_as(common, inputs); }))
    loaded_ = load_as(inputs, inputs);
  common_ = std::move(common);
  return loaded_;
}

void Partition::load(const Shapes& inputs) { loaded_for(inputs); }

/// Makes a worker ready for its `shapes`.
void Partition::adapt(Worker& worker) {
  if (!worker.loaded || !std::ranges::equal(worker.loaded->inputs, worker.shapes, fits)) {
    worker.loaded = loaded_for(worker.shapes);
    worker.runner = unwrap(worker.loaded->model.runner());
    worker.bound_inputs.assign(input_count_, std::nullopt);
    worker.bound_outputs.assign(worker.loaded->model.outputs().size(), std::nullopt);
  }
  const Graph& graph = worker.loaded->graph;
  worker.output_shapes.resize(worker.bound_outputs.size());
  for (std::size_t i = 0; i < worker.output_shapes.size(); ++i)
    worker.output_shapes[i] = graph[graph.outputs[i].value].shape;
  worker.has_foreseen = false;
}

/// A worker that fails is not given back.
std::unique_ptr<Partition::Worker> Partition::borrow() {
  const std::scoped_lock lock(lending_);
  if (idle_.empty()) {
    auto worker = std::make_unique<Worker>();
    worker->shapes.resize(input_count_);
    worker->given.resize(input_count_);
    return worker;
  }
  std::unique_ptr<Worker> worker = std::move(idle_.back());
  idle_.pop_back();
  return worker;
}

void Partition::give_back(std::unique_ptr<Worker> worker) {
  const std::scoped_lock lock(lending_);
  idle_.push_back(std::move(worker));
}

Partition::Shapes Partition::prepare(const Shapes& inputs) {
  std::unique_ptr<Worker> worker = borrow();
  if (!worker->loaded || worker->shapes != inputs) {
    worker->shapes = inputs;
    adapt(*worker);
  }
  worker->foresee();
  Shapes outputs = worker->output_shapes;
  give_back(std::move(worker));
  return outputs;
}

void Partition::run(Input input, Output output) {
  std::unique_ptr<Worker> worker = borrow();
  bool is_reshaped = !worker->loaded;
  for (std::size_t i = 0; i < input_count_; ++i) {
    const Shape& shape = (worker->given[i] = input(i)).shape;
    if (shape == worker->shapes[i]) continue;
    worker->shapes[i] = shape;
    is_reshaped = true;
  }
  // Working out the outputs' shapes saves copying them, which pays only if the shapes stay.
  if (is_reshaped) {
    adapt(*worker);
  } else {
    worker->foresee();
  }
  worker->bind_inputs();
  worker->bind_outputs(output);
  unwrap(worker->runner->run());
  worker->copy_other_outputs(output);
  give_back(std::move(worker));
}

}  // namespace inlay::detail::hosts

#include "tests/reliability/workloads.hpp"

#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/selection.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

constexpr std::size_t runs = 3;

bool is_right(const AnyView& got, const AnyView& want) {
  // A quantised result may be a step off here and there.
  return relative_error(got, want) <= (size_of(want.type) == 1 ? 1e-2 : 1e-4);
}

struct IdleObserver final : StepObserver {
  void on_step(const StepReport& /*report*/) override {}
};

}  // namespace

Workload::Workload(const Case& graph) : graph_(graph.built()), fed_(graph.fed()) {
  const Runtime runtime = checked(Runtime::create(R"({"backends": ["reference"], "rewrite": false})"));
  Runner runner = checked(checked(runtime.load(graph_)).runner());
  for (const AnyTensor& tensor : fed_) {
    inputs_.push_back({graph_.inputs[inputs_.size()].name, tensor});
    require(runner.bind(inputs_.back().name, inputs_.back().tensor));
  }
  wanted_.resize(runs);
  for (std::vector<AnyTensor>& outputs : wanted_) {
    require(runner.run());
    while (outputs.size() + graph_.initial_state.size() < graph_.outputs.size())
      outputs.push_back(checked(AnyTensor::copy_of(checked(runner.output(outputs.size())))));
  }
}

std::vector<Error> Workload::exercise(const Runtime& runtime, const Options& options,
                                      std::vector<std::string>* placed) const {
  std::vector<Error> errors;
  const auto persist = [&](const auto& action) {
    auto first = action();
    if (first.ok()) return first;
    errors.push_back(first.error());
    return action();
  };
  const Model model = checked(persist([&] { return runtime.load(graph_, options); }));
  for (const NodeInfo& node : model.info().nodes) {
    if (placed != nullptr) placed->push_back(node.backend);
  }
  Runner runner = checked(persist([&] { return model.runner(); }));
  for (const NamedInput& input : inputs_)
    require(persist([&] { return runner.bind(input.name, input.tensor); }));
  const auto check_run = [&](std::size_t run) {
    INFO("run " << run);
    IdleObserver observer;
    require(persist([&] { return run == 1 ? runner.run(observer) : runner.run(); }));
    for (std::size_t i = 0; i < wanted_[run].size(); ++i)
      CHECK(is_right(checked(persist([&] { return runner.output(i); })), wanted_[run][i]));
  };
  for (std::size_t run = 0; run < runs; ++run) check_run(run);
  require(persist([&] { return runner.reset(); }));
  check_run(0);
  const std::vector<AnyTensor> outputs = checked(persist([&] { return model.run(inputs_); }));
  for (std::size_t i = 0; i < outputs.size(); ++i) CHECK(is_right(outputs[i], wanted_[0][i]));
  require(persist([&] { return model.unload(); }));
  return errors;
}

bool Workload::is_run_right_by(const Model& model) const {
  const Result<std::vector<AnyTensor>> outputs = model.run(inputs_);
  return outputs && std::equal(outputs->begin(), outputs->end(), wanted_[0].begin(), is_right);
}

Workload tiny_workload() {
  Case g;
  g.expose(g.add(op::Unary{{UnaryFunction::leaky_relu, 0.25F}}, {g.random_input({7})}));
  return Workload(g);
}

Workload float_workload() {
  Case g;
  const ValueId image = g.fed_input(random_tensor(DataType::f32, {2, 18, 18, 8}, 1), nullptr, true);
  const ValueId features = g.add(op::Conv{}, {image, g.random_constant({32, 3, 3, 8}, -0.1, 0.1)});
  const ValueId rows = g.add(op::Reshape{}, {g.add(op::Softmax{}, {features}), g.integers({-1, 32})});
  g.expose(g.add(op::MatMul{}, {rows, g.random_constant({32, 5})}));
  return Workload(g);
}

Workload quantized_workload() {
  Case g;
  const StoredAs bytes{DataType::i8, quantized(0.125F, -3)};
  const auto weights = [&](const Shape& shape) {
    return g.constant(random_tensor(DataType::i8, shape, 2, -100, 100), quantized(0.002F, 0));
  };
  const ValueId image = g.add(op::Quantize{}, {g.random_input({1, 9, 9, 8}, DataType::f32, -8, 8)}, bytes);
  const ValueId features = g.add(op::Conv{}, {image, weights({16, 3, 3, 8})}, bytes);
  g.expose(g.add(op::MatMul{}, {features, weights({16, 5})}, bytes));
  return Workload(g);
}

Workload stateful_workload() {
  GraphBuilder body;
  body.input("trip", DataType::i64, {});
  body.output("go on", body.input("go on", DataType::boolean, {}));
  const ValueId next = body.add(op::Softmax{}, {body.input("carried", DataType::f32, {3, 8})});
  body.output("carried", next);
  body.output("stacked", next);
  const op::Loop loop{std::make_shared<const Graph>(checked(std::move(body).finish())), 1};

  Case g;
  const ValueId rows =
      g.add(op::Gather{}, {g.random_constant({10, 8}), g.random_input({3}, DataType::i64, 0, 9)});
  const ValueId before = g.variable("sum", g.random_constant({3, 8}));
  const ValueId sum = g.add(op::Binary{BinaryFunction::add}, {before, rows});
  g.assign(before, sum);
  for (const ValueId result : g.add_many(loop, {g.scalar(DataType::i64, 3), no_value, sum}, 2))
    g.expose(result);
  g.expose(g.add(op::NonZero{}, {g.add(op::Unary{Activation::relu()}, {sum})}));
  return Workload(g);
}

Options options_for(const char* backend) {
  Options options;
  options.backends = {backend};
  return options.set("opencl.device", "any").set("cpu.threads", 2);
}

}  // namespace inlay::test

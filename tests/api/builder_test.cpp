#include <inlay/builder.hpp>

#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

TEST_CASE("a typed graph computes what it says") {
  Builder builder;
  const auto x = builder.input<float>("x", {builder.dimension("rows"), 2});
  const auto y = relu(matmul(x, builder.constant({2, 2}, {1.F, -1.F, 2.F, 0.5F})) - 1) / 2;
  builder.output("y", where(y > 0, y, 10 - y));
  builder.output("total",
                 sum(cast<std::int32_t>(concat(x, transpose(reshape(x, {2, -1}), {1, 0}), 1)), {0, 1}));
  const Model model = checked(shared_runtime().load(checked(builder.finish())));
  CHECK(model.inputs()[0].dimension_names == std::vector<std::string>{"rows", ""});

  const auto outputs = checked(model.run({{"x", tensor_of(DataType::f32, {2, 2}, {1, 2, -3, 4})}}));
  CHECK(elements_of(outputs[0]) == std::vector<double>{2, 10, 2, 2});
  CHECK(elements_of(outputs[1]) == std::vector<double>{8});
}

TEST_CASE("the builder's first error names the node and its shapes") {
  Builder builder;
  const auto x = builder.input<float>("x", {2, 3});
  builder.output("y", relu(matmul(x, x)));
  const Result<Graph> graph = builder.finish();
  REQUIRE_FALSE(graph);
  CHECK(graph.error().op == "MatMul");
  CHECK(graph.error().shapes.find("[2, 3]") != std::string::npos);
}

TEST_CASE("values of another builder, and short constants, are refused") {
  Builder first;
  Builder second;
  first.output("y", first.input<float>("x", {1}) + second.input<float>("x", {1}));
  require_error(first.finish(), ErrorCode::invalid_argument, "another builder");
  second.constant({3}, {1.F, 2.F});
  require_error(second.finish(), ErrorCode::invalid_argument, "2 elements do not fill [3]");
}

TEST_CASE("a graph that was put together wrongly is refused at load") {
  Case test;
  test.expose(test.add(op::Unary{Activation::relu()}, {test.random_input({4})}));
  Graph graph = test.built();
  SECTION("a cycle") { graph.nodes[0].inputs = graph.nodes[0].outputs; }
  SECTION("a value that does not exist") { graph.outputs[0].value = 99; }
  SECTION("two writers") { graph.nodes.push_back(graph.nodes[0]); }
  require_error(shared_runtime().load(graph), ErrorCode::invalid_model, "value");
}

}  // namespace
}  // namespace inlay::test

// Replacing an ONNX model's defaults through a runner. tests/formats/onnx covers single runs.

#include <array>

#include <protozero/pbf_writer.hpp>

#include "tests/memory/fixtures.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

/// y = (x + a) * b on single numbers, where `a` defaults to 1 and `b` to 2.
std::string model_with_defaults() {
  using protozero::pbf_writer;
  std::string file;
  pbf_writer model(file);
  model.add_int64(1, 8);
  pbf_writer(model, 8).add_int64(2, 17);
  {
    pbf_writer graph(model, 7);
    for (const auto& [op, left, right, result] :
         {std::array{"Add", "x", "a", "sum"}, std::array{"Mul", "sum", "b", "y"}}) {
      pbf_writer node(graph, 1);
      node.add_string(1, left);
      node.add_string(1, right);
      node.add_string(2, result);
      node.add_string(4, op);
    }
    for (const std::string_view name : {"a", "x", "b", "y"}) {
      pbf_writer port(graph, name == "y" ? 12 : 11);
      port.add_string(1, name.data(), name.size());
      pbf_writer type(port, 2);
      pbf_writer tensor(type, 1);
      tensor.add_int32(1, 1);
      pbf_writer shape(tensor, 2);
      pbf_writer(shape, 1).add_int64(1, 1);
    }
    for (const auto& [name, value] : {std::pair{"a", 1.F}, std::pair{"b", 2.F}}) {
      pbf_writer stored(graph, 5);
      stored.add_int64(1, 1);
      stored.add_int32(2, 1);
      stored.add_float(4, value);
      stored.add_string(8, name);
    }
  }
  return file;
}

float result_of(Runner& runner) {
  require(runner.run());
  return checked(runner.output(0)).as<float>()[0];
}

TEST_CASE("a runner replaces the defaults that are bound to it, and no other runner's") {
  const std::string file = model_with_defaults();
  const char* backend = GENERATE("reference", "cpu");
  const Model model = checked(shared_runtime().load(std::as_bytes(std::span(file)), only_on(backend)));
  REQUIRE(model.inputs().size() == 1);
  REQUIRE(model.info().defaults.size() == 2);
  CHECK(model.info().defaults[1].name == "b");

  const float x = 3;
  float b = 10;
  Runner runner = checked(model.runner());
  require(runner.bind("x", TensorView(&x, {1})));
  CHECK(result_of(runner) == 8);
  require(runner.bind("b", TensorView(&b, {1})));
  CHECK(result_of(runner) == 40);
  CHECK(!checked(runner.binding("b")).copies);
  b = 5;
  CHECK(result_of(runner) == 20);
  require(runner.bind("a", TensorView(&x, {1})));
  CHECK(result_of(runner) == 30);

  // The run writes where it reads this one.
  require(runner.bind("a", checked(runner.output(0))));
  CHECK(result_of(runner) == 165);

  CHECK(checked(model.run({{"x", TensorView(&x, {1})}}))[0].as<float>()[0] == 8);
}

}  // namespace
}  // namespace inlay::test

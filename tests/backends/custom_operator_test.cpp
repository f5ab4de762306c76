// Custom operators in graphs. test_custom_operators.py has them in files.

#include <algorithm>
#include <cmath>

#include <inlay/builder.hpp>
#include <inlay/ops/custom.hpp>

#include "tests/support/build.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

Status like_input(const Attributes& /*attributes*/, OpInputs /*inputs*/, std::span<TensorInfo> /*outputs*/) {
  return {};
}

Status add_offset(const Attributes& attributes, OpInputs inputs, const OpOutputs& outputs) {
  const TensorView<float> y = outputs[0].as<float>();
  for (std::size_t i = 0; i < y.size(); ++i)
    y[i] = inputs[0].as<float>()[i] + static_cast<float>(attributes.real("by"));
  return {};
}

op::Custom node_of(CustomOperator definition, Attributes attributes = {}) {
  return op::Custom(std::make_shared<const CustomOperator>(std::move(definition)), std::move(attributes));
}

TEST_CASE("a custom kernel runs at every run, and never while loading", "[custom]") {
  std::int64_t calls = 0;
  const op::Custom count =
      node_of({"test", "Count", like_input, [&](const Attributes&, OpInputs, const OpOutputs& outputs) {
                 outputs[0].as<std::int64_t>()[0] = ++calls;
                 return Status();
               }});
  Case g;
  const ValueId constant = g.integers({0});
  const ValueId x = g.fed_input(tensor_of(DataType::f32, {1}, {5}), nullptr, true);
  g.expose(g.add(count, {constant}));
  g.expose(g.add(count, {constant}));
  // Of a shape, and as a shape: either would otherwise be worked out once per plan.
  g.expose(g.add(op::Expand{}, {x, g.add(count, {g.add(op::ShapeOf{}, {x})})}));
  const Model model =
      checked(shared_runtime().load(g.built(), R"({"fallback": false, "shapes": {"input0": [1]}})"));
  CHECK(calls == 0);
  CHECK(model.info().nodes[0].op == "Count");
  CHECK(model.info().nodes[0].backend == "cpu");
  for (const std::int64_t before : {0, 3}) {
    const std::vector<AnyTensor> outputs = checked(model.run({{"input0", g.fed()[0]}}));
    CHECK(outputs[0].as<std::int64_t>()[0] == before + 1);
    CHECK(outputs[1].as<std::int64_t>()[0] == before + 2);
    CHECK(outputs[2].shape() == Shape{before + 3});
  }
}

TEST_CASE("a custom node runs on the host between steps on a device", "[custom][needs-opencl]") {
  Case g;
  const op::Unary sine{{UnaryFunction::sin}};
  const ValueId x = g.add(sine, {g.fed_input(tensor_of(DataType::f32, {1}, {1}))});
  g.expose(
      g.add(sine, {g.add(node_of({"test", "Offset", like_input, add_offset}, {{{"by", {}, {2}}}}), {x})}));
  const Model model = checked(shared_runtime().load(g.built(), R"({"backends": ["opencl"]})"));
  std::string placed;
  for (const NodeInfo& node : model.info().nodes) placed += node.backend + ' ';
  CHECK(placed == "opencl cpu opencl ");
  const float got = checked(model.run({{"input0", g.fed()[0]}}))[0].as<float>()[0];
  CHECK(std::abs(got - std::sin(std::sin(1) + 2)) < 3e-6);
}

TEST_CASE("a custom operator's mistakes are errors that name the node", "[custom]") {
  const auto run = [](const CustomOperator& definition) {
    Case g;
    g.name_nodes("mine");
    g.expose(
        g.add(node_of(definition), {g.fed_input(random_tensor(DataType::f32, {2, 3}, 1), nullptr, true)}));
    return checked(shared_runtime().load(g.built())).run({{"input0", g.fed()[0]}});
  };
  const auto flatten = [](const Attributes&, OpInputs inputs, std::span<TensorInfo> outputs) {
    outputs[0].shape = {inputs[0].shape[0] * inputs[0].shape[1]};  // Two unknown sizes give 1.
    return Status();
  };
  require_error(run({"test", "Flatten", flatten, add_offset}), ErrorCode::invalid_argument,
                "that it gave at load");
  const auto throws = [](const Attributes&, OpInputs, const OpOutputs&) -> Status {
    throw std::runtime_error("oops");
  };
  const auto thrown = run({"test", "Throw", like_input, throws});
  require_error(thrown, ErrorCode::internal, "oops");
  CHECK(thrown.error().node == "mine");
}

TEST_CASE("an operator is registered once, and whole", "[custom]") {
  Runtime runtime = checked(Runtime::create());
  require(runtime.add_operator({"test", "Offset", like_input, add_offset}));
  require(runtime.add_operator({"other", "Offset", like_input, add_offset}));
  require_error(runtime.add_operator({"test", "Offset", like_input, add_offset}), ErrorCode::invalid_argument,
                "already");
  require_error(runtime.add_operator({"test", "Half", like_input}), ErrorCode::invalid_argument, "a kernel");
}

TEST_CASE("a saved custom node finds its definition by name", "[custom][stored]") {
  const Folder folder;
  const std::string file = folder / "offset.inlay";
  const Attributes given{{{"by", {}, {0.1}}, {"list", {1, -2}, {1, -2}}, {"words", {}, {}, {"", "two"}}},
                         {"\0raw", 4}};
  Case g;
  g.expose(g.add(node_of({"test", "Offset", like_input, add_offset}, given),
                 {g.fed_input(tensor_of(DataType::f32, {1}, {1}))}));
  require(checked(shared_runtime().load(g.built())).save(file));

  Runtime runtime = checked(Runtime::create());
  require_error(runtime.load(file), ErrorCode::unsupported, "Runtime::add_operator");
  Attributes found;
  const auto noting = [&](const Attributes& attributes, OpInputs, std::span<TensorInfo>) {
    found = attributes;
    return Status();
  };
  require(runtime.add_operator({"test", "Offset", noting, add_offset}));
  CHECK(checked(checked(runtime.load(file)).run({{"input0", g.fed()[0]}}))[0].as<float>()[0] == 1.1F);
  REQUIRE(found.entries.size() == 3);
  CHECK(found.real("by") == 0.1);
  CHECK(found.entries[1].integers == given.entries[1].integers);
  CHECK(found.entries[2].texts == given.entries[2].texts);
  CHECK(found.options == given.options);
}

}  // namespace
}  // namespace inlay::test

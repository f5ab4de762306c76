// Outputs that are declared as the next run's inputs.

#include <inlay/ops/movement.hpp>

#include "tests/memory/fixtures.hpp"

namespace inlay::test {
namespace {

Numbers step(Runner& runner, const Numbers& x) {
  const AnyTensor input = floats({std::ssize(x)}, x);
  require(runner.bind("x", input));
  require(runner.run());
  return elements_of(checked(runner.output("next")));
}

/// next = past followed by x, as in a decoder's cache.
Graph appending() {
  Case g;
  const ValueId past = g.input("past.0", DataType::f32, {unknown_dim});
  g.output("next", g.add(op::Concat{}, {past, g.input("x", DataType::f32, {unknown_dim})}));
  return g.built();
}

TEST_CASE("each runner carries its own state, and can reset, save and restore it") {
  for (const std::string& backend : built_backends()) {
    INFO(backend);
    const Model model = checked(shared_runtime().load(summing(), only_on(backend, total_as_state)));
    Runner first = checked(model.runner());
    Runner second = checked(model.runner());
    CHECK(step(first, {1, 2}) == Numbers{1, 2});
    CHECK(step(first, {1, 2}) == Numbers{2, 4});
    CHECK(elements_of(checked(first.output("y"))) == Numbers{4, 16});
    CHECK(step(second, {5, 5}) == Numbers{5, 5});

    const std::vector<StateValue> saved = checked(first.save());
    CHECK(step(first, {1, 2}) == Numbers{3, 6});
    require(second.restore(saved));
    require_error(second.output("next"), ErrorCode::invalid_argument, "restored");
    CHECK(step(second, {10, 10}) == Numbers{12, 14});
    require(first.reset());
    CHECK(step(first, {1, 2}) == Numbers{1, 2});

    const AnyTensor x = floats({2}, {1, 2});
    for (int run = 0; run < 2; ++run) CHECK(elements_of(checked(model.run({{"x", x}}))[1]) == Numbers{1, 2});
    CHECK(elements_of(checked(model.run({{"x", x}, {"total", x}}))[1]) == Numbers{2, 4});

    Tensor<float> next({2});
    require(first.bind("next", next));
    step(first, {1, 1});
    CHECK(elements_of(next) == Numbers{2, 3});
    CHECK(checked(first.binding("next")).reason == "the runner keeps it as state");
  }
}

TEST_CASE("state grows from empty to its maximum, and is kept by the run that would pass it") {
  for (const std::string& backend : built_backends()) {
    INFO(backend);
    const Options options = only_on(backend, R"({"state": {"past.0": {"from": "next", "max_shape": [4]}}})");
    Runner runner = checked(checked(shared_runtime().load(appending(), options)).runner());
    const std::vector<StateValue> empty = checked(runner.save());
    CHECK(step(runner, {1, 2}) == Numbers{1, 2});
    CHECK(step(runner, {3}) == Numbers{1, 2, 3});
    const AnyTensor two = floats({2}, {8, 9});
    require(runner.bind("x", two));
    require_error(runner.run(), ErrorCode::limit_exceeded, "cannot grow to [5], past its max_shape [4]");
    CHECK(step(runner, {4}) == Numbers{1, 2, 3, 4});
    require(runner.restore(empty));
    CHECK(step(runner, {7}) == Numbers{7});
  }
  Runner fixed = checked(checked(shared_runtime().load(appending(), R"({"state.past.0": "next"})")).runner());
  const AnyTensor one = floats({1}, {1});
  require(fixed.bind("x", one));
  require_error(fixed.run(), ErrorCode::limit_exceeded, "has no max_shape");
}

TEST_CASE("open sizes start empty if they grow, and otherwise as given") {
  Case g;
  const std::int64_t batch = g.dimension("batch");
  const ValueId past = g.input("past", DataType::f32, {batch, g.dimension("length")});
  g.output("next", g.add(op::Concat{1}, {past, g.input("x", DataType::f32, {batch, 1})}));
  const auto initial = [&](const char* json) {
    return checked(shared_runtime().load(g.built(), json)).info().state.at(0).initial_shape;
  };
  CHECK(initial(R"({"state": {"past": {"from": "next", "max_shape": [3, 9]}}})") == Shape{3, 0});
  CHECK(initial(R"({"state": {"past": {"from": "next", "initial_shape": [2, 5]}}})") == Shape{2, 5});
  CHECK(initial(R"({"state": {"past": "next"}, "shapes": {"past": [4, 2]}})") == Shape{4, 2});
}

TEST_CASE("quantised state starts at its zero point") {
  Case g;
  g.output("next", g.input("past", DataType::i8, {2}, quantized(0.5F, -7)));
  const Model model = checked(shared_runtime().load(g.built(), R"({"state": {"past": "next"}})"));
  CHECK(elements_of(checked(model.run({}))[0]) == Numbers{-7, -7});
}

TEST_CASE("a model's own variables are saved and restored too") {
  Case g;
  const ValueId total = g.variable("total", g.constant(AnyView(floats({1}, {100}))));
  const ValueId next = g.add(op::Binary{}, {total, g.input("x", DataType::f32, {1})});
  g.assign(total, next);
  g.output("next", next);
  Runner runner = checked(checked(shared_runtime().load(g.built())).runner());
  step(runner, {1});
  const std::vector<StateValue> saved = checked(runner.save());
  CHECK(step(runner, {1}) == Numbers{102});
  require(runner.restore(saved));
  CHECK(step(runner, {5}) == Numbers{106});
}

TEST_CASE("wrong state is refused by name, and changes nothing") {
  const auto refused = [](const char* json, const char* words) {
    require_error(shared_runtime().load(summing(), json), ErrorCode::invalid_option, words);
  };
  refused(R"({"state": ["total"]})", "option 'state' must be");
  refused(R"({"state": {"total": 1}})", "option 'state.total' must be");
  refused(R"({"state": {"total": {"form": "next"}}})", "did you mean 'state.total.from'");
  refused(R"({"state": {"totl": "next"}})", "did you mean 'total'");
  refused(R"({"state": {"total": "nxt"}})", "did you mean 'next'");
  refused(R"({"state": {"total": {"from": "next", "max_shape": [3]}}})", "the input is [2]");

  Runner runner = checked(checked(shared_runtime().load(summing(), total_as_state)).runner());
  step(runner, {1, 2});
  const AnyTensor pair = floats({2}, {9, 9});
  require_error(runner.bind("total", pair), ErrorCode::invalid_argument, "already allocated");
  require_error(runner.bind("total", dma_buf_tensor(0, DataType::f32, {2})), ErrorCode::invalid_argument,
                "already allocated");
  require_error(runner.restore({{"total", floats({1}, {9})}}), ErrorCode::invalid_argument, "to float32[1]");
  require_error(runner.restore({{"total", pair}, {"x", pair}}), ErrorCode::invalid_argument,
                "'x' is no state");
  CHECK(step(runner, {0, 0}) == Numbers{1, 2});
}

}  // namespace
}  // namespace inlay::test

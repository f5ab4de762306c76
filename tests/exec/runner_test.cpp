#include <thread>

#include <inlay/builder.hpp>
#include <inlay/ops/selection.hpp>

#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

using Numbers = std::vector<double>;

AnyTensor floats(const Shape& shape, const Numbers& elements) {
  return tensor_of(DataType::f32, shape, elements);
}

/// y = a + b, where both say that they have n rows.
Model adder(std::string_view options = {}) {
  Builder builder;
  const Shape shape{builder.dimension("n"), 2};
  const auto a = builder.input<float>("a", shape);
  builder.output(
      "y", matmul(a, builder.constant({2, 2}, {1.F, 0.F, 0.F, 1.F})) + builder.input<float>("b", shape));
  return checked(shared_runtime().load(checked(builder.finish()), options));
}

TEST_CASE("wrong inputs are named") {
  const Model model = adder();
  const AnyTensor good = floats({1, 2}, {1, 2});
  const auto refused = [&](const std::vector<NamedInput>& inputs, const char* words) {
    require_error(model.run(inputs), ErrorCode::invalid_argument, words);
  };
  refused({{"a", good}}, "input 'b' (float32[?, 2]) was not given");
  refused({{"aa", good}, {"b", good}}, "did you mean 'a'");
  refused({{"a", floats({2}, {1, 2})}, {"b", good}}, "has shape [?, 2], but was given [2]");
  refused({{"a", tensor_of(DataType::f64, {1, 2}, {1, 2})}, {"b", good}},
          "has type float32, but was given float64");
  refused({{"a", AnyView(DataType::f32, {1, 2}, nullptr)}, {"b", good}}, "no memory");
  refused({{"a", AnyView(DataType::f32, {0, 2}, static_cast<const char*>(good.data()) + 1)}, {"b", good}},
          "misaligned");
  refused({{"a", floats({2, 2}, {1, 2, 3, 4})}, {"b", floats({3, 2}, {1, 2, 3, 4, 5, 6})}}, "[3, 2]");
  CHECK(elements_of(checked(model.run({{"a", good}, {"b", good}}))[0]) == Numbers{2, 4});
}

TEST_CASE("dimensions of one name need not be equal after all") {
  Runner runner = checked(adder().runner());
  const AnyTensor one = floats({1, 2}, {10, 20});
  const AnyTensor two = floats({2, 2}, {1, 2, 3, 4});
  require(runner.bind("b", two));
  for (int round = 0; round < 2; ++round) {
    require(runner.bind("a", one));
    require(runner.run());
    CHECK(elements_of(checked(runner.output("y"))) == Numbers{11, 22, 13, 24});
    require(runner.bind("a", two));
    require(runner.run());
    CHECK(elements_of(checked(runner.output("y"))) == Numbers{2, 4, 6, 8});
  }
}

TEST_CASE("a fused residual may turn out to be broadcast") {
  Builder builder;
  const auto a = builder.input<float>("a", {builder.dimension("m"), 1});
  builder.output("y", matmul(a, builder.constant({1, 1}, {2.F})) +
                          builder.input<float>("b", {builder.dimension("n"), 1}));
  const Model model = checked(shared_runtime().load(checked(builder.finish())));
  CHECK(model.info().nodes.size() == 1);
  const AnyTensor one = floats({1, 1}, {10});
  const AnyTensor two = floats({2, 1}, {1, 2});
  CHECK(elements_of(checked(model.run({{"a", one}, {"b", two}}))[0]) == Numbers{21, 22});
  CHECK(elements_of(checked(model.run({{"a", two}, {"b", one}}))[0]) == Numbers{12, 14});
  CHECK(elements_of(checked(model.run({{"a", two}, {"b", two}}))[0]) == Numbers{3, 6});
}

TEST_CASE("merged reshapes take an empty batch") {
  Case g;
  const ValueId x = g.fed_input(floats({0, 3, 4}, {}), nullptr, true);
  const auto size = [&](std::int64_t axis) { return g.add(op::ShapeOf{axis, axis + 1}, {x}); };
  const ValueId sizes =
      g.add(op::Concat{}, {size(0), g.add(op::Binary{BinaryFunction::mul}, {size(1), size(2)})});
  g.expose(g.add(op::Unsqueeze{}, {g.add(op::Reshape{true}, {x, sizes}), g.integers({0})}));
  g.check("reference");
}

TEST_CASE("attention over no keys gives zeros") {
  Case g;
  const ValueId none = g.fed_input(floats({1, 0, 2, 8}, {}), nullptr, true);
  g.expose(g.add(op::Attention{}, {g.random_input({1, 4, 2, 8}), none, none}));
  CHECK(elements_of(checked(g.oracle())[0]) == Numbers(64));
  g.check_everywhere();
}

TEST_CASE("more shapes than the plan cache holds, empty ones too, all run") {
  Runner runner = checked(adder().runner());
  for (int run = 0; run < 200; ++run) {
    const AnyTensor x = random_tensor(DataType::f32, {run * 37 % 90, 2}, 1);
    require(runner.bind("a", x));
    require(runner.bind("b", x));
    require(runner.run());
    Numbers doubled = elements_of(x);
    for (double& element : doubled) element *= 2;
    REQUIRE(elements_of(checked(runner.output(0))) == doubled);
  }
}

TEST_CASE("an output is written to the caller's memory, which must fit") {
  Runner runner = checked(adder().runner());
  const AnyTensor x = floats({1, 2}, {1, 2});
  Tensor<float> y({1, 2});
  Tensor<float> too_long({2, 2});
  require(runner.bind("a", x));
  require(runner.bind("b", x));
  require_error(runner.output(0), ErrorCode::invalid_argument, "no outputs");
  require_error(runner.bind("y", x), ErrorCode::invalid_argument, "read-only");
  require(runner.bind("y", too_long));
  require_error(runner.run(), ErrorCode::invalid_argument, "is bound to [2, 2], but this run gives [1, 2]");
  require(runner.bind("y", y));
  require(runner.run());
  CHECK(checked(runner.output(0)).data == y.data());
  CHECK(elements_of(y) == Numbers{2, 4});
}

TEST_CASE("the last output can be the next input") {
  Builder builder;
  builder.output("y", transpose(builder.input<float>("x", {2, 2}), {1, 0}));
  Runner runner = checked(checked(shared_runtime().load(checked(builder.finish()))).runner());
  const AnyTensor x = floats({2, 2}, {1, 2, 3, 4});
  require(runner.bind("x", x));
  require(runner.run());
  require(runner.bind("x", checked(runner.output(0))));
  require(runner.run());
  CHECK(elements_of(checked(runner.output(0))) == Numbers{1, 2, 3, 4});
}

TEST_CASE("a runner carries state, and a model's run starts afresh") {
  Case g;
  const ValueId total = g.variable("total", g.constant(AnyView(floats({1}, {100}))));
  g.assign(total, g.add(op::Binary{}, {total, g.input("x", DataType::f32, {1})}));
  g.output("before", total);
  for (const char* backend : {"reference", "cpu", "opencl"}) {
    const Model model =
        checked(shared_runtime().load(g.built(), detail::text(R"({"backends": [")", backend, R"("]})")));
    REQUIRE(model.inputs().size() == 1);
    const AnyTensor x = floats({1}, {1});
    Runner runner = checked(model.runner());
    require(runner.bind("x", x));
    for (const double before : {100, 101, 102}) {
      require(runner.run());
      CHECK(elements_of(checked(runner.output(0))) == Numbers{before});
      CHECK(elements_of(checked(model.run({{"x", x}}))[0]) == Numbers{100});
    }
    require(runner.reset());
    require(runner.run());
    CHECK(elements_of(checked(runner.output(0))) == Numbers{100});
  }
}

TEST_CASE("outputs may be inputs, constants, views or each other") {
  Case g;
  const ValueId x = g.random_input({2, 3});
  const ValueId y = g.add(op::Unary{{UnaryFunction::exp}}, {x});
  for (const ValueId output :
       {x, y, y, g.random_constant({4}), g.add(op::Reshape{}, {y, g.integers({6})}),
        g.add(op::ShapeOf{}, {y}), g.add(op::Slice{}, {y, g.integers({1}), g.integers({2})}),
        g.add(op::Unary{{UnaryFunction::neg}}, {y})}) {
    g.expose(output);
  }
  g.check_everywhere();
  CHECK(elements_of(checked(g.oracle())[0]) == elements_of(g.fed()[0]));
}

TEST_CASE("the parts of a concatenation are written in place, and still read right") {
  Case g;
  const ValueId x = g.random_input({1, 64});
  const ValueId a = g.add(op::Softmax{}, {x});
  const ValueId b = g.add(op::Softmax{-1, true}, {x});
  const ValueId joined = g.add(op::Unary{{UnaryFunction::neg}}, {g.add(op::Concat{1}, {a, b})});
  g.expose(g.add(op::Softmax{}, {joined}));
  g.expose(g.add(op::Softmax{}, {a}));
  g.check_everywhere({.step_count = 5});
}

TEST_CASE("shapes may depend on the elements of inputs, and on data computed from them") {
  Case g;
  const ValueId x = g.input("x", DataType::f32, {6});
  const ValueId positive = g.add(op::NonZero{}, {g.add(op::Unary{Activation::relu()}, {x})});
  g.output("positive", g.add(op::Gather{}, {x, g.add(op::Reshape{}, {positive, g.integers({-1})})}));
  g.output("reshaped", g.add(op::Reshape{}, {x, g.input("shape", DataType::i64, {2})}));
  const Model model = checked(shared_runtime().load(g.built()));
  const auto first = checked(model.run(
      {{"x", floats({6}, {1, -2, 3, 0, 5, -6})}, {"shape", tensor_of(DataType::i64, {2}, {2, 3})}}));
  CHECK(elements_of(first[0]) == Numbers{1, 3, 5});
  CHECK(first[1].shape() == Shape{2, 3});
  const auto second = checked(
      model.run({{"x", floats({6}, Numbers(6, -1))}, {"shape", tensor_of(DataType::i64, {2}, {-1, 1})}}));
  CHECK(second[0].shape() == Shape{0});
  CHECK(second[1].shape() == Shape{6, 1});
}

TEST_CASE("a model that needs too much memory is refused before it is allocated") {
  Case g;
  const ValueId huge = g.add(op::Expand{}, {g.scalar(DataType::f32, 1), g.integers({1 << 20, 1 << 20})});
  g.output("y", g.add(op::Softmax{}, {g.add(op::Softmax{}, {huge})}));
  require_error(shared_runtime().load(g.built()), ErrorCode::limit_exceeded, "limits.memory_bytes");
}

TEST_CASE("threads share a model that has outlived its runtime") {
  Builder builder;
  builder.output("y", builder.input<float>("x", {builder.dimension("n")}) * 3);
  const Model model = checked(checked(Runtime::create()).load(checked(builder.finish())));
  std::vector<int> wrong(4);
  std::vector<std::thread> threads;
  for (int& mistakes : wrong) {
    threads.emplace_back([&model, &mistakes] {
      for (int size = 1; size < 100; ++size) {
        Tensor<float> x({size});
        x[0] = static_cast<float>(size);
        const auto outputs = model.run({{"x", x}});
        mistakes += outputs && outputs->front().as<float>()[0] == 3 * x[0] ? 0 : 1;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(wrong == std::vector<int>(4));
}

TEST_CASE("an output whose size rests on an assumption may be bound at its real size") {
  Case g;
  const std::int64_t rows = g.dimension("rows");
  const ValueId a = g.input("a", DataType::f32, {rows});
  const ValueId b = g.input("b", DataType::f32, {rows});
  const ValueId extra =
      g.add(op::Binary{BinaryFunction::sub}, {g.add(op::ShapeOf{}, {b}), g.add(op::ShapeOf{}, {a})});
  g.output("y", g.add(op::Expand{}, {g.constant(tensor_of(DataType::f32, {}, {7})), extra}));
  Runner runner = checked(checked(shared_runtime().load(g.built())).runner());
  const Tensor<float> two({2});
  const Tensor<float> five({5});
  Tensor<float> y({3});
  require(runner.bind("a", two));
  require(runner.bind("b", five));
  require(runner.bind("y", y));
  require(runner.run());
  CHECK(elements_of(y) == std::vector<double>{7, 7, 7});
}

}  // namespace
}  // namespace inlay::test

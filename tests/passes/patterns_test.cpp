#include <algorithm>
#include <cmath>
#include <limits>

#include <inlay/detail/passes/rewrite.hpp>

#include "tests/passes/rewritten.hpp"

namespace inlay::test {
namespace {

using enum BinaryFunction;

TEST_CASE("spelled-out activations are recognised, and near misses are not") {
  Rewritten g;
  const ValueId x = g.random_input({50}, DataType::f32, -6, 6);
  const auto erf_form = [&](double divisor) {
    const ValueId erf = g.unary(UnaryFunction::erf, g.binary(BinaryFunction::div, x, g.number(divisor)));
    return g.times(g.times(x, g.plus(erf, g.number(1))), g.number(0.5));
  };
  SECTION("GELU") {
    g.expose(erf_form(std::sqrt(2.0)));
    CHECK(g.steps() == "Gelu");
  }
  SECTION("GELU by tanh") {
    const ValueId cubic =
        g.plus(x, g.times(g.number(0.044715), g.binary(BinaryFunction::pow, x, g.number(3))));
    const ValueId tanh = g.unary(UnaryFunction::tanh, g.times(cubic, g.number(0.7978845608)));
    g.expose(g.times(g.times(g.number(0.5), x), g.plus(g.number(1), tanh)));
    CHECK(g.steps() == "Gelu");
  }
  SECTION("hard swish") {
    g.expose(g.binary(BinaryFunction::div,
                      g.times(x, g.add(op::Unary{Activation::clamp(0, 6)}, {g.plus(x, g.number(3))})),
                      g.number(6)));
    CHECK(g.steps() == "HardSwish");
  }
  SECTION("another constant") {
    g.expose(erf_form(1.414));
    CHECK(g.steps() == "Div Erf Add Mul Mul");
  }
  SECTION("another source") {
    g.expose(g.times(x, g.unary(UnaryFunction::sigmoid, g.random_input({50}))));
    CHECK(g.steps() == "Sigmoid Mul");
  }
}

TEST_CASE("spelled-out normalisation is one step, over trailing axes only") {
  Rewritten g;
  const ValueId x = g.random_input({2, 6, 6}, DataType::f32, 0, 4);
  const ValueId scale = g.random_constant({6});
  const ValueId bias = g.random_constant({6});
  const auto spread = [&](ValueId squares, std::int64_t axis) {
    return g.plus(g.mean(squares, {axis}), g.number(1e-3));
  };
  const auto layer_norm = [&](std::int64_t axis) {
    const ValueId centred = g.binary(sub, x, g.mean(x, {axis}));
    const ValueId deviation =
        g.unary(UnaryFunction::sqrt, spread(g.binary(BinaryFunction::pow, centred, g.number(2)), axis));
    return g.plus(g.times(g.binary(BinaryFunction::div, centred, deviation), scale), bias);
  };
  SECTION("as PyTorch wrote it") {
    g.expose(layer_norm(-1));
    CHECK(g.steps() == "LayerNormalization");
  }
  SECTION("as Keras writes it") {
    const ValueId mean = g.mean(x, {2});
    const ValueId factor =
        g.times(g.unary(UnaryFunction::rsqrt, spread(g.binary(squared_difference, x, mean), 2)), scale);
    g.expose(g.plus(g.times(x, factor), g.binary(sub, bias, g.times(mean, factor))));
    CHECK(g.steps() == "LayerNormalization");
  }
  SECTION("without the mean") {
    const ValueId root = g.unary(UnaryFunction::sqrt, spread(g.times(x, x), -1));
    g.expose(g.times(scale, g.times(x, g.binary(BinaryFunction::div, g.number(1), root))));
    CHECK(g.steps() == "RMSNormalization");
  }
  SECTION("over a middle axis") {
    g.expose(layer_norm(1));
    CHECK(g.steps().find("Normalization") == std::string::npos);
  }
}

TEST_CASE("a concat that adds to an earlier one reads it") {
  Rewritten g;
  std::vector<ValueId> parts = {g.random_input({2, 3, 3})};
  for (int i = 0; i < 4; ++i) {
    parts.push_back(g.random_input({2, 3, 3}));
    g.expose(g.add(op::Concat{2}, parts));
  }
  g.expose(g.add(op::Concat{1}, {parts[0], parts[1], parts[2], parts[3], parts[4], parts[0]}));
  g.expose(g.add(op::Concat{1}, {parts[0], parts[2], parts[1], parts[3], parts[4], parts[0], parts[0]}));
  CHECK(g.steps(0) == "Concat Concat Concat Concat Concat Concat");
  const Model model = checked(shared_runtime().load(g.built(), R"({"backends": ["reference"]})"));
  using After = std::vector<std::size_t>;
  std::vector<After> after;
  for (const NodeInfo& node : model.info().nodes) after.push_back(node.after);
  CHECK(after == std::vector<After>{{}, {0}, {1}, {2}, {}, {}});
}

TEST_CASE("a mask that is the same for every query has one row") {
  Rewritten g;
  const ValueId heads = g.fed_input(random_tensor(DataType::f32, {2, 3, 2, 4}, 1));
  const ValueId keys = g.fed_input(tensor_of(DataType::boolean, {2, 1, 1, 3}, {1, 0, 1, 1, 1, 0}));
  const auto mask_rows = [&](ValueId shown) {
    const ValueId mask = g.add(op::Where{}, {shown, g.number(0), g.number(-1e30)});
    g.expose(g.add(op::Attention{}, {heads, heads, heads, mask}));
    CHECK(g.steps().ends_with("Attention"));
    const Graph graph = checked(detail::rewrite(g.graph(), {.memory_limit = 1 << 20}));
    const auto chosen =
        std::ranges::find_if(graph.nodes, [](const Node& node) { return node.op.is<op::Where>(); });
    return graph[chosen->outputs[0]].shape[2];
  };
  const auto for_queries = [&](ValueId queries) {
    return g.binary(BinaryFunction::bitwise_and, queries, keys);
  };
  const auto column = [&](double last) {
    return g.constant(AnyView(tensor_of(DataType::boolean, {1, 1, 3, 1}, {1, 1, last})));
  };
  const auto positions_from = [&](std::int64_t least) {
    const ValueId count = g.fed_input(tensor_of(DataType::i64, {}, {3}));
    const ValueId range = g.add(op::Range{}, {g.scalar(DataType::i64, 0), count, g.scalar(DataType::i64, 1)});
    return g.binary(BinaryFunction::greater_equal, g.reshape(range, {1, 1, 3, 1}),
                    g.scalar(DataType::i64, static_cast<double>(least)));
  };

  SECTION("if it is expanded") {
    CHECK(mask_rows(g.add(op::Expand{}, {keys, g.integers({2, 1, 3, 3})})) == 1);
  }
  SECTION("if a constant shows every query") { CHECK(mask_rows(for_queries(column(1))) == 1); }
  SECTION("if their positions do") { CHECK(mask_rows(for_queries(positions_from(0))) == 1); }
  SECTION("but not if a constant hides one") { CHECK(mask_rows(for_queries(column(0))) == 3); }
  SECTION("nor if its position does") { CHECK(mask_rows(for_queries(positions_from(1))) == 3); }
}

TEST_CASE("attention and its three projections are two steps") {
  Rewritten g;
  const ValueId x = g.fed_input(random_tensor(DataType::f32, {2, 5, 12}, 1));
  const auto heads = [&](const Axes& order) {
    return g.transpose(
        g.reshape(g.plus(g.matmul(x, g.random_constant({12, 12})), g.random_constant({12})), {0, 0, 3, 4}),
        order);
  };
  const ValueId q = g.times(heads({0, 2, 1, 3}), g.number(0.7));
  const ValueId scores = g.binary(BinaryFunction::div, g.matmul(q, heads({0, 2, 3, 1})), g.number(3));
  const auto attend = [&](ValueId weights) {
    g.expose(g.reshape(g.transpose(g.matmul(weights, heads({0, 2, 1, 3})), {0, 2, 1, 3}), {0, 0, 12}));
  };
  const auto softmax = [&](ValueId masked) { return g.add(op::Softmax{}, {masked}); };
  const auto keep = [&] {
    return g.fed_input(tensor_of(DataType::boolean, {2, 1, 1, 5}, {1, 0, 1, 1, 0, 0, 0, 0, 0, 0}));
  };

  // The reference back end copies the three slices; the others read them through strides.
  const std::string fused = "MatMul Slice Slice Slice Attention";
  SECTION("with an added mask") {
    attend(softmax(g.plus(scores, g.random_input({2, 1, 1, 5}))));
    CHECK(g.steps() == fused);
  }
  SECTION("with a bias, and a mask for each window") {
    const ValueId windows = g.reshape(g.plus(scores, g.random_constant({1, 3, 5, 5})), {1, 2, 3, 5, 5});
    attend(softmax(g.reshape(g.plus(windows, g.random_constant({1, 2, 1, 5, 5})), {2, 3, 5, 5})));
    CHECK(g.steps() == fused);
  }
  SECTION("with rows that are wholly masked, and zeroed") {
    const ValueId weights = softmax(g.plus(
        scores,
        g.add(op::Where{}, {keep(), g.number(0), g.number(-std::numeric_limits<double>::infinity())})));
    attend(g.add(op::Where{}, {g.unary(UnaryFunction::is_nan, weights), g.number(0), weights}));
    CHECK(g.steps().ends_with("Attention"));
  }
  SECTION("with scores that are replaced") {
    attend(softmax(g.add(op::Where{}, {keep(), scores, g.number(-1e30)})));
    CHECK(g.steps().find("GroupQueryAttention") != std::string::npos);
  }
  SECTION("but not when the weights are an output") {
    const ValueId weights = softmax(scores);
    attend(weights);
    g.expose(weights);
    CHECK(g.steps().find("Attention") == std::string::npos);
  }
}

TEST_CASE("a product with one-hot rows is a lookup, also for indices outside the table") {
  Rewritten g;
  const ValueId indices = g.fed_input(tensor_of(DataType::i64, {1, 6, 1}, {0, 2, 3, -1, -2, 99}));
  const ValueId one_hot = g.add(op::Cast{DataType::f32}, {g.binary(equal, indices, g.integers({0, 1, 2}))});
  g.expose(g.unary(UnaryFunction::gelu,
                   g.plus(g.matmul(one_hot, g.random_constant({3, 4})), g.random_constant({1, 1, 4}))));
  CHECK(g.steps() == "Min Max Gather");
}

TEST_CASE("a graph made in code may be given two sizes for one name") {
  Rewritten g;
  const Shape shape{g.dimension("n")};
  const ValueId a = g.add(op::ShapeOf{}, {g.input("a", DataType::f32, shape)});
  g.output("same", g.binary(equal, a, g.add(op::ShapeOf{}, {g.input("b", DataType::f32, shape)})));
  const Model model = checked(shared_runtime().load(g.built()));
  const AnyTensor two = random_tensor(DataType::f32, {2}, 1);
  const AnyTensor three = random_tensor(DataType::f32, {3}, 1);
  CHECK(elements_of(checked(model.run({{"a", two}, {"b", two}}))[0]) == std::vector<double>{1});
  CHECK(elements_of(checked(model.run({{"a", two}, {"b", three}}))[0]) == std::vector<double>{0});
}

TEST_CASE("a half compares equal to itself, however it was reached") {
  Rewritten g;
  const ValueId y = g.times(g.random_input({16}, DataType::f16), g.scalar(DataType::f16, 1.37));
  g.expose(g.binary(equal, y, g.add(op::Cast{DataType::f16}, {g.add(op::Cast{DataType::f32}, {y})})));
  g.check("reference");
}

TEST_CASE("a model of halves computes in float, but keeps its own casts") {
  Rewritten g;
  const ValueId x = g.fed_input(tensor_of(DataType::f16, {2}, {300, 1}));
  const ValueId squared = g.reshape(g.times(x, x), {2, 1});
  g.expose(g.unary(UnaryFunction::sqrt, squared));
  const ValueId fine = g.fed_input(tensor_of(DataType::f32, {1}, {1.0001}));
  g.expose(g.add(op::Cast{DataType::f32}, {g.add(op::Cast{DataType::f16}, {fine})}));
  const Model model = checked(shared_runtime().load(g.built()));
  const auto outputs = checked(model.run({{"input0", g.fed()[0]}, {"input1", g.fed()[1]}}));
  CHECK(outputs[0].type() == DataType::f16);
  CHECK(elements_of(outputs[0]) == std::vector<double>{300, 1});
  CHECK(elements_of(outputs[1]) == std::vector<double>{1});
}

}  // namespace
}  // namespace inlay::test

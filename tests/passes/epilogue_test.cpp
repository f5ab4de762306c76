#include "tests/passes/rewritten.hpp"

namespace inlay::test {
namespace {

TEST_CASE("batch normalisation, a residual and an activation become one convolution") {
  Rewritten g;
  const ValueId x = g.random_input({2, 5, 5, 4});
  const ValueId normalized =
      g.plus(g.times(g.conv(x, 4), g.random_constant({4})), g.random_constant({1, 1, 4}));
  g.expose(g.relu(g.plus(x, normalized)));
  CHECK(g.steps() == "Conv+Add+Relu");
}

TEST_CASE("no link of a fused chain is lost to a second reader or an output") {
  for (const bool exposed : {false, true}) {
    for (std::size_t link = 0; link < 5; ++link) {
      Rewritten g;
      const ValueId x = g.random_input({1, 4, 4, 3});
      std::vector<ValueId> chain = {g.conv(x, 3)};
      chain.push_back(g.times(chain.back(), g.random_constant({3})));
      chain.push_back(g.plus(chain.back(), g.random_constant({3})));
      chain.push_back(g.plus(chain.back(), x));
      chain.push_back(g.relu(chain.back()));
      g.expose(g.binary(BinaryFunction::prelu, chain.back(), g.random_constant({3})));
      g.expose(exposed ? chain[link] : g.unary(UnaryFunction::neg, chain[link]));
      const std::string steps = g.steps();
      INFO(steps);
      CHECK(steps.find("Conv") == steps.rfind("Conv"));
    }
  }
}

TEST_CASE("only a constant along the channels becomes a bias or a scale") {
  const auto function = GENERATE(BinaryFunction::add, BinaryFunction::sub, BinaryFunction::mul,
                                 BinaryFunction::div, BinaryFunction::prelu);
  for (const Shape& shape : {Shape{}, Shape{4}, Shape{4, 1}, Shape{4, 1, 1}, Shape{1, 1, 1, 1, 4}}) {
    for (const bool first : {false, true}) {
      Rewritten g;
      const ValueId product = g.matmul(g.random_input({4, 4, 4}), g.random_constant({4, 4}));
      const ValueId constant = g.random_constant(shape, 0.5, 2);
      g.expose(first ? g.binary(function, constant, product) : g.binary(function, product, constant));
      const bool commutes = function == BinaryFunction::add || function == BinaryFunction::mul;
      CHECK((g.steps().find(' ') == std::string::npos) == (shape.rank() <= 1 && (commutes || !first)));
    }
  }
}

TEST_CASE("a scale after a residual or an activation stays after it") {
  Rewritten g;
  const ValueId x = g.random_input({1, 4, 4, 3});
  g.expose(g.times(g.plus(g.conv(x, 3), x), g.random_constant({3})));
  g.expose(g.plus(g.relu(g.conv(x, 3)), g.random_constant({3})));
  CHECK(g.steps() == "Conv+Add Mul Conv+Relu Add");
}

TEST_CASE("weights that are shared are not copied to take a scale") {
  Rewritten g;
  const ValueId weights = g.random_constant({80, 80});
  for (const double factor : {2, 3})
    g.expose(g.times(g.matmul(g.random_input({1, 80}), weights), g.number(factor)));
  CHECK(g.steps() == "MatMul Mul MatMul Mul");
}

TEST_CASE("a product with a vector has no channels to fuse along") {
  Rewritten g;
  g.expose(g.times(g.matmul(g.random_input({4, 4}), g.random_constant({4})), g.random_constant({4})));
  CHECK(g.steps() == "MatMul Mul");
}

TEST_CASE("zeros around an image become a convolution's padding, and nothing else does") {
  const auto steps = [](const Axes& pads, double value, const Op& reader) {
    Rewritten g;
    const ValueId padded = g.add(
        op::Pad{}, {g.random_input({1, 4, 4, 2}, DataType::f32, -2, -1), g.integers(pads), g.number(value)});
    g.expose(g.add(
        reader,
        {padded, reader.is<op::Conv>() ? g.random_constant({3, 2, 2, g[padded].shape.back()}) : no_value}));
    return g.steps();
  };
  const op::Conv conv{{.pads_before = {1, 0}, .pads_after = {0, 1}}};
  CHECK(steps({0, 1, 2, 0, 0, 0, 1, 0}, 0, conv) == "Conv");
  CHECK(steps({0, 1, 2, 0, 0, 0, 1, 0}, 1, conv) == "Pad Conv");
  CHECK(steps({0, 1, 2, 1, 0, 0, 1, 0}, 0, conv) == "Pad Conv");
  CHECK(steps({0, -1, 2, 0, 0, 0, 1, 0}, 0, conv) == "Pad Conv");
  CHECK(steps({0, 1, 1, 0, 0, 1, 1, 0}, 0, op::Pool{op::PoolFunction::max, {2, 2}}) == "Pad MaxPool");
}

TEST_CASE("a flattened product takes its residual") {
  Rewritten g;
  const ValueId x = g.random_input({2, 3, 4});
  const ValueId flat =
      g.add(op::MatMul{}, {g.reshape(x, {-1, 4}), g.random_constant({4, 4}), g.random_constant({4})});
  g.expose(g.plus(g.reshape(flat, {2, 3, 4}), x));
  CHECK(g.steps() == "MatMul+Add");
}

}  // namespace
}  // namespace inlay::test

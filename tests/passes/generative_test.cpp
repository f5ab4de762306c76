// The forms in which PyTorch's exporter spells out the layers of generative models.

#include <cmath>

#include <inlay/ops/attention.hpp>

#include "tests/passes/rewritten.hpp"

namespace inlay::test {
namespace {

/// The steps of an attention whose constant mask is `term(query, key)`.
std::string masked_steps(double (*term)(std::int64_t, std::int64_t)) {
  constexpr std::int64_t tokens = 256;
  std::vector<double> mask;
  for (std::int64_t i = 0; i < tokens * tokens; ++i) mask.push_back(term(i / tokens, i % tokens));
  Rewritten g;
  const Shape heads{1, tokens, 2, 4};
  g.expose(g.add(op::Attention{}, {g.random_input(heads), g.random_input(heads), g.random_input(heads),
                                   g.constant(AnyView(tensor_of(DataType::f32, {tokens, tokens}, mask)))}));
  return g.steps();
}

TEST_CASE("a constant causal mask becomes an attribute, and near misses do not") {
  using Index = std::int64_t;
  constexpr double hidden = -INFINITY;
  CHECK(masked_steps([](Index q, Index k) { return k > q ? hidden : 0; }).ends_with("GroupQueryAttention"));
  CHECK(masked_steps([](Index q, Index k) { return k > q ? -3e38 : 0; }).ends_with("GroupQueryAttention"));
  CHECK(masked_steps([](Index q, Index k) { return k > q + 1 ? hidden : 0; }) == "Attention");
  CHECK(masked_steps([](Index q, Index k) { return k > q || k + 200 < q ? hidden : 0; }) == "Attention");
  CHECK(masked_steps([](Index q, Index k) { return k > q ? -5.0 : 0; }) == "Attention");
  CHECK(masked_steps([](Index q, Index k) { return k > q ? hidden : k == 3 ? 1 : 0; }) == "Attention");
}

TEST_CASE("attention with one very wide head stays two products") {
  const std::int64_t width = GENERATE(256, 512);
  Rewritten g;
  const ValueId scores = g.matmul(g.random_input({1, 1, 6, width}), g.random_input({1, 1, width, 6}));
  g.expose(g.matmul(g.add(op::Softmax{}, {scores}), g.random_input({1, 1, 6, width})));
  CHECK((g.steps().find("Attention") != std::string::npos) == (width == 256));
}

TEST_CASE("group norm, its gains and SiLU are one step between convolutions") {
  Rewritten g;
  const ValueId image = g.conv_nchw(g.random_input({2, 3, 5, 7}), 12);
  const ValueId normal = g.add(op::Normalize{.axis = 2}, {g.reshape(image, {2, 4, -1})});
  const ValueId scaled = g.times(g.reshape(normal, {2, 12, 5, 7}), g.random_constant({12, 1, 1}));
  const ValueId shifted = g.plus(scaled, g.random_constant({12, 1, 1}));
  g.expose(g.conv_nchw(g.times(shifted, g.unary(UnaryFunction::sigmoid, shifted)), 4));
  CHECK(g.steps() == "Transpose Conv GroupNormalization+Swish Conv Transpose");
}

}  // namespace
}  // namespace inlay::test

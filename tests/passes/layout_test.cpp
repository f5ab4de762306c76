#include <algorithm>
#include <functional>

#include "tests/passes/rewritten.hpp"

namespace inlay::test {
namespace {

int count_of(const std::string& steps, const std::string& word) {
  int count = 0;
  for (std::size_t at = steps.find(word); at != std::string::npos; at = steps.find(word, at + 1)) ++count;
  return count;
}

TEST_CASE("a channels-first model is transposed only at its edges") {
  using Layer = std::function<ValueId(Rewritten&, ValueId)>;
  const std::pair<const char*, Layer> layers[] = {
      {"gate",
       [](Rewritten& g, ValueId x) {
         return g.times(x, g.unary(UnaryFunction::sigmoid, g.mean(x, {2, 3})));
       }},
      {"constant per row",
       [](Rewritten& g, ValueId x) {
         return g.plus(x, g.random_constant({5, 1}));
       }},
      {"concat",
       [](Rewritten& g, ValueId x) {
         return g.add(op::Concat{-3}, {x, g.conv_nchw(x, 2)});
       }},
      {"slice",
       [](Rewritten& g, ValueId x) {
         return g.add(op::Slice{}, {x, g.integers({0, 1}), g.integers({9, 3})});
       }},
      {"pad",
       [](Rewritten& g, ValueId x) {
         return g.add(op::Pad{op::PadMode::reflect}, {x, g.integers({0, 1, 2, 0, 0, 0, 1, 3})});
       }},
      {"softmax", [](Rewritten& g, ValueId x) { return g.add(op::Softmax{1}, {x}); }},
      {"gather",
       [](Rewritten& g, ValueId x) {
         return g.add(op::Gather{1}, {x, g.integers({3, 0, 0})});
       }},
      {"resize",
       [](Rewritten& g, ValueId x) {
         return g.add(op::Resize{op::Interpolation::linear}, {x, no_value, g.integers({2, 6, 7, 9})});
       }},
  };
  for (const auto& [name, layer] : layers) {
    INFO(name);
    Rewritten g;
    g.expose(g.conv_nchw(layer(g, g.conv_nchw(g.random_input({2, 3, 5, 4}), 6)), 3));
    CHECK(count_of(g.steps(), "Transpose") == 2);
  }
}

TEST_CASE("a channel shuffle costs one copy") {
  Rewritten g;
  const ValueId x = g.conv_nchw(g.random_input({1, 3, 5, 4}), 6);
  g.expose(
      g.conv_nchw(g.reshape(g.transpose(g.reshape(x, {1, 2, 3, 5, 4}), {0, 2, 1, 3, 4}), {1, 6, 5, 4}), 3));
  CHECK(g.steps() == "Transpose Conv Transpose Conv Transpose");
}

TEST_CASE("a reduction that drops axes renumbers the rest") {
  for (const Axes& axes : {Axes{0}, Axes{1}, Axes{-1}, Axes{1, 3}, Axes{0, 1, 2, 3}}) {
    Rewritten g;
    g.expose(g.mean(g.transpose(g.random_input({2, 3, 4, 5}), {2, 0, 3, 1}), axes, false));
    CHECK(g.steps().starts_with("ReduceMean"));
  }
}

TEST_CASE("every transpose is right through every reshape") {
  const bool hide_sizes = GENERATE(false, true);
  Axes permutation = {0, 1, 2, 3};
  do {
    Rewritten g;
    const ValueId x = g.fed_input(random_tensor(DataType::f32, {2, 1, 6, 4}, 1), nullptr, hide_sizes);
    const ValueId moved = g.relu(g.transpose(x, permutation));
    for (const Axes& shape : {Axes{48}, Axes{0, -1}, Axes{0, 0, -1}, Axes{2, 2, 3, 4}, Axes{4, 1, 2, 6},
                              Axes{12, 1, 4}, Axes{3, 16}}) {
      g.expose(g.unary(UnaryFunction::exp, g.reshape(moved, shape)));
    }
    g.expose(g.add(op::Unsqueeze{}, {moved, g.integers({2})}));
    g.check("reference");
  } while (std::next_permutation(permutation.begin(), permutation.end()));
}

TEST_CASE("operands of every rank and order follow a transposed one") {
  for (const Shape& shape :
       {Shape{}, Shape{3}, Shape{3, 1}, Shape{3, 1, 1}, Shape{3, 3}, Shape{3, 3, 3}, Shape{2, 1, 3, 1}}) {
    Rewritten g;
    const ValueId moved = g.transpose(g.random_input({3, 3, 3}), {2, 0, 1});
    g.expose(g.binary(BinaryFunction::sub, g.random_input(shape), moved));
    g.expose(g.binary(BinaryFunction::sub, moved, g.random_constant(shape)));
    g.expose(g.binary(BinaryFunction::sub, moved, g.transpose(g.random_input({3, 3, 3}), {1, 2, 0})));
    g.check("reference");
  }
}

}  // namespace
}  // namespace inlay::test

#include <bit>
#include <cmath>

#include <inlay/detail/generate/exact_halves.hpp>

#include "tests/generate/decoders.hpp"

namespace inlay::test {
namespace {

constexpr std::int64_t side = 257;

/// The type that a product's weights end up with, which must still stand for the same numbers.
DataType type_of_weights(std::vector<float> weights) {
  weights.resize(side * side);
  Case g;
  const AnyView given(DataType::f32, {side, side}, weights.data());
  g.expose(g.add(op::MatMul{}, {g.random_input({1, side}), g.constant(given)}));
  Graph graph = g.built();
  require(detail::keep_exact_halves(graph));
  require(validate(graph));
  const Value& kept = graph[graph.nodes.size() == 1 ? graph.nodes[0].inputs[1] : graph.nodes[0].inputs[0]];
  std::size_t changed = 0;
  for (std::int64_t i = 0; i < side * side; ++i)
    changed += std::bit_cast<int>(static_cast<float>(kept.real(i))) != std::bit_cast<int>(weights[i]) ? 1 : 0;
  CHECK(changed == 0);
  return kept.type;
}

std::vector<float> all_finite(DataType type) {
  std::vector<float> numbers;
  for (int i = 0; i < 1 << 16; ++i) {
    const auto bits = static_cast<std::uint16_t>(i);
    const double number = element_as_double(type, &bits, 0);
    if (std::isfinite(number)) numbers.push_back(static_cast<float>(number));
  }
  return numbers;
}

TEST_CASE("weights are kept in 16 bits only if every one of them fits exactly") {
  for (const DataType type : {DataType::bf16, DataType::f16}) {
    std::vector<float> weights = all_finite(type);
    CHECK(type_of_weights(weights) == type);
    weights.resize(side * side);
    weights.back() = 1 + 0x1p-11F;
    CHECK(type_of_weights(weights) == DataType::f32);
  }
  for (const float misfit : {0x1p-25F, 0x3p-25F, 0x1p-14F + 0x1p-25F, 65536.F, 1e-40F, INFINITY}) {
    INFO(misfit);
    CHECK(type_of_weights({1 + 0x1p-10F, misfit}) == DataType::f32);
  }
}

}  // namespace
}  // namespace inlay::test

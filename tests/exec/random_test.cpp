#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/noise.hpp>

#include "tests/support/build.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

Model noise(std::int64_t seed, const std::string& backend, std::optional<std::uint64_t> option = {}) {
  Case g;
  const ValueId draw = g.variable("draw", g.constant(tensor_of(DataType::i64, {}, {0})));
  g.assign(draw, g.add(op::Binary{}, {draw, g.constant(tensor_of(DataType::i64, {}, {1}))}));
  g.expose(g.add(op::Noise{seed}, {g.random_constant({8}), draw}));
  Options options = shared_runtime().options();
  options.backends = {backend};
  options.seed = option;
  return checked(shared_runtime().load(g.built(), options));
}

std::vector<double> draw(const Model& model) { return elements_of(checked(model.run({}))[0]); }

TEST_CASE("random numbers repeat only with a seed") {
  const std::string backend = GENERATE_EACH(fast_backends());
  const Model unseeded = noise(-1, backend);
  CHECK(draw(unseeded) != draw(unseeded));
  CHECK(draw(noise(-1, backend)) != draw(noise(-1, backend)));
  CHECK(draw(noise(5, backend)) == draw(noise(5, "reference")));
  const Model seeded = noise(-1, backend, 1);
  CHECK(draw(seeded) == draw(seeded));
  CHECK(draw(seeded) == draw(noise(-1, "reference", 1)));
  CHECK(draw(seeded) != draw(noise(-1, backend, 2)));
}

TEST_CASE("a runner's saved state holds its place in the random numbers") {
  Runner runner = checked(noise(-1, "cpu").runner());
  const auto next = [&] {
    require(runner.run());
    return elements_of(checked(runner.output(0)));
  };
  const std::vector<StateValue> start = checked(runner.save());
  const std::vector<double> first = next();
  CHECK(next() != first);
  require(runner.restore(start));
  CHECK(next() == first);
  require(runner.reset());
  CHECK(next() != first);
}

}  // namespace
}  // namespace inlay::test

#include <map>

#include "tests/passes/rewritten.hpp"
#include "tests/support/build.hpp"

namespace inlay::test {
namespace {

struct Steps : StepObserver {
  bool taps(std::string_view /*node_name*/) override { return true; }
  void on_step(const StepReport& report) override {
    concats += report.op == "Concat" ? 1 : 0;
    for (const TappedValue& value : report.outputs)
      values[value.id] = checked(AnyTensor::copy_of(value.tensor));
  }

  int concats = 0;
  std::map<std::uint64_t, AnyTensor> values;
};

Steps steps_on(const Case& c, const std::string& backend) {
  Options options = shared_runtime().options();
  options.backends = {backend};
  options.fallback = false;
  Runner runner = checked(checked(shared_runtime().load(c.built(), options)).runner());
  REQUIRE(runner.bind("input0", c.fed()[0]).ok());
  Steps steps;
  REQUIRE(runner.run(steps).ok());
  return steps;
}

TEST_CASE("convolutions write their channels of a concatenation in place") {
  const std::string backend = GENERATE_EACH(fast_backends());
  Rewritten g;
  const ValueId x = g.random_input({2, 13, 14, 24});
  std::vector<ValueId> parts = {
      g.conv(x, 32),
      g.add(op::Conv{.activation = {UnaryFunction::silu}}, {x, g.random_constant({20, 1, 1, 24})}),
      g.add(op::Conv{.groups = 2}, {x, g.random_constant({40, 1, 1, 12})}),
      g.add(op::ConvTranspose{{.padding = Padding::same_upper}}, {x, g.random_constant({24, 2, 2, 24})})};
  int concats = 0;
  SECTION("where they all can") {}
  SECTION("but not with a part that is read again") {
    g.expose(g.mean(parts[1], {1}));
    concats = 1;
  }
  SECTION("nor with one that has a residual") {
    parts.push_back(g.plus(g.conv(x, 24), x));
    concats = 1;
  }
  g.expose(g.add(op::Concat{3}, parts));
  g.check(backend);

  const Steps steps = steps_on(g, backend);
  CHECK(steps.concats == concats);
  const Steps right = steps_on(g, "reference");
  CHECK(steps.values.size() >= parts.size());
  for (const auto& [id, tapped] : steps.values) CHECK(relative_error(tapped, right.values.at(id)) < 1e-5);
}

}  // namespace
}  // namespace inlay::test

#include <inlay/ops/control.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>

#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

using Numbers = std::vector<double>;

std::shared_ptr<const Graph> shared(const Case& graph) {
  return std::make_shared<const Graph>(graph.built());
}

TEST_CASE("If runs one branch, whose result may have its own shape") {
  Case negate;
  negate.expose(negate.add(op::Unary{{UnaryFunction::neg}}, {negate.input("x", DataType::f32, {2})}));
  Case twice;
  const ValueId part = twice.input("x", DataType::f32, {2});
  twice.expose(twice.add(op::Concat{}, {part, part}));
  const bool condition = GENERATE(false, true);
  const bool constant = GENERATE(false, true);

  Case g;
  const AnyTensor flag = tensor_of(DataType::boolean, {}, {condition ? 1.0 : 0.0});
  const ValueId choice =
      g.add(op::If{shared(negate), shared(twice)}, {constant ? g.constant(AnyView(flag)) : g.fed_input(flag),
                                                    g.fed_input(tensor_of(DataType::f32, {2}, {1, 2}))});
  g.expose(g.add(op::Binary{BinaryFunction::mul}, {choice, g.scalar(DataType::f32, 10)}));
  CHECK(elements_of(checked(g.oracle())[0]) == (condition ? Numbers{-10, -20} : Numbers{10, 20, 10, 20}));
  g.check_everywhere();
}

TEST_CASE("Loop swaps, grows and stacks its values, and stops when told") {
  // (a, b, list) becomes (b, a + b, list with a), while a + b is below the limit.
  Case body;
  body.input("trip", DataType::i64, {});
  body.input("condition", DataType::boolean, {});
  const ValueId a = body.input("a", DataType::f32, {1});
  const ValueId b = body.input("b", DataType::f32, {1});
  const ValueId list = body.input("list", DataType::f32, {unknown_dim});
  const ValueId sum = body.add(op::Binary{}, {a, b});
  body.expose(body.add(op::Binary{BinaryFunction::less}, {sum, body.input("limit", DataType::f32, {1})}));
  for (const ValueId output : {b, sum, body.add(op::Concat{}, {list, a}), sum}) body.expose(output);

  const int most_trips = GENERATE(0, 3, 100);
  Case g;
  const ValueId one = g.fed_input(tensor_of(DataType::f32, {1}, {1}));
  const std::vector<ValueId> inputs = {
      g.fed_input(tensor_of(DataType::i64, {}, {static_cast<double>(most_trips)})),
      no_value,
      one,
      one,
      g.constant(AnyView(tensor_of(DataType::f32, {0}, {}))),
      g.constant(AnyView(tensor_of(DataType::f32, {1}, {20})))};
  for (const ValueId output : g.add_many(op::Loop{shared(body), 3}, inputs, 4)) g.expose(output);

  const auto outputs = checked(g.oracle());
  const std::ptrdiff_t trips = std::min(most_trips, 6);
  const Numbers fibonacci = {1, 1, 2, 3, 5, 8, 13, 21};
  CHECK(elements_of(outputs[0]) == Numbers{fibonacci[trips]});
  CHECK(elements_of(outputs[2]) == Numbers(fibonacci.begin(), fibonacci.begin() + trips));
  CHECK(elements_of(outputs[3]) == Numbers(fibonacci.begin() + 2, fibonacci.begin() + 2 + trips));
  CHECK(outputs[3].shape() == Shape{trips, 1});
  g.check_everywhere();
}

}  // namespace
}  // namespace inlay::test

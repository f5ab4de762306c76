#include <cmath>

#include <inlay/ops/recurrent.hpp>
#include <inlay/ops/reduce.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;
using op::ReduceFunction;

TEST_CASE("reductions over every set of axes") {
  const auto function = GENERATE(ReduceFunction::mean, ReduceFunction::max, ReduceFunction::product);
  Case c;
  const ValueId x = c.random_input({3, 37, 21}, f32, 0.98, 1.02);
  for (const std::vector<std::int64_t>& axes :
       {std::vector<std::int64_t>{0}, {1}, {2}, {0, 1}, {0, 2}, {0, 1, 2}}) {
    c.expose(c.add(op::Reduce{function}, {x, c.integers(axes)}));
  }
  c.check("opencl");
}

TEST_CASE("one long row is shared among work-groups") {
  Case c;
  const ValueId x = c.random_input({40001}, f32, 0, 1);
  c.expose(c.add(op::Reduce{ReduceFunction::mean}, {x}));
  c.expose(c.add(op::ArgReduce{}, {x}));
  c.check("opencl", {.algorithm = "in shares"});
}

TEST_CASE("integer, quantised and empty reductions") {
  Case c;
  c.expose(
      c.add(op::Reduce{ReduceFunction::sum}, {c.random_input({4, 50}, i64, -1e15, 1e15), c.integers({1})}));
  c.expose(c.add(op::Reduce{ReduceFunction::min}, {c.random_input({9, 2}, boolean, 0, 1), c.integers({1})}));
  c.expose(c.add(op::Reduce{ReduceFunction::max}, {c.random_input({3, 0}), c.integers({1})}));
  const ValueId image = c.fed_input(random_tensor(i8, {2, 7, 7, 20}, 1, -128, 127), quantized(0.1F, 5));
  c.expose(c.add(op::Reduce{ReduceFunction::mean}, {image, c.integers({1, 2})}, {i8, quantized(0.02F, -3)}));
  c.check("opencl");
}

TEST_CASE("positions break ties as asked, and see NaN") {
  const bool first_of_largest = GENERATE(true, false);
  Case c;
  for (const ValueId x :
       {c.fed_input(tensor_of(f32, {2, 5}, {1, 3, 3, 0, 0, 2, NAN, 5, NAN, 1})), c.random_input({70, 9})}) {
    for (const int axis : {0, 1})
      c.expose(c.add(op::ArgReduce{first_of_largest, axis, true, !first_of_largest}, {x}));
    for (const ValueId output : c.add_many(op::TopK{1, first_of_largest}, {x, c.integers({4})}, 2))
      c.expose(output);
  }
  c.check("opencl");
}

TEST_CASE("running sums in both directions") {
  const op::CumSum sums{GENERATE(false, true), GENERATE(false, true)};
  Case c;
  const ValueId x = c.random_input({3, 700, 2}, GENERATE(f32, i64), 0, 9);
  for (const int axis : {0, 1, -1}) c.expose(c.add(sums, {x, c.scalar(i64, axis)}));
  c.check("opencl");
}

TEST_CASE("softmax along any axis") {
  const bool log = GENERATE(false, true);
  Case c;
  const ValueId x = c.random_input({3, 33, log ? 10 : 1100}, f32, -90, 90);
  for (const int axis : {0, 1, 2}) c.expose(c.add(op::Softmax{axis, log}, {x}));
  c.check("opencl");
}

TEST_CASE("layer norm keeps its digits far from zero") {
  const std::int64_t size = GENERATE(4, 384, 1500);
  Case c;
  const ValueId x = c.random_input({2, 19, size}, f32, 99, 101);
  c.expose(c.add(op::Normalize{}, {x, c.random_constant({size}), c.random_constant({size})}));
  c.expose(c.add(op::Normalize{1, 1e-3F, true}, {c.random_input({3, 5, 7}), c.random_input({5, 7})}));
  c.check("opencl", {.tolerance = 5e-5});
}

TEST_CASE("recurrent layers", "[no-oclgrind]") {
  struct Example {
    op::Recurrent layer;
    std::int64_t gates;
  };
  const auto [layer, gates] = GENERATE(
      Example{{.cell = op::Cell::rnn, .gate = {UnaryFunction::tanh}}, 1}, Example{{.cell = op::Cell::gru}, 3},
      Example{{.cell = op::Cell::gru, .reverse = true, .clip = 0.8F, .linear_before_reset = true}, 3},
      Example{{.cell = op::Cell::lstm}, 4},
      Example{{.cell = op::Cell::lstm, .reverse = true, .memory_clip = 0.4F, .coupled_gates = true}, 4});
  constexpr std::int64_t size = 70;
  const bool lstm = gates == 4;
  Case c;
  const ValueId x = c.random_input({5, 3, 6});
  const ValueId feedback = c.random_constant({gates * size, size}, -0.2, 0.2);
  std::vector<ValueId> inputs = {x,
                                 c.random_constant({gates * size, 6}),
                                 feedback,
                                 c.random_constant({2 * gates * size}),
                                 c.fed_input(tensor_of(i32, {3}, {5, 0, 2})),
                                 c.random_input({3, size})};
  if (lstm) inputs.insert(inputs.end(), {c.random_input({3, size}), c.random_constant({3 * size})});
  for (const ValueId output : c.add_many(layer, inputs, lstm ? 3 : 2)) c.expose(output);
  c.expose(c.add(layer, {x, c.random_input({gates * size, 6}), feedback}));
  c.check("opencl");
}

}  // namespace
}  // namespace inlay::test

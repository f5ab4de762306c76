#include <inlay/ops/linear_attention.hpp>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

struct Recurrence {
  std::int64_t tokens = 5;
  std::int64_t queries = 2;
  std::int64_t keys = 2;
  std::int64_t values = 2;
  std::int64_t depth = 24;
  std::int64_t width = 70;
  std::int64_t decays = 1;
  bool corrects = true;

  void check() const {
    CAPTURE(tokens, queries, keys, values, depth, width, decays, corrects);
    Case c;
    const std::vector<ValueId> inputs{
        c.random_input({2, tokens, queries, depth}),
        c.random_input({2, tokens, keys, depth}, DataType::f32, -0.2, 0.2),
        c.random_input({2, tokens, values, width}),
        c.random_input({2, values, depth, width}),
        decays > 0 ? c.random_input({2, tokens, values, decays}, DataType::f32, -1, 0) : no_value,
        corrects ? c.random_input({2, tokens, values}, DataType::f32, 0, 1) : no_value};
    for (const ValueId output : c.add_many(op::LinearAttention{}, inputs, 2)) c.expose(output);
    check_on_every_machine(c, {.step_count = 1});
  }
};

TEST_CASE("Linear attention follows each update rule") {
  for (const std::int64_t decays : {0, 1, 24}) {
    for (const bool corrects : {false, true}) Recurrence{.decays = decays, .corrects = corrects}.check();
  }
}

TEST_CASE("Linear attention shares heads in either direction") {
  Recurrence{.queries = 6}.check();
  Recurrence{.queries = 2, .keys = 1, .values = 4}.check();
  Recurrence{.tokens = 1, .queries = 4, .width = 64}.check();
}

TEST_CASE("Linear attention takes any number of tokens and columns") {
  for (const std::int64_t tokens : {0, 1, 2, 90}) {
    for (const std::int64_t width : {1, 128, 131}) Recurrence{.tokens = tokens, .width = width}.check();
  }
}

}  // namespace
}  // namespace inlay::test

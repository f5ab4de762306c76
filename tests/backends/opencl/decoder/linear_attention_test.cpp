#include <inlay/ops/linear_attention.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

void check_heads(std::int64_t size) {
  for (const int variant : {0, 1, 2, 3}) {
    CAPTURE(size, variant);
    const std::int64_t tokens = variant == 1 ? 1 : 7;
    const std::int64_t queries = variant % 2 == 0 ? 2 : 8;
    Case c;
    const ValueId decay = variant == 0
                              ? no_value
                              : c.random_input({2, tokens, 4, variant == 3 ? size : 1}, DataType::f32, -2, 0);
    const std::vector<ValueId> results =
        c.add_many(op::LinearAttention{},
                   {c.random_input({2, tokens, queries, size}),
                    c.random_input({2, tokens, 2, size}, DataType::f32, -0.2, 0.2),
                    c.random_input({2, tokens, 4, 5}), c.random_input({2, 4, size, 5}), decay,
                    variant == 2 ? no_value : c.random_input({2, tokens, 4}, DataType::f32, 0, 1)},
                   variant == 2 ? 1 : 2);
    for (const ValueId result : results) c.expose(result);
    c.check("opencl", {.step_count = 1});
  }
}

TEST_CASE("linear attention with shared heads, each decay and the delta rule") { check_heads(19); }

TEST_CASE("linear attention with narrow and wide keys", "[.][variants]") {
  check_heads(GENERATE(1, 128, 300));
}

}  // namespace
}  // namespace inlay::test

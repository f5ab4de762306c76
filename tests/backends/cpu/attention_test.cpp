#include <limits>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/shapes.hpp>

#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr DataType cache_types[] = {DataType::f32, DataType::f16, DataType::bf16};
const char* const by_token = "attention by token";
const char* const flash = "flash attention";

ValueId starts_input(Case& c, const std::vector<double>& starts) {
  return c.fed_input(tensor_of(DataType::i64, {static_cast<std::int64_t>(starts.size())}, starts));
}

// Heads that are part of a wider projection.
ValueId sliced_heads(Case& c, const Shape& shape) {
  const ValueId wide = c.random_input({shape[0], shape[1], shape[2] + 3, shape[3]});
  return c.add(op::Slice{}, {wide, c.integers({1}), c.integers({1 + shape[2]}), c.integers({2})});
}

struct Problem {
  op::GroupQueryAttention op{.scale = 0.6F, .causal = true};
  std::int64_t batch = 1;
  std::int64_t tokens = 1;
  std::int64_t heads = 6;
  std::int64_t key_heads = 2;
  std::int64_t capacity = 300;
  std::int64_t key_size = 16;
  std::int64_t value_size = 16;
  std::vector<double> starts;
  DataType type = DataType::f32;
  AnyTensor mask;
  bool sinks = false;

  // Rows past the live ones are NaN.
  ValueId cache(Case& c, std::int64_t size, unsigned seed) const {
    const Shape shape{batch, key_heads, capacity, size};
    std::vector<double> elements = elements_of(random_tensor(type, shape, seed));
    for (std::int64_t i = 0; !starts.empty() && i < shape.count(); ++i) {
      const double start = starts[i / shape.count(1, 4) % starts.size()];
      if (static_cast<double>(i / size % capacity - tokens) >= start) elements[i] = nan;
    }
    return c.fed_input(tensor_of(type, shape, elements));
  }

  Case built() const {
    Case c;
    c.expose(c.add(op, {sliced_heads(c, {batch, tokens, heads, key_size}), cache(c, key_size, 101),
                        cache(c, value_size, 102), starts.empty() ? no_value : starts_input(c, starts),
                        mask.data() == nullptr ? no_value : c.fed_input(mask),
                        sinks ? c.random_constant({heads}, -2, 4) : no_value}));
    return c;
  }

  void check() const {
    CAPTURE(tokens, heads, key_heads, capacity, key_size, value_size, starts, type, op.causal, op.window);
    const std::int64_t rows = tokens * heads / key_heads;
    check_on_every_machine(built(), {.step_count = 1,
                                     .algorithm = tokens == 1 ? by_token
                                                  : rows > 8  ? flash
                                                              : ""});
  }
};

TEST_CASE("attention over a cache of each type and head size") {
  for (const DataType type : cache_types) {
    for (const std::int64_t size : {3, 37, 64, 80, 96, 256}) {
      for (const std::int64_t tokens : {1, 5})
        Problem{.tokens = tokens,
                .heads = 3,
                .key_heads = 1,
                .capacity = 80,
                .key_size = size,
                .value_size = size == 37 ? 21 : size,
                .starts = {66},
                .type = type}
            .check();
    }
  }
}

TEST_CASE("attention with any number of heads in a group, and of tokens") {
  for (const std::int64_t group : {1, 2, 4, 5, 9})
    Problem{.heads = 2 * group, .capacity = 40, .key_size = 32, .value_size = 112, .starts = {33}}.check();
  for (const std::int64_t tokens : {2, 3, 9, 17, 37}) {
    Problem{.batch = 2, .tokens = tokens, .capacity = 180, .starts = {140, 0}}.check();
    Problem{.batch = 2, .tokens = tokens, .heads = 2, .capacity = 50, .starts = {7}}.check();
  }
  Problem{.tokens = 150, .heads = 2, .key_heads = 1, .capacity = 150, .key_size = 8, .value_size = 8}.check();
}

TEST_CASE("a prompt attends over several blocks of keys") {
  for (const DataType type : {DataType::f32, DataType::f16}) {
    Problem problem{.op = {.scale = 3, .causal = true},
                    .tokens = 20,
                    .heads = 2,
                    .key_heads = 1,
                    .capacity = 560,
                    .key_size = 8,
                    .value_size = 9,
                    .starts = {505},
                    .type = type,
                    .sinks = true};
    problem.check();
    problem.op.window = 250;
    problem.mask = random_tensor(DataType::f32, {20, 520}, 7, -3, 3);
    problem.check();
  }
}

TEST_CASE("threads split a long cache for one token") {
  Problem{.heads = 4, .capacity = 1600, .key_size = 64, .value_size = 64, .starts = {1500}, .sinks = true}
      .check();
  Problem{.op = {.scale = 4}, .heads = 1, .key_heads = 1, .capacity = 1500, .key_size = 64, .value_size = 64}
      .check();
  Problem{.batch = 2,
          .heads = 2,
          .key_heads = 1,
          .capacity = 3000,
          .key_size = 20,
          .starts = {1, 2999},
          .type = DataType::f16}
      .check();
}

TEST_CASE("attention with windows, caps and sinks") {
  for (const std::int64_t tokens : {1, 21}) {
    for (const bool causal : {false, true}) {
      for (const std::int64_t window : {0, 1, 5, 140}) {
        Problem{.op = {.scale = 2, .softcap = window == 5 ? 0.0F : 3.0F, .causal = causal, .window = window},
                .batch = 2,
                .tokens = tokens,
                .heads = 3,
                .key_heads = 1,
                .capacity = 200,
                .starts = {170, 2},
                .sinks = causal}
            .check();
      }
    }
  }
}

TEST_CASE("queries before the first key give zeros") {
  for (const bool zeros : {false, true}) {
    const op::GroupQueryAttention attention{.causal = true, .zero_masked_rows = zeros};
    Problem{.op = attention, .batch = 3, .tokens = 12, .capacity = 20, .starts = {-5, -12, 3}}.check();
    Problem{.op = attention, .batch = 2, .capacity = 20, .starts = {-1, 0}, .sinks = true}.check();
    Problem{.op = attention, .tokens = 12, .capacity = 7}.check();
  }
}

TEST_CASE("attention masks broadcast, and may end before the cache") {
  for (const std::int64_t tokens : {1, 11}) {
    for (const Shape& mask : {Shape{2, 6, tokens, 160}, Shape{2, 1, 1, 150}, Shape{tokens, 135},
                              Shape{6, tokens, 1}, Shape{170}}) {
      CAPTURE(to_string(mask));
      Problem{.op = {.causal = true, .window = 133},
              .batch = 2,
              .tokens = tokens,
              .capacity = 160,
              .key_size = 8,
              .value_size = 8,
              .starts = {139, 20},
              .mask = random_tensor(DataType::f32, mask, 7, -3, 3)}
          .check();
    }
  }
}

TEST_CASE("rows of a group that are masked out, or NaN") {
  constexpr double lowest = std::numeric_limits<float>::lowest();
  const AnyTensor mask = tensor_of(DataType::f32, {6, 1, 3},
                                   {0, -infinity, 1, -infinity, -infinity, -infinity, lowest, lowest, lowest,
                                    0, nan, 0, infinity, 0, 0, lowest, 0, -infinity});
  for (const std::int64_t tokens : {1, 3}) {
    for (const op::GroupQueryAttention attention :
         {op::GroupQueryAttention{}, {.zero_masked_rows = false}, {.zero_nan_rows = true}})
      Problem{.op = attention, .tokens = tokens, .capacity = 3, .mask = mask}.check();
  }
}

TEST_CASE("a NaN reaches only the queries that see its key") {
  for (const bool in_values : {false, true}) {
    Case c;
    const Shape shape{1, 1, 40, 8};
    std::vector<double> elements = elements_of(random_tensor(DataType::f32, shape, 3));
    elements[20 * 8 + 1] = nan;
    const ValueId spoilt = c.fed_input(tensor_of(DataType::f32, shape, elements));
    const ValueId sound = c.random_input(shape);
    c.expose(c.add(op::GroupQueryAttention{.causal = true, .window = 4},
                   {c.random_input({1, 40, 2, 8}), in_values ? sound : spoilt, in_values ? spoilt : sound}));
    check_on_every_machine(c, {.algorithm = flash});
  }
}

TEST_CASE("keys and values are read through a transposition") {
  for (const std::int64_t tokens : {1, 20}) {
    Case c;
    const auto heads = [&] { return c.add(op::Transpose{{0, 2, 1, 3}}, {sliced_heads(c, {2, 20, 2, 16})}); };
    c.expose(c.add(op::GroupQueryAttention{.causal = true},
                   {c.random_input({2, tokens, 4, 16}), heads(), heads()}));
    check_on_every_machine(c, {.step_count = 1});
  }
}

TEST_CASE("rotary embedding") {
  for (const bool interleaved : {false, true}) {
    Case c;
    for (const std::int64_t pairs : {0, 3, 16, 21, 32}) {
      const Shape angles{pairs % 2 + 1, 5, pairs};
      c.expose(c.add(op::Rotary{interleaved},
                     {sliced_heads(c, {2, 5, 3, 64}), c.random_input(angles), c.random_input(angles)}));
    }
    // The inner result is overwritten, and threads share the tokens.
    const ValueId cos = c.random_input({1, 90, 19});
    const ValueId sin = c.random_input({1, 90, 19});
    ValueId x = c.random_input({2, 90, 18, 41});
    for (int turn = 0; turn < 3; ++turn) x = c.add(op::Rotary{interleaved}, {x, cos, sin});
    c.expose(x);
    check_on_every_machine(c, {.step_count = 8, .algorithm = "rotation"});
  }
}

TEST_CASE("rows are appended to a cache of each type") {
  for (const DataType type : cache_types) {
    Case c;
    ValueId cache = c.random_input({2, 3, 9, 37}, type);
    cache = c.add(op::CacheAppend{}, {cache, sliced_heads(c, {2, 4, 3, 37}), starts_input(c, {5, 0})});
    cache = c.add(op::CacheAppend{}, {cache, c.random_input({2, 2, 3, 37}, type), starts_input(c, {3})});
    c.expose(c.add(op::CacheAppend{}, {cache, c.random_input({2, 0, 3, 37}), starts_input(c, {9})}));
    check_on_every_machine(c, {.tolerance = 0, .algorithm = "append in place"});
  }
}

TEST_CASE("a narrow cache rounds and keeps special values") {
  const std::vector<double> special{nan,        infinity,   -infinity, 65504,  65520,       -1e30,
                                    6e-8,       -3e-6,      2e-8,      6.1e-5, 1 + 0x1p-11, 1 + 0x3p-11,
                                    1 + 0x1p-8, 1 + 0x3p-8, -0.0,      3.4e38};
  for (const DataType type : {DataType::f16, DataType::bf16}) {
    Case c;
    const ValueId rows = c.fed_input(tensor_of(DataType::f32, {1, 1, 1, 16}, special));
    const ValueId cache =
        c.add(op::CacheAppend{}, {c.random_input({1, 1, 1, 16}, type), rows, starts_input(c, {0})});
    c.expose(cache);
    c.expose(c.add(op::GroupQueryAttention{},
                   {c.random_input({1, 1, 1, 4}), c.random_input({1, 1, 1, 4}, type), cache}));
    check_each_element(c, 0, 0);
  }
}

TEST_CASE("positions outside a cache fail the run") {
  for (const double start : {-3.0, 9.0, 9e18, -9e18}) {
    Problem problem{.batch = 2, .tokens = 2, .capacity = 10, .starts = {0, start}};
    expect_failed_run(problem.built(), "do not fit a cache of 10");
    Case c;
    c.expose(c.add(op::CacheAppend{}, {c.random_input({2, 1, 10, 4}), c.random_input({2, 2, 1, 4}),
                                       starts_input(c, {0, start})}));
    expect_failed_run(c, "do not fit a cache of 10");
  }
}

}  // namespace
}  // namespace inlay::test

// Rotary, CacheAppend and GroupQueryAttention. Each type and head size is a program, so most of them are left
// to the cases tagged [variants].

#include <cfloat>
#include <cmath>

#include <inlay/ops/attention.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

#include "src/backends/opencl/devices.hpp"
#include "src/backends/opencl/driver/device.hpp"
#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

AnyTensor starts_of(const std::vector<double>& starts) {
  return tensor_of(DataType::i64, {static_cast<std::int64_t>(starts.size())}, starts);
}

/// Heads that are a part of a wider layer's result, which "fp16" stores as half.
ValueId projected_heads(Case& c, const Shape& shape) {
  const ValueId wide =
      c.add(op::MatMul{}, {c.random_input({shape[0], shape[1], shape[2] + 2, 8}),
                           c.random_constant({8, shape[3]}, -0.5, 0.5), c.random_constant({shape[3]})});
  return c.add(op::Slice{}, {wide, c.integers({1}), c.integers({1 + shape[2]}), c.integers({2})});
}

struct Problem {
  op::GroupQueryAttention op{.scale = 0.6F, .causal = true};
  std::int64_t batch = 1, tokens = 1, heads = 6, key_heads = 2, capacity = 300, key_size = 16,
               value_size = 16;
  std::vector<double> starts;
  DataType type = DataType::f32;
  AnyTensor mask;
  bool sinks = false;
  bool half = false;
  std::int64_t spoilt_value = -1;  ///< A position whose first value is NaN.

  /// Rows that no query sees are NaN.
  AnyTensor cache(std::int64_t size, unsigned seed) const {
    const Shape shape{batch, key_heads, capacity, size};
    std::vector<double> elements = elements_of(random_tensor(type, shape, seed));
    for (std::int64_t i = 0; !starts.empty() && i < shape.count(); ++i) {
      const auto from_start =
          i / size % capacity - static_cast<std::int64_t>(starts[i / shape.count(1, 4) % starts.size()]);
      if (from_start >= tokens || (op.window > 0 && from_start <= -op.window)) elements[i] = NAN;
    }
    if (seed == 2 && spoilt_value >= 0) elements[spoilt_value * size] = NAN;
    return tensor_of(type, shape, elements);
  }

  Case built() const {
    Case c;
    const Shape queries{batch, tokens, heads, key_size};
    const ValueId q = half ? projected_heads(c, queries) : c.random_input(queries);
    const ValueId k = c.fed_input(cache(key_size, 1));
    const ValueId v = c.fed_input(cache(value_size, 2));
    const ValueId first = starts.empty() ? no_value : c.fed_input(starts_of(starts));
    c.expose(c.add(op, {q, k, v, first, mask.data() == nullptr ? no_value : c.fed_input(mask),
                        sinks ? c.random_constant({heads}, -2, 4) : no_value}));
    return c;
  }

  void check() const {
    CAPTURE(tokens, heads, key_heads, capacity, key_size, value_size, starts, type, op.causal, op.window,
            half);
    built().check("opencl",
                  half ? Expectation{.options = in_half.options, .tolerance = 3e-3} : Expectation{});
  }
};

/// Everything that is no program of its own.
void check_arguments(const Problem& base) {
  for (const std::int64_t tokens : {1, 21}) {
    Problem problem = base;
    problem.tokens = tokens;
    for (const std::int64_t window : {0, 1, 5, 140}) {
      problem.op.window = window;
      problem.op.causal = window != 5;
      problem.sinks = window == 1 || window == 140;
      problem.batch = 2;
      problem.starts = {270, 2};
      problem.check();
      problem.batch = problem.key_heads = 1;
      problem.starts = {window == 0 ? 0.0 : 199.0};
      problem.check();
    }
    problem = base;
    problem.tokens = tokens;
    problem.heads = 34;
    problem.check();
    // Queries before the first key give zeros.
    problem.op.zero_masked_rows = false;
    problem.heads = 2;
    problem.batch = 3;
    problem.starts = {-1, static_cast<double>(-tokens), 3};
    problem.check();
  }
  for (const std::int64_t capacity : {40, 200}) {
    Problem problem = base;
    problem.op.window = 4;
    problem.tokens = 40;
    problem.heads = problem.key_heads = 1;
    problem.capacity = capacity;
    problem.spoilt_value = capacity - 20;
    problem.check();
  }
}

void check_masks(Problem problem) {
  for (const std::int64_t tokens : {1, 11}) {
    problem.tokens = tokens;
    Problem wide = problem;
    wide.batch = 2;
    wide.capacity = 160;
    wide.starts = {139, 20};
    for (const Shape& mask :
         {Shape{2, 6, tokens, 160}, Shape{tokens, 135}, Shape{6, tokens, 1}, Shape{170}}) {
      wide.mask = random_tensor(DataType::f32, mask, 7, -3, 3);
      wide.check();
    }
    // For each head: masked in part, masked out, the lowest float, NaN, infinity, and only the last key.
    constexpr std::ptrdiff_t keys = 150;
    std::vector<double> mask(6 * keys, -INFINITY);
    std::fill_n(mask.begin(), 7, 0);
    std::fill_n(mask.begin() + 2 * keys, keys, -FLT_MAX);
    mask[3 * keys + 100] = NAN;
    mask[4 * keys + 3] = INFINITY;
    mask.back() = 0;
    Problem odd = problem;
    odd.capacity = keys;
    odd.mask = tensor_of(DataType::f32, {6, 1, keys}, mask);
    for (const int variant : {0, 1, 2}) {
      odd.op = {
          .softcap = problem.op.softcap, .zero_masked_rows = variant == 0, .zero_nan_rows = variant == 2};
      odd.check();
    }
  }
}

/// A layer of a decoder from its projections on. The inputs are the two caches and `starts`, and then others.
Case layer(std::int64_t tokens, DataType type, double start, std::int64_t size = 16) {
  Case c;
  const ValueId keys = c.random_input({2, 2, 50, size}, type);
  const ValueId values = c.random_input({2, 2, 50, size}, type);
  const ValueId starts = c.fed_input(starts_of({start, 4}));
  const ValueId cos = c.random_input({2, tokens, size / 2});
  const ValueId sin = c.random_input({2, tokens, size / 2});
  const auto turned = [&](std::int64_t heads) {
    return c.add(op::Rotary{}, {c.random_input({2, tokens, heads, size}), cos, sin});
  };
  const ValueId k = c.add(op::CacheAppend{}, {keys, turned(2), starts});
  const ValueId v = c.add(op::CacheAppend{}, {values, c.random_input({2, tokens, 2, size}), starts});
  c.expose(c.add(op::GroupQueryAttention{.causal = true}, {turned(6), k, v, starts}));
  c.expose(k);
  c.expose(v);
  return c;
}

TEST_CASE("a decoder's attention with windows, sinks and any start") { check_arguments({}); }

TEST_CASE("a decoder's attention with masks and a cap, on odd heads in half") {
  check_masks({.op = {.scale = 2, .softcap = 3, .causal = true},
               .key_size = 7,
               .value_size = 9,
               .type = DataType::f16});
}

TEST_CASE("a decoder's attention in half precision", "[.][variants]") {
  for (const std::int64_t size : {64, 128})
    check_arguments({.key_size = size, .value_size = size, .type = DataType::f16, .half = true});
  check_masks({.op = {.softcap = 3, .causal = true}, .type = DataType::f16, .half = true});
}

TEST_CASE("a decoder's attention on each type and size of head", "[.][variants]") {
  using enum DataType;
  for (const std::int64_t tokens : {1, 70}) {
    for (const auto& [type, size] : {std::pair{bf16, 40}, {bf16, 3}, {f32, 256}, {f16, 256}, {f16, 80}}) {
      Problem{.tokens = tokens,
              .key_size = size,
              .value_size = size,
              .starts = {166},
              .type = type,
              .half = type == f16}
          .check();
    }
  }
}

TEST_CASE("rotary embedding of whole, partial and interleaved heads") {
  for (const bool interleaved : {false, true}) {
    for (const auto& [size, pairs] : {std::pair{16, 8}, {24, 4}, {16, 6}, {13, 3}, {5, 0}}) {
      Case c;
      const ValueId wide = c.random_input({2, 3, 5, size});
      const Shape angles{interleaved ? 1 : 2, 3, pairs};
      const ValueId x = c.add(op::Slice{}, {wide, c.integers({1}), c.integers({4}), c.integers({2})});
      c.expose(c.add(op::Rotary{interleaved}, {x, c.random_input(angles), c.random_input(angles)}));
      c.check("opencl", {.algorithm = "rotation"});
    }
  }
}

/// The same as an exporter spells it: the pasts, if there are any, are joined to the new heads.
Case growing_layer(std::int64_t tokens, std::int64_t past, std::int64_t size) {
  Case c;
  const ValueId cos = c.random_input({1, tokens, size / 2});
  const ValueId sin = c.random_input({1, tokens, size / 2});
  const auto heads = [&](std::int64_t count, bool turned) {
    const ValueId own = projected_heads(c, {2, tokens, count, size});
    return turned ? c.add(op::Rotary{}, {own, cos, sin}) : own;
  };
  const auto cache = [&](bool turned) {
    ValueId all = c.add(op::Transpose{{0, 2, 1, 3}}, {heads(2, turned)});
    if (past > 0) all = c.add(op::Concat{2}, {c.random_input({2, 2, past, size}), all});
    c.expose(all);
    return all;
  };
  const ValueId k = cache(true);
  const ValueId v = cache(false);
  c.expose(c.add(op::GroupQueryAttention{.scale = 0.2F, .causal = true}, {heads(6, true), k, v}));
  return c;
}

TEST_CASE("one step turns queries and keys, joins them to their pasts, and attends") {
  for (const auto& [tokens, past] : {std::pair(1, 40), {11, 40}, {11, 0}})
    growing_layer(tokens, past, 16).check("opencl", {.step_count = 4});
}

TEST_CASE("moves of heads that end inside a SIMD vector") {
  for (const std::int64_t size : {2, 6}) {
    Case c;
    const auto cache = [&] {
      const ValueId fresh = c.add(op::Transpose{{0, 2, 1, 3}}, {c.random_input({1, 1, 1, size})});
      const ValueId all = c.add(op::Concat{2}, {c.random_input({1, 1, 5, size}), fresh});
      c.expose(all);
      return all;
    };
    const ValueId k = cache();
    const ValueId v = cache();
    c.expose(c.add(op::GroupQueryAttention{}, {c.random_input({1, 1, 2, size}), k, v}));
    c.check("opencl", {.step_count = 1});
  }
}

TEST_CASE("a layer's attention is one step in half precision too", "[.][variants]") {
  for (const std::int64_t size : {24, 64, 128}) {
    const Expectation expected{.options = in_half.options, .tolerance = 3e-3, .step_count = 4};
    for (const auto& [tokens, past] : {std::pair(1, 1), {1, 700}, {300, 0}})
      growing_layer(tokens, past, size).check("opencl", expected);
    layer(1, DataType::f16, 41, size).check("opencl", {.options = in_half.options, .tolerance = 3e-3});
  }
}

TEST_CASE("one step turns queries and keys, appends keys and values, and attends") {
  using namespace detail::opencl;
  const DeviceProfile device = choose_device(list_devices(load_api().value()), "any").value();
  for (const std::int64_t tokens : {1, 9}) {
    const char* const algorithm =
        tokens == 1 && device.token_kernels != nullptr ? "whole token" : "rotation and append";
    layer(tokens, DataType::f32, 41).check("opencl", {.step_count = 1, .algorithm = algorithm});
  }
}

TEST_CASE("rows are rounded to a narrow cache", "[.][variants]") {
  for (const DataType type : {DataType::f16, DataType::bf16}) {
    Case c;
    c.expose(c.add(op::CacheAppend{}, {c.random_input({2, 3, 9, 7}, type), c.random_input({2, 4, 3, 7}),
                                       c.fed_input(starts_of({5}))}));
    c.check("opencl", {.tolerance = 0});
  }
}

TEST_CASE("a start that does not fit fails the run, and the next one works") {
  for (const Case& c : {layer(9, DataType::f32, 41), Problem{.batch = 2, .starts = {7, 7}}.built()}) {
    const Model model = load_on_device(c);
    Runner runner = model.runner().value();
    std::vector<AnyTensor> inputs = c.fed();
    AnyTensor& starts = inputs[inputs.size() == 4 ? 3 : 2];
    for (const double start : {300.0, -10.0, 4294967296.0, 4e18, -4e18}) {
      starts = starts_of({3, start});
      CHECK(run(runner, inputs).find("do not fit a cache") != std::string::npos);
      CHECK(run(runner, c.fed()).empty());
    }
  }
}

}  // namespace
}  // namespace inlay::test

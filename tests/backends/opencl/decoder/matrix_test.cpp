// Products and gathers of weights that keep their width. Each format is several programs, so most of them are
// left to the cases tagged [variants].

#include <inlay/ops/attention.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/experts.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/reduce.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

enum class Decoding : std::uint8_t { centred, packed_zero, float_zero, levels };

/// Codes if it has a `block`, and otherwise floats of `type`.
struct Weights {
  std::int64_t bits = 4, block = 32;
  DataType type = f32;
  Decoding decoding = Decoding::centred;
  bool transposed = false;

  static Weights floats(DataType type, bool transposed) {
    return {0, 0, type, Decoding::centred, transposed};
  }

  /// The inputs of a product, with the matrix in its places.
  std::vector<ValueId> inputs(Case& c, std::int64_t rows, std::int64_t depth, unsigned seed) const {
    std::vector<ValueId> inputs(block > 0 ? op::block_levels + 1 : op::product_slope + 1, no_value);
    const auto constant = [&](DataType of, const Shape& shape, double low, double high) {
      return c.constant(random_tensor(of, shape, ++seed, low, high));
    };
    if (block == 0) {
      inputs[op::product_weights] =
          constant(type, transposed ? Shape{rows, depth} : Shape{depth, rows}, -0.2, 0.2);
      return inputs;
    }
    const op::BlockFormat format{bits, block, depth};
    const double step = 0.4 / (1 << bits);
    inputs[op::block_codes] = constant(u8, {rows, format.row_bytes()}, 0, 255);
    inputs[op::block_scales] = constant(type, {rows, format.blocks()}, -step, step);
    if (decoding == Decoding::packed_zero)
      inputs[op::block_zero_points] = constant(u8, {rows, format.zero_point_bytes()}, 0, 255);
    if (decoding == Decoding::float_zero)
      inputs[op::block_zero_points] = constant(type, {rows, format.blocks()}, 0, 3);
    if (decoding == Decoding::levels) inputs[op::block_levels] = constant(f32, {1 << bits}, -4, 4);
    return inputs;
  }

  ValueId multiply(Case& c, ValueId x, std::vector<ValueId> inputs, std::int64_t depth,
                   Activation activation = {}) const {
    inputs[op::product_x] = x;
    if (block > 0) return c.add(op::BlockMatMul{{bits, block, depth}, 0, activation}, inputs);
    ValueId& weights = inputs[op::product_weights];
    if (type != f32) weights = c.add(op::Cast{f32}, {weights});
    return c.add(op::MatMul{transposed, activation}, inputs);
  }

  ValueId gather(Case& c, ValueId indices, std::vector<ValueId> inputs, std::int64_t depth) const {
    inputs[0] = indices;
    if (block > 0) return c.add(op::BlockGather{{bits, block, depth}}, inputs);
    return c.add(op::Gather{transposed ? 0 : 1}, {inputs[op::product_weights], indices});
  }
};

/// With this one step, a graph is a decoder.
void add_cache(Case& c) {
  c.expose(c.add(op::CacheAppend{}, {c.random_input({1, 1, 2, 2}), c.random_input({1, 1, 1, 2}),
                                     c.fed_input(tensor_of(i64, {1}, {1}))}));
}

const char* algorithm_for(std::int64_t rows, bool half) {
  return rows <= 2 ? "matrix-vector" : half ? "" : "expanded";
}

Expectation expectation(bool half, std::size_t steps, const char* algorithm) {
  return {.options = half ? in_half.options : "",
          .tolerance = half ? 3e-3 : 1e-5,
          .step_count = steps,
          .algorithm = algorithm};
}

/// A tied table, whose sizes are multiples of nothing.
void check_tied(const Weights& weights, std::int64_t depth, bool half = false) {
  for (const std::int64_t rows : {1, 2, 11}) {
    CAPTURE(weights.bits, weights.block, weights.type, weights.decoding, weights.transposed, depth, rows,
            half);
    constexpr std::int64_t columns = 131;
    Case c;
    add_cache(c);
    std::vector<ValueId> matrix = weights.inputs(c, columns, depth, 1);
    c.expose(weights.gather(c, c.fed_input(tensor_of(i64, {1, 3}, {130, -2, 0})), matrix, depth));
    matrix[op::product_bias] = c.random_constant({columns});
    matrix[op::product_residual] = c.random_input({1, rows, columns});
    c.expose(weights.multiply(c, c.random_input({1, rows, depth}), matrix, depth, Activation::clamp(-1, 2)));
    c.check("opencl", expectation(half, 3, algorithm_for(rows, half)));
  }
}

/// A norm before three projections, and a norm before a gated layer.
void check_layers(const Weights& weights, bool half = false) {
  constexpr std::int64_t depth = 136;
  for (const std::int64_t rows : {1, 2, 11}) {
    CAPTURE(weights.bits, weights.type, rows, half);
    Case c;
    add_cache(c);
    unsigned seed = 0;
    const auto normed = [&] {
      return c.add(op::Normalize{.rms = true},
                   {c.random_input({1, rows, depth}), c.random_constant({depth})});
    };
    const auto project = [&](ValueId x, std::int64_t columns, bool biased, Activation activation = {}) {
      std::vector<ValueId> matrix = weights.inputs(c, columns, depth, seed += 10);
      if (biased) matrix[op::product_bias] = c.random_constant({columns});
      return weights.multiply(c, x, matrix, depth, activation);
    };
    const ValueId x = normed();
    for (const std::int64_t columns : {201, 131, 135}) c.expose(project(x, columns, columns != 131));
    const ValueId inner = normed();
    const ValueId up = project(inner, depth, true);
    const ValueId gated =
        c.add(op::Binary{BinaryFunction::mul}, {up, project(inner, depth, false, {UnaryFunction::silu})});
    c.expose(half ? project(gated, 144, false) : gated);
    c.check("opencl",
            expectation(half, half ? 4 : 3, rows == 1 ? "gated matrix-vector" : algorithm_for(rows, half)));
  }
}

Case experts(const Weights& weights, std::int64_t tokens, std::int64_t vectors, std::int64_t depth) {
  constexpr std::int64_t count = 5;
  constexpr std::int64_t columns = 71;
  Case c;
  std::vector<ValueId> inputs = weights.inputs(c, count * columns, depth, 1);
  inputs[op::product_x] = c.random_input({tokens, vectors, depth});
  inputs[op::expert_choices] = c.random_input({tokens, 2}, i64, 1, count - 1);
  if (vectors == 1) inputs[op::product_bias] = c.random_constant({count, columns});
  c.expose(c.add(
      op::ExpertMatMul{
          count, {weights.block > 0 ? weights.bits : 4, std::max<std::int64_t>(weights.block, 16), depth}},
      inputs));
  return c;
}

void check_experts(const Weights& weights, std::int64_t depth) {
  for (const std::int64_t vectors : {1, 2}) {
    experts(weights, 3, vectors, depth).check("opencl", {.algorithm = "matrix-vector"});
    experts(weights, vectors == 1 ? 30 : 1100, vectors, depth).check("opencl", {.algorithm = "by experts"});
  }
}

TEST_CASE("a table of 4-bit codes is gathered from and multiplied") {
  check_tied({.decoding = Decoding::packed_zero}, 150);
}

TEST_CASE("a table in half is gathered from and multiplied") {
  for (const bool transposed : {false, true}) check_tied(Weights::floats(f16, transposed), 150);
}

TEST_CASE("a norm, the products that read it and their gate are one step") { check_layers({}); }

TEST_CASE("tables of every format", "[.][variants]") {
  using enum Decoding;
  for (const Weights& weights : {Weights{2, 16, f16, packed_zero},
                                 {2, 128},
                                 {4, 16, bf16, float_zero},
                                 {4, 48, f16, levels},
                                 {8, 32, f32, packed_zero},
                                 {8, 16, f16, levels},
                                 Weights::floats(f32, false),
                                 Weights::floats(bf16, true)}) {
    check_tied(weights, 203);
  }
  for (const Weights& weights : {Weights{}, Weights::floats(f32, true)}) {
    check_tied(weights, 200, true);
    check_tied(weights, 9000);
  }
}

TEST_CASE("layers in each precision", "[.][variants]") {
  check_layers(Weights::floats(f32, false));
  for (const Weights& weights :
       {Weights{}, {4, 32, f16}, Weights::floats(f16, false), Weights::floats(f32, true)})
    check_layers(weights, true);
}

TEST_CASE("a token's products at the sizes of a real layer", "[.][variants]") {
  for (const Weights& weights : {Weights{4, 32, f16},
                                 {4, 32, f32, Decoding::packed_zero},
                                 {4, 64, f16, Decoding::packed_zero},
                                 {4, 128, f32, Decoding::packed_zero},
                                 {4, 512, bf16, Decoding::packed_zero},
                                 Weights::floats(f16, true)}) {
    for (const auto& [columns, depth] : {std::pair(24, 4864), {9000, 896}, {136, 11008}, {40, 200}}) {
      CAPTURE(weights.block, weights.type, columns, depth);
      Case c;
      add_cache(c);
      std::vector<ValueId> matrix = weights.inputs(c, columns, depth, 1);
      matrix[op::product_bias] = c.random_constant({columns});
      const ValueId x =
          c.add(op::Normalize{.rms = true}, {c.random_input({1, 1, depth}), c.random_constant({depth})});
      c.expose(weights.multiply(c, x, matrix, depth));
      c.check("opencl", expectation(true, 2, "matrix-vector"));
    }
  }
}

TEST_CASE("a token's products keep small numbers beside huge ones, and pass on NaN") {
  constexpr std::int64_t depth = 512, columns = 48;
  for (const float odd : {3e4F, NAN}) {
    CAPTURE(odd);
    Case c;
    add_cache(c);
    const Weights weights{4, 32, f16};
    std::vector<ValueId> matrix = weights.inputs(c, columns, depth, 1);
    // Its block of weights is zero, so only the small numbers count.
    AnyTensor codes = random_tensor(u8, {columns, depth / 2}, 1, 0, 255);
    for (std::int64_t row = 0; row < columns; ++row)
      std::fill_n(static_cast<std::uint8_t*>(codes.data()) + row * depth / 2, 16, 0x88);
    matrix[op::block_codes] = c.constant(std::move(codes));
    AnyTensor x = random_tensor(f32, {1, 1, depth}, 2, -1, 1);
    static_cast<float*>(x.data())[5] = odd;
    c.expose(weights.multiply(c, c.fed_input(std::move(x)), matrix, depth));
    c.check("opencl", expectation(true, 2, "matrix-vector"));
  }
}

TEST_CASE("a gate's product stays out of half where the weights let it overflow") {
  constexpr std::int64_t depth = 32;
  Case c;
  const ValueId x = c.add(op::Normalize{.rms = true}, {c.random_input({1, 11, depth}, f32, 1, 2)});
  const auto project = [&](ValueId from, double least, Activation activation = {}) {
    return c.add(op::MatMul{false, activation}, {from, c.random_constant({depth, depth}, least, 2 * least)});
  };
  // Each factor is about 400.
  const ValueId gated =
      c.add(op::Binary{BinaryFunction::mul}, {project(x, 8), project(x, 8, {UnaryFunction::silu})});
  c.expose(project(gated, 0.01));
  c.check("opencl", in_half);
}

TEST_CASE("a large matrix is expanded in stripes", "[.][variants]") {
  constexpr std::int64_t depth = 4096;
  const std::int64_t columns = GENERATE(2304, 2301);
  Case c;
  std::vector<ValueId> matrix = Weights().inputs(c, columns, depth, 1);
  matrix[op::product_bias] = c.random_constant({columns});
  matrix[op::product_residual] = c.random_input({9, columns});
  matrix[op::product_slope] = c.random_constant({columns});
  c.expose(Weights().multiply(c, c.random_input({9, depth}), matrix, depth));
  c.check("opencl", {.algorithm = "launches"});
}

TEST_CASE("tied weights are on the device once, at their own width") {
  constexpr std::int64_t rows = 1000;
  constexpr std::int64_t depth = 150;
  const Weights weights = GENERATE(Weights{.decoding = Decoding::packed_zero}, Weights::floats(f16, true));
  Case c;
  const std::vector<ValueId> matrix = weights.inputs(c, rows, depth, 1);
  c.expose(weights.gather(c, c.random_input({1}, i64, 0, 9), matrix, depth));
  c.expose(weights.multiply(c, c.random_input({1, depth}), matrix, depth));
  const std::uint64_t row_bytes = weights.block > 0 ? 80 + 5 * 4 + 3 : 152 * 2;
  CHECK(load_on_device(c).info().memory.weight_bytes == rows * row_bytes);
}

TEST_CASE("experts multiply the tokens that chose them") {
  check_experts({.type = f16, .decoding = Decoding::levels}, 70);
}

TEST_CASE("experts of every width", "[.][variants]") {
  for (const Weights& weights : {Weights{8, 32}, Weights::floats(f32, true), Weights::floats(f16, true)})
    check_experts(weights, 264);
}

TEST_CASE("an index or a choice out of range fails the run") {
  const Weights weights{.decoding = Decoding::packed_zero};
  Case table;
  table.expose(
      weights.gather(table, table.random_input({2}, i64, 0, 4), weights.inputs(table, 5, 150, 1), 150));
  const Weights coded{.type = f16, .decoding = Decoding::levels};
  for (const Case& c : {table, experts(coded, 1, 1, 70), experts(coded, 30, 1, 70)}) {
    const Model model = load_on_device(c);
    Runner runner = model.runner().value();
    for (const double index : {5.0, -6.0, 4294967296.0}) {
      std::vector<AnyTensor> inputs = c.fed();
      inputs.back() = random_tensor(i64, inputs.back().shape(), 1, index, index);
      CHECK(run(runner, inputs).find("out of range") != std::string::npos);
      CHECK(run(runner, c.fed()).empty());
    }
  }
}

}  // namespace
}  // namespace inlay::test

// Products and gathers with weights that stay at their own width.

#include <limits>

#include <inlay/ops/blocks.hpp>
#include <inlay/ops/elementwise.hpp>

#include "kernels/cpu/narrow/narrow_matrix.hpp"
#include "kernels/cpu/quantized/multiplier.hpp"
#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

using enum DataType;

// Rows are rounded to 16 bits, group by group.
constexpr double word_tolerance = 4e-5;

struct Blocks {
  op::BlockFormat format;
  std::int64_t columns = 0;
  DataType scales = f32;
  std::optional<DataType> zero_points;
  bool has_levels = false;

  std::vector<ValueId> inputs(Case& c, ValueId first, unsigned seed = 1) const {
    std::vector<ValueId> all(op::block_levels + 1, no_value);
    all[0] = first;
    all[op::block_codes] = c.constant(random_tensor(u8, {columns, format.row_bytes()}, seed, 0, 255));
    const double most = 1 << format.bits;
    all[op::block_scales] =
        c.constant(random_tensor(scales, {columns, format.blocks()}, seed + 1, -1 / most, 1 / most));
    if (zero_points == u8) {
      all[op::block_zero_points] =
          c.constant(random_tensor(u8, {columns, format.zero_point_bytes()}, seed + 2, 0, 255));
    } else if (zero_points) {
      all[op::block_zero_points] =
          c.constant(random_tensor(*zero_points, {columns, format.blocks()}, seed + 2, 0, most));
    }
    if (has_levels) all[op::block_levels] = c.random_constant({1 << format.bits});
    return all;
  }

  ValueId times(Case& c, ValueId x, std::int64_t level = 0, const Activation& activation = {},
                unsigned seed = 1) const {
    return c.add(op::BlockMatMul{format, level, activation}, inputs(c, x, seed));
  }
};

// Whole numbers with 127 in every group, which rounding to 8 bits leaves as they are.
AnyTensor whole_bytes(std::int64_t rows, std::int64_t depth) {
  std::vector<double> numbers = elements_of(random_tensor(i8, {rows, depth}, 5, -127, 127));
  for (std::int64_t i = 0; i < rows * depth; ++i) {
    if (i % depth % 16 == 0) numbers[i] = i % 3 == 0 ? -127 : 127;
  }
  return tensor_of(f32, {rows, depth}, numbers);
}

TEST_CASE("blocks of every width multiply one row and many") {
  for (const std::int64_t bits : {2, 4, 8}) {
    const Blocks forms[] = {{{bits, 32, 171}, 99},
                            {{bits, 16, 600}, 67, f16, u8},
                            {{bits, 128, 300}, 130, bf16, f32},
                            {{bits, 48, 100}, 170, f32, f16}};
    for (const Blocks& blocks : forms) {
      CAPTURE(bits);
      CAPTURE(blocks.format.block);
      Case words;
      Case bytes;
      for (const std::int64_t rows : {1, 3, 5, 14}) {
        words.expose(blocks.times(words, words.random_input({rows, blocks.format.depth})));
        bytes.expose(blocks.times(bytes, bytes.fed_input(whole_bytes(rows, blocks.format.depth)), 4));
      }
      check_on_every_machine(words,
                             {.tolerance = word_tolerance, .algorithm = detail::text(bits, "-bit weights")});
      check_on_every_machine(bytes, {.tolerance = word_tolerance});
    }
  }
}

TEST_CASE("accuracy level 4 rounds inputs to 8 bits, and no further") {
  Case c;
  c.expose(Blocks{{4, 32, 256}, 80}.times(c, c.random_input({9, 256}), 4));
  check_on_every_machine(c, {.tolerance = 5e-3});
  using detail::cpu::Isa;
  if (detail::cpu::best_isa() != Isa::baseline || has_dot_products(Isa::baseline))
    c.check("cpu", {.tolerance = 5e-3, .algorithm = "8-bit inputs"});
}

TEST_CASE("the kernels for processors without dot products are exact at the extremes") {
  using namespace detail::cpu;
  constexpr size_t depth = 64;
  constexpr size_t columns = 5;
  constexpr size_t rows = 7;
  std::vector<float> x(rows * depth);
  for (size_t i = 0; i < x.size(); ++i) x[i] = i / depth % 2 == 0 ? 127 : -127;
  const std::vector<std::uint8_t> codes(columns * depth, 255);
  const float scale = 1;
  ThreadPool pool(1);
  for (int isa = 0; isa <= static_cast<int>(best_isa()); ++isa) {
    for (const size_t bits : {2, 4, 8}) {
      for (const bool allows_bytes : {false, true}) {
        const CodeSource source{.codes = codes.data(),
                                .depth = depth,
                                .columns = columns,
                                .bits = bits,
                                .block = 32,
                                .column_step = depth,
                                .scales = {&scale, f32, 0, 0}};
        NarrowMatrix matrix(static_cast<Isa>(isa), source, allows_bytes);
        matrix.use(code_kernels(static_cast<Isa>(isa), bits, allows_bytes, false));
        Tensor<std::uint8_t> packed({to_signed(matrix.layout().bytes())});
        matrix.layout().pack(source, reinterpret_cast<std::byte*>(packed.data()), pool);
        std::vector<float> y(rows * columns);
        const NarrowProduct product{.matrix = &matrix, .data = packed.data(), .out = {y.data()}};
        const NarrowProducts plan({&product, 1}, false, rows, pool);
        Tensor<std::uint8_t> scratch({to_signed(plan.scratch_bytes())});
        plan.run(x.data(), {&product, 1}, reinterpret_cast<std::byte*>(scratch.data()));
        const double weight = (1 << (bits - 1)) - 1;
        for (size_t i = 0; i < y.size(); ++i)
          CHECK(std::abs(y[i] / (x[i / columns * depth] * depth * weight) - 1) < 1e-6);
      }
    }
  }
}

TEST_CASE("levels and small matrices multiply in floats") {
  for (const std::int64_t bits : {2, 4, 8}) {
    Case c;
    for (const std::int64_t rows : {1, 8}) {
      c.expose(Blocks{{bits, 64, 600}, 70, f32, {}, true}.times(c, c.random_input({rows, 600})));
      c.expose(Blocks{{bits, 16, 21}, 3, f16, u8}.times(c, c.random_input({rows, 21})));
    }
    check_on_every_machine(c);
  }
}

TEST_CASE("scales lose nothing when they are kept in 16 bits") {
  for (const float last : {0.5F, 1 + 0x1p-10F, 1 + 0x1p-12F, 0x1p-30F}) {
    Case c;
    const Blocks blocks{{4, 32, 64}, 70};
    std::vector<ValueId> inputs = blocks.inputs(c, c.fed_input(whole_bytes(1, 64)));
    std::vector<double> scales(140, 0.25);
    scales[0] = last == 0x1p-30F ? 1 + 0x1p-10F : 1;
    scales[138] = scales[139] = last;
    inputs[op::block_scales] = c.constant(tensor_of(f32, {70, 2}, scales));
    c.expose(c.add(op::BlockMatMul{blocks.format}, inputs));
    check_each_element(c, 1e-5, 0);
  }
}

TEST_CASE("16-bit weights are read in place, in either orientation") {
  for (const DataType type : {f16, bf16}) {
    for (const bool transposed : {false, true}) {
      Case c;
      for (const auto& [rows, depth, columns] :
           {std::tuple{1, 9, 2101}, {1, 1031, 77}, {3, 131, 301}, {7, 531, 67}, {271, 130, 127}}) {
        const ValueId weights =
            c.constant(random_tensor(type, transposed ? Shape{columns, depth} : Shape{depth, columns}, 3));
        c.expose(c.add(op::MatMul{transposed},
                       {c.random_input({rows, depth}), weights, c.random_constant({columns})}));
      }
      check_on_every_machine(c, {.algorithm = "16 weights in place"});
    }
  }
}

TEST_CASE("a narrow product has the whole epilogue") {
  for (const Activation& activation :
       {Activation{}, Activation::clamp(-1, 2), Activation{UnaryFunction::gelu}}) {
    for (const std::int64_t rows : {1, 290}) {
      Case c;
      const Blocks blocks{{4, 32, 128}, 133};
      std::vector<ValueId> inputs = blocks.inputs(c, c.random_input({1, rows, 128}));
      inputs[op::product_bias] = rows == 1 ? c.random_input({133}) : c.random_constant({133});
      inputs[op::product_residual] = c.add(op::Unary{{UnaryFunction::neg}}, {c.random_input({1, rows, 133})});
      if (!activation.is_identity()) inputs[op::product_slope] = c.random_constant({133});
      c.expose(c.add(op::BlockMatMul{blocks.format, 0, activation}, inputs));
      check_on_every_machine(c, {.tolerance = word_tolerance, .step_count = 2});
    }
  }
}

TEST_CASE("products of one input are one step, and so is a gated layer") {
  for (const bool halves : {false, true}) {
    for (const std::int64_t rows : {1, 2, 50}) {
      const auto product = [&](Case& c, ValueId x, std::int64_t columns, unsigned seed) {
        return halves ? c.add(op::MatMul{}, {x, c.constant(random_tensor(f16, {256, columns}, seed))})
                      : Blocks{{4, 32, 256}, columns}.times(c, x, 0, {}, seed);
      };
      Case shared;
      const ValueId x = shared.random_input({rows, 256});
      for (const unsigned columns : {1100, 70, 129}) shared.expose(product(shared, x, columns, columns));
      check_on_every_machine(shared,
                             {.tolerance = word_tolerance, .step_count = 1, .algorithm = "3 products"});

      for (const bool exposes_gate : {false, true}) {
        Case gated;
        const ValueId input = gated.random_input({rows, 256});
        const ValueId gate = gated.add(op::Unary{{UnaryFunction::silu}}, {product(gated, input, 601, 1)});
        gated.expose(gated.add(op::Binary{BinaryFunction::mul}, {gate, product(gated, input, 601, 9)}));
        if (exposes_gate) gated.expose(gate);
        check_on_every_machine(gated, {.tolerance = word_tolerance, .step_count = exposes_gate ? 2U : 1U});
      }
    }
  }
}

TEST_CASE("a row with NaN or infinity gives what floats give, and leaves the others alone") {
  for (const std::int64_t rows : {3, 13}) {
    for (const std::int64_t level : {0, 4}) {
      AnyTensor x = whole_bytes(rows, 200);
      x.as<float>()(0, 40) = std::numeric_limits<float>::infinity();
      x.as<float>()(rows - 1, 199) = std::numeric_limits<float>::quiet_NaN();
      Case c;
      c.expose(Blocks{{4, 32, 200}, 90, f16, u8}.times(c, c.fed_input(x), level));
      check_each_element(c, 1e-4, 0, true);
    }
  }
}

TEST_CASE("rows are gathered from blocks, and from a product's packed weights") {
  for (const Blocks& blocks : {Blocks{{2, 16, 50}, 70, f16, u8}, Blocks{{4, 64, 100}, 70, f32, {}, true},
                               Blocks{{8, 32, 33}, 70, f32, f32}}) {
    for (const bool tied : {false, true}) {
      Case c;
      std::vector<ValueId> inputs = blocks.inputs(c, c.random_input({2, 9}, tied ? i32 : i64, -70, 69));
      inputs[0] = c.add(op::BlockGather{blocks.format}, inputs);
      c.expose(inputs[0]);
      if (tied) c.expose(c.add(op::BlockMatMul{blocks.format}, inputs));
      check_on_every_machine(c, {.algorithm = tied ? "rows of packed weights" : "rows of blocks"});
    }
    Case outside;
    outside.expose(outside.add(op::BlockGather{blocks.format},
                               blocks.inputs(outside, outside.fed_input(tensor_of(i64, {2}, {0, 70})))));
    expect_failed_run(outside, "the index 70 is out of range");
  }
}

}  // namespace
}  // namespace inlay::test

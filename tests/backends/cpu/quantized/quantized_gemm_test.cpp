#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/shapes.hpp>

#include "kernels/cpu/quantized/multiplier.hpp"
#include "tests/backends/cpu/quantized/quantized.hpp"

namespace inlay::test {
namespace {

using enum DataType;
using enum Scales;
using op::FilterLayout;

constexpr Activation hard_swish{UnaryFunction::hard_swish};

// Float results show an error of one in a sum, which a step of a byte would hide.
const Arithmetic forms[] = {
    {i8, i8, i8, per_channel, Activation::clamp(-0.5F, 2)},
    {u8, u8, u8, shared_zero},
    {u8, i8, f32, symmetric},
    {i8, u8, f32, shared_zero},
    {u8, u8, i8, zero_per_channel, hard_swish, true, true},
    {i16, i8, i16, per_channel},
    {i8, i8, i16, per_channel, {UnaryFunction::leaky_relu, 0.3F}, true, true},
};

// Each back end approximates the other activations in its own way.
int steps_allowed(const Arithmetic& form) {
  return form.activation.function > UnaryFunction::leaky_relu ? 1 : 0;
}

void check_conv(const Shape& image, const Filter& filter, const std::string& algorithm) {
  for (const Arithmetic& form : forms) {
    CAPTURE(to_string(image), filter.outputs, filter.kernel, &form - forms);
    check_on_every_machine(
        conv_case(image, filter, form),
        {.tolerance = 1e-6, .steps = steps_allowed(form), .step_count = 1, .algorithm = algorithm});
  }
}

TEST_CASE("integer convolutions of every width and depth") {
  for (const std::int64_t outputs : {1, 7, 16, 21, 40, 58, 70, 131})
    check_conv({1, 3, 5, outputs / 2 + 3}, {outputs}, "int8 GEMM");
  check_conv({2, 23, 25, 8}, {24}, "int8 GEMM");
}

TEST_CASE("integer convolutions with every kind of window") {
  check_conv({1, 13, 11, 3}, {19, {3, 3}, same_window({2, 2})}, "int8 GEMM");
  check_conv({2, 9, 6, 1}, {33, {10, 4}, same_window({2, 2}), 1, FilterLayout::oihw}, "int8 GEMM");
  check_conv({1, 8, 9, 18}, {35, {3, 3}, same_window(), 1, FilterLayout::ihwo}, "int8 GEMM");
  check_conv({1, 9, 8, 21}, {50, {1, 1}, same_window({2, 3})}, "int8 GEMM");
  check_conv({1, 9, 10, 5}, {18, {2, 3}, {{1, 2}, {3, 2}, {4, 0}, {1, 7}}}, "int8 GEMM");
  check_conv({1, 6, 7, 21}, {54, {3, 3}, same_window(), 3}, "int8 GEMM");
  check_conv({1, 6, 7, 5}, {10, {3, 3}, same_window(), 5}, "int8 GEMM");
  check_conv({2, 700, 3}, {9, {5}, same_window({}, {2})}, "int8 GEMM");
  check_conv({1, 30, 1, 6}, {17, {3, 1}, same_window()}, "int8 GEMM");
  check_conv({1, 4, 5, 6, 3}, {10, {3, 2, 3}, same_window({2, 1, 2})}, "int8 GEMM");
}

// Checks that the method which AVX2 has for such a case is used, where there is AVX2 without VNNI.
void check_with_method(const Case& c, const std::string& method) {
  using detail::cpu::Isa;
  check_on_every_machine(c, {.tolerance = 1e-6, .algorithm = "int8 GEMM"});
  if (detail::cpu::best_isa() >= Isa::avx2 && !has_dot_products(Isa::avx2)) {
    c.check("cpu", {.options = R"({"cpu": {"isa": "avx2"}})", .algorithm = method});
  }
}

TEST_CASE("integer Winograd is exact") {
  for (const Arithmetic& form : forms) {
    check_with_method(conv_case({1, 8, 8, 16}, {16, {3, 3}, same_window()}, form), "Winograd");
    check_with_method(conv_case({2, 9, 7, 20}, {75, {3, 3}, same_window(), 1, FilterLayout::oihw}, form),
                      "Winograd");
    check_with_method(conv_case({1, 27, 23, 8}, {5, {3, 3}, {{}, {}, {0, 3}, {0, 1}}}, form), "Winograd");
  }
  Case c;
  const ValueId x = c.fed_input(random_tensor(u8, {1, 6, 6, 916}, 1, 255, 255), quantized(1, 0));
  c.expose(c.add(op::Conv{same_window()},
                 {x, c.constant(random_tensor(i8, {3, 3, 3, 916}, 1, 127, 127), quantized(1, -128))}));
  check_with_method(c, "Winograd");
}

TEST_CASE("clipping small weights loses nothing of the large ones") {
  for (Arithmetic form : forms) {
    form.small_weights = true;
    check_with_method(matmul_case({7, 333}, {83, 333}, true, form), "clipped");
    check_with_method(matmul_case({1, 130}, {130, 20}, false, form), "clipped");
    check_with_method(conv_case({1, 9, 8, 42}, {38, {3, 3}, same_window({2, 1}), 2}, form), "clipped");
  }
  // Every 16-bit sum is at its limit, or would be beyond it.
  for (const double weight : {32, -32}) {
    AnyTensor weights = random_tensor(i8, {16, 512}, 1, weight, weight);
    for (int k = 0; k < 8; ++k) weights.as<std::int8_t>()(3, k) = weight > 0 ? 127 : -128;
    Case c;
    const ValueId x = c.fed_input(random_tensor(u8, {5, 512}, 1, 255, 255), quantized(1, 0));
    c.expose(c.add(op::MatMul{true}, {x, c.constant(weights, quantized(1, 0))}));
    check_with_method(c, "clipped");
  }
}

TEST_CASE("integer depthwise convolutions") {
  for (const std::int64_t channels : {2, 8, 19, 40, 58, 100}) {
    check_conv({1, 5, 7, channels}, {channels, {3, 3}, same_window(), channels, FilterLayout::ihwo},
               "depthwise");
  }
  check_conv({2, 10, 9, 24}, {24, {3, 3}, same_window({2, 2}), 24, FilterLayout::oihw}, "depthwise");
  check_conv({1, 11, 8, 17}, {17, {5, 4}, same_window({3, 1}), 17}, "depthwise");
  check_conv({1, 9, 9, 9}, {9, {3, 3}, {{1, 2}, {2, 3}, {7, 0}, {1, 4}}, 9}, "depthwise");
  check_conv({1, 47, 45, 10}, {10, {3, 3}, same_window(), 10}, "depthwise");
  check_conv({1, 2100, 3}, {3, {7}, same_window(), 3}, "depthwise");
}

TEST_CASE("integer transposed convolutions") {
  const auto transposed = [](Filter filter) {
    filter.transposed = true;
    return filter;
  };
  check_conv({1, 5, 4, 35}, transposed({33, {2, 2}, {{2, 2}}}), "by phase");
  check_conv({2, 4, 5, 6}, transposed({10, {3, 4}, same_window({2, 3}), 2}), "by phase");
  check_conv({1, 4, 3, 5}, transposed({7, {2, 3}, {{3, 2}, {1, 2}, {1, 0}, {0, 1}}}), "by phase");
  check_conv({1, 4, 5, 9}, transposed({9, {4, 4}, same_window({2, 2}), 9}), "by phase");
  check_conv({1, 4, 5, 6}, transposed({9, {3, 2}}), "int8 GEMM");
}

TEST_CASE("integer products whose sizes or weights come at run time") {
  for (Arithmetic form : forms) {
    form.hide_sizes = true;
    check_on_every_machine(conv_case({1, 6, 5, 7}, {20, {3, 3}, same_window()}, form), {.algorithm = "int8"});
    form.constant = false;
    const Expectation packed{.algorithm = "packed at each run"};
    check_on_every_machine(conv_case({1, 6, 5, 7}, {20, {3, 3}, same_window()}, form), packed);
    check_on_every_machine(conv_case({1, 6, 5, 7}, {7, {3, 3}, same_window(), 7}, form), packed);
    check_on_every_machine(matmul_case({2, 1, 21, 45}, {3, 45, 50}, false, form), packed);
  }
}

TEST_CASE("integer matrix products") {
  for (const Arithmetic& form : forms) {
    const Expectation exact{.tolerance = 1e-6, .steps = steps_allowed(form), .algorithm = "int8 GEMM"};
    check_on_every_machine(matmul_case({1, 641}, {130, 641}, true, form), exact);
    check_on_every_machine(matmul_case({2, 7, 66}, {66, 150}, false, form), exact);
    check_on_every_machine(matmul_case({37}, {37, 5}, false, form), exact);
    check_on_every_machine(matmul_case({5, 9}, {2, 3, 9}, true, form), exact);
    check_on_every_machine(matmul_case({3, 0}, {0, 4}, false, form), exact);
  }
  check_on_every_machine(matmul_case({4, 33}, {33}, false, {.scales = shared_zero}),
                         {.algorithm = "int8 GEMM"});
  check_on_every_machine(matmul_case({3, 70}, {70, 20}, false, {u16, u8, f32, zero_per_channel}),
                         {.algorithm = "int8 GEMM"});
}

TEST_CASE("the largest integers neither saturate nor overflow") {
  for (const std::int64_t depth : {64, 33000, 70000}) {
    Case c;
    const ValueId x = c.fed_input(random_tensor(u8, {5, depth}, 1, 255, 255), quantized(1, 0));
    const ValueId weights = c.constant(random_tensor(i8, {depth, 17}, 1, -128, -128), quantized(1, 127));
    c.expose(c.add(op::MatMul{}, {x, weights}));
    // The last sums do not fit in 32 bits.
    check_on_every_machine(c, {.tolerance = depth > 33000 ? 1e-3 : 1e-7,
                               .algorithm = depth > 33000 ? "through floats" : "int8 GEMM"});
  }
}

TEST_CASE("results far outside the output's range saturate") {
  Case c;
  const ValueId weights = c.constant(full_range(i8, {40, 20}, 1), quantized(100, 0));
  c.expose(c.add(op::MatMul{}, {quantized_input(c, u8, {5, 40}, 1e4), weights}, stored_as(i8, 1e-3)));
  check_on_every_machine(c, {.steps = 0});
}

TEST_CASE("scales along the depth go through floats") {
  Case c;
  const ValueId weights =
      c.constant(full_range(i8, {20, 20}, 1), weight_quantization(i8, per_channel, 0, 20, 0.5));
  c.expose(c.add(op::MatMul{}, {quantized_input(c, u8, {5, 20}), weights}, stored_as(u8, 3)));
  check_on_every_machine(c, {.algorithm = "through floats"});
}

TEST_CASE("MatMulInteger is exact with any zero points") {
  for (const DataType a : {u8, i8}) {
    for (const DataType b : {u8, i8}) {
      for (const Shape& zero_points : {Shape{}, Shape{45}}) {
        for (const bool constant : {true, false}) {
          Case c;
          const auto parameter = [&](const AnyTensor& tensor) {
            return constant ? c.constant(tensor) : c.fed_input(tensor);
          };
          c.expose(c.add(op::IntegerMatMul{},
                         {c.fed_input(full_range(a, {2, 7, 75}, 1)), parameter(full_range(b, {75, 45}, 2)),
                          c.fed_input(full_range(a, {}, 3)), parameter(full_range(b, zero_points, 4))}));
          check_on_every_machine(c, {.algorithm = "int8 GEMM"});
        }
      }
    }
  }
}

TEST_CASE("a convolution can give its int32 sums") {
  // Some of those of 16 bits saturate.
  for (const DataType type : {u8, i16}) {
    Case c;
    const ValueId x = c.fed_input(full_range(type, {1, 5, 6, 61}, 1), quantized(1, 3));
    const ValueId weights = c.constant(full_range(u8, {20, 3, 3, 61}, 2), quantized(1, 250));
    const ValueId offset =
        c.fed_input(full_range(type, {1, 5, 6, 61}, 3), quantized(1, type == i16 ? -22800 : 200));
    for (const ValueId input : {x, offset})
      c.expose(c.add(op::Conv{same_window()}, {input, weights}, {i32, quantized(1, 0)}));
    check_on_every_machine(c, {.steps = 0, .algorithm = "int8 GEMM"});
  }
}

TEST_CASE("an integer product reads a transposed operand in place") {
  Case c;
  const ValueId keys = c.add(op::Transpose{{0, 2, 1}}, {quantized_input(c, i8, {3, 19, 24})});
  c.expose(c.add(op::MatMul{}, {quantized_input(c, i8, {3, 10, 24}), keys}, stored_as(i8, 5)));
  check_on_every_machine(c, {.step_count = 1});
}

TEST_CASE("dynamic quantisation fuses unless a value is read again") {
  const auto binary = [](BinaryFunction function) { return op::Binary{function}; };
  for (const Shape& scales : {Shape{}, Shape{70}}) {
    for (const int exposed : {-1, 0, 1, 2, 3, 4}) {
      Case c;
      const std::vector<ValueId> x =
          c.add_many(op::DynamicQuantize{}, {c.random_input({2, 9, 50}, f32, -1, 3)}, 3);
      std::vector<ValueId> chain{
          c.add(op::IntegerMatMul{}, {x[0], c.constant(full_range(i8, {50, 70}, 1)), x[2]})};
      chain.push_back(c.add(op::Cast{f32}, {chain.back()}));
      const ValueId scale =
          c.add(binary(BinaryFunction::mul), {x[1], c.random_constant(scales, 0.001, 0.002)});
      chain.push_back(c.add(binary(BinaryFunction::mul), {chain.back(), scale}));
      chain.push_back(c.add(binary(BinaryFunction::add), {c.random_constant({70}), chain.back()}));
      chain.push_back(c.add(binary(BinaryFunction::add), {chain.back(), c.random_input({2, 9, 70})}));
      c.expose(c.add(op::Unary{{UnaryFunction::gelu}}, {chain.back()}));
      if (exposed >= 0) c.expose(chain[static_cast<std::size_t>(exposed)]);
      check_on_every_machine(c, {.step_count = exposed < 0 ? 3U : 0U});
    }
  }
}

// Rows are rounded to 16 bits, block by block.
constexpr double narrow_tolerance = 4e-5;

TEST_CASE("large 8-bit weights stay narrow under float inputs") {
  for (const Scales scales : {symmetric, per_channel, zero_per_channel}) {
    const Expectation narrow{.tolerance = narrow_tolerance, .algorithm = "8-bit weights"};
    check_on_every_machine(matmul_case({1, 171}, {99, 171}, true, {f32, i8, f32, scales}), narrow);
    check_on_every_machine(
        matmul_case({2, 35, 128}, {128, 131}, false, {f32, u8, f32, scales, hard_swish, true, true}), narrow);
    check_on_every_machine(conv_case({1, 2, 3, 150}, {120}, {f32, i8, f32, scales, Activation::clamp(0, 1)}),
                           narrow);
  }
}

TEST_CASE("blocks of 4-bit weights stay narrow") {
  for (const std::int64_t block : {16, 32, 128}) {
    for (const bool transposed : {false, true}) {
      const std::int64_t depth = 200;
      const std::int64_t columns = 90;
      const DataType type = transposed ? u8 : i8;
      const int least = transposed ? 0 : -8;
      Quantization blocks{.axis = transposed ? 1 : 0, .block = block};
      for (int entry = 0; entry < (depth + block - 1) / block * columns; ++entry) {
        blocks.scales.push_back(0.01F * static_cast<float>(1 + entry % 13));
        blocks.zero_points.push_back(least + (block == 32 ? 8 : 5 + entry % 7));
      }
      Case c;
      const AnyTensor weights = random_tensor(
          type, transposed ? Shape{columns, depth} : Shape{depth, columns}, 1, least, least + 15);
      c.expose(c.add(op::MatMul{transposed}, {c.random_input({6, depth}),
                                              c.constant(weights, std::make_shared<Quantization>(blocks))}));
      check_on_every_machine(c, {.tolerance = narrow_tolerance, .algorithm = "4-bit weights"});
    }
  }
}

TEST_CASE("narrow weights keep a row's NaN, and its small values beside an outlier") {
  AnyTensor x = random_tensor(f32, {3, 128}, 1);
  AnyTensor weights = full_range(i8, {128, 128}, 2);
  x.as<float>()(0, 70) = std::nanf("");
  x.as<float>()(1, 0) = 1e3F;
  for (int k = 0; k < 32; ++k) {
    for (int n = 0; n < 128; ++n) weights.as<std::int8_t>()(k, n) = 0;
  }
  Case c;
  c.expose(c.add(op::MatMul{}, {c.fed_input(x), c.constant(weights, quantized(0.01F, 0))}));
  check_on_every_machine(c, {.tolerance = narrow_tolerance, .algorithm = "8-bit weights"});
}

}  // namespace
}  // namespace inlay::test

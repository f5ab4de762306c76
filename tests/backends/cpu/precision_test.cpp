// The matrix kernels of "bf16" and "fp16". Most cases have numbers that 16 bits hold exactly, so they must
// agree with `reference` as closely as float32 does, and no mistake can hide in the rounding.

#include <cmath>
#include <limits>

#include <inlay/ops/image.hpp>
#include <inlay/ops/products.hpp>

#include "kernels/cpu/gemm/gemm_block.hpp"
#include "tests/backends/cpu/machines.hpp"

namespace inlay::test {
namespace {

using detail::cpu::Isa;

// Multiples of 1/64 in [-1, 1].
AnyTensor exact_tensor(const Shape& shape, unsigned seed) {
  std::vector<double> elements = elements_of(random_tensor(DataType::f32, shape, seed));
  for (double& element : elements) element = std::round(element * 64) / 64;
  return tensor_of(DataType::f32, shape, elements);
}

struct ExactCase : Case {
  ValueId exact(const Shape& shape, bool is_constant = false) {
    const AnyTensor tensor = exact_tensor(shape, ++seed);
    return is_constant ? constant(tensor) : fed_input(tensor);
  }
  unsigned seed = 0;
};

std::string options_for(const char* precision, int isa, int threads) {
  return detail::text(R"({"precision": ")", precision, R"(", "cpu": {"gemm": "own", "isa": ")",
                      isa_names[isa], R"(", "threads": )", threads, "}}");
}

bool has_kernel(const std::string& precision, int isa) {
  const auto find = precision == "bf16" ? detail::cpu::bf16_gemm_kernel : detail::cpu::half_gemm_kernel;
  return find(static_cast<Isa>(isa)) != nullptr;
}

// On each instruction set that has the precision's kernel, which some step must use.
void check_in(const char* precision, const Case& c, const std::string& algorithm, double tolerance = 1e-5) {
  const int best = static_cast<int>(detail::cpu::best_isa());
  if (!has_kernel(precision, best)) SKIP("this processor has no kernel for the precision");
  for (int isa = 0; isa <= best; ++isa) {
    for (const int threads : {1, 3}) {
      CAPTURE(isa, threads);
      if (has_kernel(precision, isa))
        c.check("cpu", {.options = options_for(precision, isa, threads),
                        .tolerance = tolerance,
                        .algorithm = algorithm});
    }
  }
}

TEST_CASE("every tile of the bfloat16 kernel") {
  ExactCase c;
  for (const std::int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 32, 33, 40}) {
    const ValueId a = c.exact({rows, 24 + rows});
    for (const std::int64_t columns : {17, 32, 48, 64, 77}) {
      c.expose(c.add(op::MatMul{.activation = Activation::clamp(-1, 2)},
                     {a, c.exact({24 + rows, columns}, true), c.random_constant({columns}),
                      c.random_input({rows, columns})}));
    }
  }
  check_in("bf16", c, "gemm, bf16");
}

void check_blocks(const char* precision, const std::string& algorithm, const Shape& a, std::int64_t columns,
                  bool constant = true, bool hide_rows = false) {
  CAPTURE(to_string(a), columns, constant);
  ExactCase c;
  const ValueId left = c.fed_input(exact_tensor(a, 99), nullptr, hide_rows);
  c.expose(c.add(op::MatMul{true, {UnaryFunction::gelu}},
                 {left, c.exact({columns, a[1]}, constant), c.random_input({columns}),
                  hide_rows ? no_value : c.random_input({a[0], columns}), c.random_input({columns})}));
  c.expose(c.add(op::MatMul{},
                 {left, c.exact({a[1], columns}, constant), no_value, no_value, c.random_input({columns})}));
  check_in(precision, c, algorithm);
}

TEST_CASE("bfloat16 products that are cut into slices and bands finish each result once") {
  for (const bool constant : {true, false}) {
    const char* algorithm = constant ? "gemm, bf16" : "packed at each run, bf16";
    check_blocks("bf16", algorithm, {19, 1601}, 83, constant);
    check_blocks("bf16", algorithm, {20, 760}, 390, constant);
    check_blocks("bf16", algorithm, {242, 33}, 70, constant);
  }
  check_blocks("bf16", "gemm, bf16", {1, 50}, 600);
}

TEST_CASE("weights that are held as halves, under few rows and under many") {
  for (const std::int64_t rows : {1, 3, 5, 8}) check_blocks("fp16", "fp16 weights", {rows, 301}, 219);
  check_blocks("fp16", "fp16 weights", {21, 301}, 219, true, true);
}

ValueId add_conv(ExactCase& c, const Shape& image, const Shape& filter, const Window& window,
                 std::int64_t groups = 1, bool constant = true) {
  return c.add(op::Conv{window, groups, op::FilterLayout::oihw, Activation::clamp(-4, 4)},
               {c.exact(image), c.exact(filter, constant), c.random_constant({filter[0]})});
}

TEST_CASE("convolutions in bfloat16") {
  const Window halving{.strides = {2, 2}, .padding = Padding::same_upper};
  const auto check = [](const Shape& image, const Shape& filter, const Window& window,
                        std::int64_t groups = 1, bool constant = true) {
    CAPTURE(to_string(image), to_string(filter));
    ExactCase c;
    c.expose(add_conv(c, image, filter, window, groups, constant));
    check_in("bf16", c, "implicit gemm, bf16");
  };
  check({1, 17, 15, 3}, {40, 3, 7, 7}, halving);    // Pairs of weights straddle taps and runs.
  check({2, 7, 6, 101}, {70, 101, 3, 3}, halving);  // A slice ends inside a run.
  check({1, 9, 9, 34}, {38, 17, 3, 3}, {.dilations = {2, 1}}, 2);
  check({1, 5, 6, 7, 11}, {20, 11, 2, 2, 3}, {});
  check({1, 13, 13, 9}, {33, 9, 3, 3}, halving, 1, false);

  // Three of its four phases have fewer taps, and with a stride of 4 one has none.
  for (const std::int64_t stride : {2, 4}) {
    ExactCase c;
    c.expose(c.add(op::ConvTranspose{.window = {.strides = {stride, stride}}},
                   {c.exact({1, 5, 4, 27}), c.exact({21, 3, 3, 27}, true), c.random_constant({21})}));
    check_in("bf16", c, "by phase, bf16");
  }
}

void need_amx() {
  const detail::cpu::GemmKernel* const kernel = detail::cpu::bf16_gemm_kernel(detail::cpu::best_isa());
  if (kernel == nullptr || !kernel->unit->walks_runs) SKIP("this processor has no AMX");
}

void check_on_amx(const Case& c, double tolerance = 1e-5, const char* algorithm = "shifted gemm") {
  for (const int threads : {1, 3, 8}) {
    CAPTURE(threads);
    c.check("cpu", {.options = options_for("bf16", static_cast<int>(Isa::amx), threads),
                    .tolerance = tolerance,
                    .algorithm = algorithm});
  }
}

void check_conv(const Shape& image, const Shape& filter, const Window& window) {
  CAPTURE(to_string(image), to_string(filter));
  ExactCase c;
  c.expose(add_conv(c, image, filter, window));
  check_on_amx(c);
}

TEST_CASE("AMX convolves images of every geometry") {
  need_amx();
  check_conv({2, 7, 7, 32}, {64, 32, 3, 3}, {.padding = Padding::same_upper});
  check_conv({1, 19, 14, 64}, {32, 64, 3, 3},
             {.strides = {2, 2}, .pads_before = {1, 1}, .pads_after = {1, 1}});
  check_conv({1, 9, 31, 32}, {32, 32, 2, 4},
             {.strides = {3, 2}, .dilations = {2, 3}, .pads_before = {4, 0}, .pads_after = {0, 5}});
  check_conv({3, 5, 6, 32}, {96, 32, 1, 1}, {.strides = {2, 2}});
  check_conv({1, 3, 4, 32}, {32, 32, 1, 1}, {.pads_before = {1, 2}, .pads_after = {2, 1}});
  check_conv({2, 1, 1, 96}, {32, 96, 1, 1}, {});
  check_conv({1, 700, 32}, {32, 32, 3}, {.padding = Padding::same_upper});
  check_conv({1, 40, 1, 32}, {32, 32, 3, 1}, {});
  check_conv({1, 0, 4, 32}, {32, 32, 3, 3}, {.pads_before = {2, 1}, .pads_after = {2, 1}});
  check_conv({1, 3, 3, 256}, {96, 256, 3, 3}, {.padding = Padding::same_upper});  // Several groups of panels.
}

TEST_CASE("AMX joins the taps of a filter whose channels fill no step") {
  need_amx();
  check_conv({2, 37, 29, 3}, {64, 3, 7, 7}, {.strides = {2, 2}, .pads_before = {3, 3}, .pads_after = {3, 3}});
  check_conv({1, 9, 11, 17}, {32, 17, 3, 3}, {.dilations = {2, 1}, .padding = Padding::same_upper});
  check_conv({1, 6, 2, 10}, {32, 10, 2, 5}, {.strides = {1, 3}, .pads_before = {0, 7}, .pads_after = {1, 9}});
  check_conv({1, 8, 5, 40}, {32, 40, 3, 1}, {});
  check_conv({1, 3, 0, 8}, {32, 8, 3, 3}, {.pads_before = {1, 2}, .pads_after = {1, 2}});
}

TEST_CASE("AMX keeps the tensors between convolutions in bfloat16") {
  need_amx();
  const auto conv = [](ExactCase& c, ValueId x, const Shape& filter, Activation activation,
                       ValueId residual = no_value, ValueId slopes = no_value) {
    return c.add(op::Conv{{.padding = Padding::same_upper}, 1, op::FilterLayout::oihw, activation},
                 {x, c.random_constant(filter, -0.2, 0.2), c.random_constant({filter[0]}), residual, slopes});
  };
  for (const Shape& image : {Shape{1, 5, 9, 64}, {2, 3, 3, 64}, {1, 7, 7, 64}}) {
    CAPTURE(to_string(image));
    ExactCase c;
    const ValueId input = c.exact(image);
    const ValueId wide = conv(c, input, {64, 64, 1, 1}, Activation::relu(), input);
    const ValueId narrow = conv(c, wide, {32, 64, 1, 1}, {UnaryFunction::silu});
    const ValueId filtered = conv(c, narrow, {32, 32, 3, 3}, {}, no_value, c.random_constant({32}));
    const ValueId sum = conv(c, filtered, {64, 32, 1, 1}, Activation::relu(), wide);
    c.expose(conv(c, sum, {64, 64, 1, 1}, {}, sum));
    c.expose(conv(c, sum, {64, 64, 1, 1}, {UnaryFunction::silu}, input, c.random_constant({64})));
    check_on_amx(c, 1e-2);
  }
}

TEST_CASE("AMX takes a MatMul of whole tiles as a convolution") {
  need_amx();
  for (const std::int64_t rows : {1, 17, 33, 250}) check_blocks("bf16", "gemm, bf16", {rows, 96}, 64);
  for (const Shape& shape : {Shape{64}, {3, 64}, {2, 35, 64}}) {
    CAPTURE(to_string(shape));
    ExactCase c;
    const ValueId input = c.exact(shape);
    const ValueId hidden = c.add(op::MatMul{true, {UnaryFunction::gelu}}, {input, c.exact({160, 64}, true)});
    c.expose(c.add(op::MatMul{}, {hidden, c.exact({160, 64}, true), c.random_constant({64}), input}));
    check_on_amx(c, 1e-2);
  }
}

TEST_CASE("AMX pools between convolutions in bfloat16") {
  need_amx();
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const op::Pool pools[] = {
      {.kernel = {3, 3}, .window = {.strides = {2, 2}, .pads_before = {1, 1}, .pads_after = {1, 1}}},
      {.kernel = {2, 3}, .window = {.strides = {2, 1}, .dilations = {1, 2}}, .ceil_mode = true}};
  // Each channel passes through as it is, so that nothing is rounded.
  std::vector<double> identity(64 * 64);
  for (std::size_t i = 0; i < 64; ++i) identity[i * 65] = 1;
  for (const op::Pool& pool : pools) {
    for (const double odd : {0.0, std::nan(""), -std::nan(""), -infinity}) {
      CAPTURE(&pool - pools, odd);
      std::vector<double> image = elements_of(exact_tensor({2, 9, 7, 64}, 1));
      image[1000] = odd;
      Case c;
      const ValueId filter = c.constant(tensor_of(DataType::f32, {64, 1, 1, 64}, identity));
      const op::Conv conv{.layout = op::FilterLayout::ohwi};
      const ValueId first =
          c.add(conv, {c.fed_input(tensor_of(DataType::f32, {2, 9, 7, 64}, image)), filter});
      c.expose(c.add(conv, {c.add(pool, {first}), filter}));
      check_on_amx(c, 1e-5, "AMX + pool");
    }
  }
}

TEST_CASE("AMX pools an empty image") {
  need_amx();
  ExactCase c;
  const op::Pool pool{.kernel = {2, 2}, .window = {.pads_before = {1, 1}, .pads_after = {1, 1}}};
  const ValueId pooled = c.add(pool, {add_conv(c, {1, 0, 3, 32}, {32, 32, 1, 1}, {})});
  const AnyTensor ones = tensor_of(DataType::f32, {32, 1, 1, 32}, std::vector<double>(32 * 32, 1));
  c.expose(
      c.add(op::Conv{.layout = op::FilterLayout::ohwi}, {pooled, c.constant(ones), c.random_constant({32})}));
  check_on_amx(c, 1e-5, "AMX + pool");
}

TEST_CASE("convolutions of few pixels hold their weights as halves") {
  for (const std::int64_t channels : {29, 150}) {
    ExactCase c;
    c.expose(add_conv(c, {1, 4, 4, channels}, {channels == 29 ? 270 : 70, channels, 3, 3}, {}));
    check_in("fp16", c, "implicit gemm, fp16 weights");
  }
}

TEST_CASE("a depthwise block expands and projects in bfloat16") {
  for (const std::int64_t side : {5, 29}) {
    ExactCase c;
    const ValueId wide = add_conv(c, {1, side, side, 25}, {150, 25, 1, 1}, {});
    const ValueId filtered = c.add(op::Conv{{.padding = Padding::same_upper}, 150, op::FilterLayout::oihw},
                                   {wide, c.random_constant({150, 1, 3, 3})});
    c.expose(c.add(op::Conv{}, {filtered, c.exact({25, 1, 1, 150}, true)}));
    check_in("bf16", c, "expand + depthwise + project, bf16", 3e-3);
  }
}

TEST_CASE("attention in bfloat16") {
  for (const std::int64_t keys : {37, 64, 801}) {
    ExactCase c;
    c.expose(c.add(op::Attention{.scale = 0.3F}, {c.exact({1, 53, 2, 33}), c.exact({1, keys, 2, 33}),
                                                  c.exact({1, keys, 2, 19}), c.random_input({53, keys})}));
    check_in("bf16", c, "fused attention, bf16", 3e-3);
  }
}

TEST_CASE("narrow products round to nearest, and sum in float32") {
  // Truncation would cost 6e-3 in bfloat16 and 3e-4 in half, and narrow sums far more.
  Case c;
  c.expose(c.add(op::MatMul{},
                 {c.random_input({4, 3000}, DataType::f32, 0, 1), c.random_constant({3000, 64}, 0, 1)}));
  check_in("fp16", c, "fp16 weights", 2e-5);
  check_in("bf16", c, "gemm, bf16", 2e-4);
}

TEST_CASE("halves hold weights of any size") {
  constexpr std::int64_t side = 256;
  for (const double scale : {1e-30, 1e-7, 1e7, 1e30}) {
    std::vector<double> weights = elements_of(random_tensor(DataType::f32, {side, side}, 1));
    for (double& weight : weights) weight *= scale;
    Case c;
    c.expose(c.add(op::MatMul{},
                   {c.random_input({2, side}), c.constant(tensor_of(DataType::f32, {side, side}, weights))}));
    check_in("fp16", c, "fp16 weights", 4e-4);
  }
}

TEST_CASE("what is not finite stays in its row and its column of a narrow product") {
  constexpr std::int64_t side = 257;
  std::vector<double> a = elements_of(exact_tensor({3, side}, 1));
  std::vector<double> b = elements_of(exact_tensor({side, side}, 2));
  a[side] = std::numeric_limits<double>::quiet_NaN();
  b[side * side - 9] = std::numeric_limits<double>::infinity();
  Case c;
  c.expose(c.add(op::MatMul{}, {c.fed_input(tensor_of(DataType::f32, {3, side}, a)),
                                c.constant(tensor_of(DataType::f32, {side, side}, b))}));
  check_in("fp16", c, "fp16 weights");
  check_in("bf16", c, "gemm, bf16");
}

TEST_CASE("float32 serves where a narrow kernel is absent, or would not pay") {
  Case large;
  large.expose(large.add(op::MatMul{}, {large.random_input({9, 300}), large.random_constant({300, 300})}));
  Case small;
  small.expose(small.add(op::MatMul{}, {small.random_input({40, 2}), small.random_constant({2, 64})}));
  small.expose(small.add(op::Conv{{.strides = {32}}},
                         {small.random_input({1, 999, 1}), small.random_constant({66, 64, 1})}));
  const int best = static_cast<int>(detail::cpu::best_isa());
  if (!has_kernel("bf16", 0)) large.check("cpu", {.options = options_for("bf16", 0, 1)});
  large.check("cpu", {.options = options_for("fp16", best, 1)});
  small.check("cpu", {.options = options_for("bf16", best, 1)});
}

}  // namespace
}  // namespace inlay::test

#include "tests/backends/cpu/quantized/quantized.hpp"

namespace inlay::test {
namespace {

using enum DataType;
using enum Scales;
using op::FilterLayout;

void check_with(const std::string& gemm, const Case& c, const std::string& algorithm) {
  for (const int threads : {1, 3}) {
    c.check("cpu",
            {.options = detail::text(R"({"cpu": {"gemm": ")", gemm, R"(", "threads": )", threads, "}}"),
             .algorithm = algorithm});
  }
}

TEST_CASE("XNNPACK runs the products that it can take") {
  const Arithmetic forms[] = {{f32, f32, f32, symmetric, Activation::clamp(-0.5F, 1)},
                              {f32, i8, f32, per_channel},
                              {i8, i8, i8, per_channel, Activation::clamp(0, 2)},
                              {i8, u8, i8, symmetric},
                              {u8, u8, u8, shared_zero},
                              {u8, i8, u8, symmetric}};
  for (const Arithmetic& form : forms) {
    CAPTURE(&form - forms);
    for (const Case& c :
         {conv_case({1, 25, 23, 11}, {21, {3, 3}, same_window({2, 1}), 1, FilterLayout::oihw}, form),
          conv_case({1, 31, 29, 37}, {37, {3, 3}, same_window(), 37, FilterLayout::ihwo}, form),
          conv_case({4, 12, 9, 12}, {18, {2, 3}, {{1, 2}, {3, 2}, {2, 0}, {1, 3}}, 2}, form),
          conv_case({1, 8, 8, 13}, {9, {1, 1}, {{3, 3}}}, form),
          conv_case({2, 30, 5}, {7, {5}, same_window({2})}, form),
          matmul_case({3, 17, 65}, {65, 70}, false, form), matmul_case({1, 33}, {9, 33}, true, form)}) {
      check_with("xnnpack", c, "XNNPACK");
    }
  }
}

TEST_CASE("XNNPACK takes no pixel for padding, wherever its own zeros lie") {
  // Narrow pixels over a large image would meet the address of a nearby allocation.
  Case c;
  const ValueId x = c.random_input({1, 96, 96, 4});
  for (int layer = 0; layer < 8; ++layer) {
    c.expose(c.add(op::Conv{{.padding = Padding::same_upper}}, {x, c.random_constant({4, 3, 3, 4})}));
  }
  check_with("xnnpack", c, "XNNPACK");
}

TEST_CASE("XNNPACK takes a batch of unknown size") {
  GraphBuilder builder;
  const ValueId x = builder.input("x", f32, {builder.dimension("batch"), 2});
  builder.output("y", builder.add(op::MatMul{}, {x, builder.constant(tensor_of(f32, {2, 1}, {10, 1}))}));
  const Options options =
      shared_runtime().options().with(R"({"backends": ["cpu"], "cpu": {"gemm": "xnnpack"}})").value();
  const Model model = shared_runtime().load(std::move(builder).finish().value(), options).value();
  struct : StepObserver {
    void on_step(const StepReport& report) override { ran_xnnpack |= report.algorithm == "XNNPACK"; }
    bool ran_xnnpack = false;
  } observer;
  Runner runner = model.runner().value();
  AnyTensor rows = tensor_of(f32, {3, 2}, {1, 2, 3, 4, 5, 6});
  REQUIRE(runner.bind("x", rows).ok());
  REQUIRE(runner.run(observer).ok());
  CHECK(observer.ran_xnnpack);
  CHECK(elements_of(runner.output(0).value()) == std::vector<double>{12, 34, 56});
}

TEST_CASE("what XNNPACK cannot take stays with Inlay's kernels") {
  const Arithmetic forms[] = {{u8, i8, u8, per_channel},
                              {i8, i8, i8, shared_zero},
                              {i8, i8, f32},
                              {.activation = {UnaryFunction::sigmoid}},
                              {.activation = Activation::clamp(1, 1.001F)},
                              {.residual = true},
                              {.constant = false},
                              {.hide_sizes = true}};
  for (const Arithmetic& form : forms)
    check_with("xnnpack", conv_case({1, 5, 6, 7}, {9, {3, 3}, same_window()}, form), "int8 GEMM");
}

TEST_CASE("the other choices of cpu.gemm keep Inlay's kernels") {
  for (const char* gemm : {"auto", "own"}) {
    check_with(gemm, conv_case({1, 9, 9, 16}, {16, {3, 3}, same_window()}), "int8 GEMM");
    check_with(gemm, conv_case({1, 9, 9, 16}, {16, {3, 3}, same_window(), 16}, {f32, f32, f32}), "depthwise");
  }
}

}  // namespace
}  // namespace inlay::test

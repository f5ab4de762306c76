// A driver that gets a portable kernel wrong must cost a fallback, never a wrong answer.

#include <inlay/ops/blocks.hpp>
#include <inlay/ops/products.hpp>

#include "tests/backends/opencl/gemm/faulty_driver.hpp"
#include "tests/support/folder.hpp"

namespace inlay::test {
namespace {

using namespace detail::opencl;

/// The driver compiles `wrong` in place of `right`, in programs that hold `only_with`.
struct Miscompilation {
  std::string right, wrong, only_with;
  int launches = 0;
};

Miscompilation
    fault;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): C callbacks carry no state.

Result<Api> miscompiling_driver() {
  Api api = real_driver();
  api.clCreateProgramWithSource = [](cl_context context, cl_uint, const char** texts, const std::size_t*,
                                     cl_int* code) {
    std::string source = texts[0];
    const std::size_t at = source.find(fault.right);
    if (at != std::string::npos && source.find(fault.only_with) != std::string::npos)
      source.replace(at, fault.right.size(), fault.wrong);
    const char* start = source.c_str();
    return real_driver().clCreateProgramWithSource(context, 1, &start, nullptr, code);
  };
  api.clEnqueueNDRangeKernel = [](auto... arguments) {
    ++fault.launches;
    return real_driver().clEnqueueNDRangeKernel(arguments...);
  };
  return api;
}

Case convolution(const Shape& input, std::int64_t outputs) {
  Case c;
  c.expose(c.add(op::Conv{.window = {.padding = Padding::same_upper}},
                 {c.random_input(input), c.random_constant({outputs, 3, 3, input.back()})}));
  return c;
}

const char* const portable_cores = R"({"opencl": {"gemm": "portable"}})";
const char* const portable = R"({"fallback": false, "opencl": {"gemm": "portable"}})";

TEST_CASE("a miscompiled product is a reported fallback", "[miscompiled]") {
  fault = {"tap.shift = (int2)(x, (int)rest)", "tap.shift = (int2)((int)rest, x)"};
  const Runtime runtime = runtime_with(miscompiling_driver);
  check_fallback(runtime, convolution({1, 6, 5, 8}, 12), "miscompiles gemm.cl", portable_cores);
  // Programs without windows are sound, and stay in use.
  Case dense;
  dense.expose(dense.add(op::MatMul{}, {dense.random_input({3, 8}), dense.random_constant({8, 12})}));
  check_answers(runtime.load(dense.built(), portable).value(), dense);
}

TEST_CASE("a tile whose splits are miscompiled gives way to another", "[miscompiled]") {
  fault = {"v[0] += part.x", "v[0] = part.x", "#define TILE_ROWS 4\n"};
  Case c;
  c.expose(c.add(op::MatMul{}, {c.random_input({1, 4096}), c.random_constant({4096, 24})}));
  check_answers(runtime_with(miscompiling_driver).load(c.built(), portable).value(), c);
}

TEST_CASE("miscompiled passes around a product are a reported fallback", "[miscompiled]") {
  fault = {"m[0] += near_even + far_even", "m[0] += near_even"};
  check_fallback(runtime_with(miscompiling_driver), convolution({2, 23, 22, 192}, 192),
                 "miscompiles gemm_winograd.cl");
  fault = {"find_tap(&problem, k + e)", "find_tap(&problem, k)"};
  check_fallback(runtime_with(miscompiling_driver), convolution({1, 4, 3, 9}, 200),
                 "miscompiles gemm_passes.cl");
}

TEST_CASE("a miscompiled depthwise convolution is a reported fallback", "[miscompiled]") {
  fault = {"inputs[column * STRIDE_X + tap_x] * weight", "inputs[column * STRIDE_X] * weight"};
  Case c;
  c.expose(c.add(op::Conv{.groups = 8}, {c.random_input({1, 6, 5, 8}), c.random_constant({8, 3, 3, 1})}));
  check_fallback(runtime_with(miscompiling_driver), c, "miscompiles depthwise.cl");
}

TEST_CASE("miscompiled attention is a reported fallback", "[miscompiled]") {
  fault = {"1.0f / total", "2.0f / total"};
  Case c;
  c.expose(c.add(op::Attention{.scale = 0.4F},
                 {c.random_input({1, 3, 2, 8}), c.random_input({1, 9, 2, 8}), c.random_input({1, 9, 2, 8})}));
  check_fallback(runtime_with(miscompiling_driver), c, "miscompiles attention_portable.cl");
}

TEST_CASE("a miscompiled product with codes is a reported fallback", "[miscompiled]") {
  fault = {"(CODE_MASK + 1) / 2", "CODE_MASK / 2"};
  const std::int64_t rows = GENERATE(1, 9);
  Case c;
  c.expose(c.add(op::BlockMatMul{{4, 32, 64}},
                 {c.random_input({rows, 64}), c.constant(random_tensor(DataType::u8, {6, 32}, 1, 0, 255)),
                  no_value, no_value, no_value, c.random_constant({6, 2})}));
  check_fallback(runtime_with(miscompiling_driver), c,
                 rows == 1 ? "miscompiles matvec.cl" : "miscompiles matrix_passes.cl");
}

TEST_CASE("a passed trial is not repeated, by its runtime or after a cached load", "[miscompiled]") {
  fault = {};
  const Case c = convolution({1, 6, 5, 8}, 12);
  const Folder folder;
  const auto launches_to_load = [&](const Runtime& runtime, const std::string& cache) {
    fault.launches = 0;
    Options options = runtime.options().with(portable).value();
    options.cache_dir = folder / cache;
    const Model model = runtime.load(c.built(), options).value();
    const int launches = fault.launches;
    check_answers(model, c);
    return launches;
  };
  const Runtime runtime = runtime_with(miscompiling_driver);
  const int with_trial = launches_to_load(runtime, "first");
  const int without = launches_to_load(runtime, "second");
  CHECK(without < with_trial);
  CHECK(launches_to_load(runtime_with(miscompiling_driver), "first") == without);
  CHECK(launches_to_load(runtime_with(miscompiling_driver), "second") == without);
}

}  // namespace
}  // namespace inlay::test

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/backends/cpu/math_test.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {

Floats bounded_expm1(Floats x) { return math::expm1(math::at_most(x, splat(88))); }

// In the order of `functions` below.
void evaluate(size_t function, const float* x, float* y, size_t count) {
  static constexpr Floats (*vector_functions[])(Floats) = {
      math::exp, bounded_expm1,  math::log,  math::sigmoid,   math::silu, math::tanh,
      math::erf, math::softplus, math::mish, math::gelu_tanh, math::gelu};
  for (size_t i = 0; i < count; i += lanes) {
    const size_t n = std::min(lanes, count - i);
    store_first(vector_functions[function](load_first(x + i, n)), y + i, n);
  }
}

}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include "tests/support/catch.hpp"

namespace inlay::detail::cpu {
namespace {

struct Function {
  const char* name;
  double (*exact)(double);
  double floor;  // errors are relative to the result, or to this where the result is smaller
};

constexpr double tiny = 1.5e-39;  // One step of a subnormal number is 1e-6 of this.
const std::vector<Function> functions = {
    {"exp", [](double x) { return std::exp(x); }, tiny},
    {"expm1", [](double x) { return std::expm1(std::min(x, 88.0)); }, tiny},
    {"log", [](double x) { return std::log(x); }, tiny},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, tiny},
    {"silu", [](double x) { return x / (1 + std::exp(-x)); }, 100 * tiny},
    {"tanh", [](double x) { return std::tanh(x); }, tiny},
    {"erf", [](double x) { return std::erf(x); }, tiny},
    {"softplus", [](double x) { return x > 100 ? x : std::log1p(std::exp(x)); }, tiny},
    {"mish", [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }, 100 * tiny},
    {"gelu_tanh",
     [](double x) { return x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2; }, 1},
    {"gelu", [](double x) { return x < -100 ? 0 : x * std::erfc(-x / std::sqrt(2.0)) / 2; }, 1},
};

std::vector<float> arguments() {
  using Limits = std::numeric_limits<float>;
  std::vector<float> x = {0,    88.7F, 88.8F, Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN(),
                          1e30F};
  for (int step = -10400; step < 700; ++step) {
    x.push_back(std::pow(1.01F, static_cast<float>(step)));
    x.push_back(-x.back());
  }
  return x;
}

bool agrees(float got, double want, double floor) {
  if (std::isnan(want)) return std::isnan(got);
  return got == static_cast<float>(want) || std::abs(got - want) <= 1e-6 * std::max(std::abs(want), floor);
}

TEST_CASE("vector functions are within 1e-6 on every instruction set") {
  const std::vector<float> x = arguments();
  std::vector<float> y(x.size());
  for (const Isa isa : {Isa::baseline, Isa::avx2, Isa::avx512}) {
    if (isa > best_isa()) continue;
    for (size_t index = 0; index < functions.size(); ++index) {
      const Function& function = functions[index];
      INLAY_FOR_ISA(isa, evaluate)(index, x.data(), y.data(), x.size());
      size_t i = 0;
      while (i + 1 < x.size() && agrees(y[i], function.exact(x[i]), function.floor)) ++i;
      CAPTURE(isa, function.name, x[i], y[i]);
      CHECK(agrees(y[i], function.exact(x[i]), function.floor));
    }
  }
}

}  // namespace
}  // namespace inlay::detail::cpu
#endif

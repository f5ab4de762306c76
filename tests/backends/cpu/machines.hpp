#pragma once

#include <cmath>
#include <string>

#include "kernels/cpu/common/isa.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace inlay::test {

inline constexpr const char* isa_names[] = {"baseline", "avx2", "avx512", "amx"};

// Checks a case on every instruction set that this processor has, on one thread and on three.
inline void check_on_every_machine(const Case& test_case, Expectation expectation = {}) {
  for (int isa = 0; isa <= static_cast<int>(detail::cpu::best_isa()); ++isa) {
    for (const int threads : {1, 3}) {
      expectation.options = detail::text(R"({"cpu": {"gemm": "own", "isa": ")", isa_names[isa],
                                         R"(", "threads": )", threads, "}}");
      CAPTURE(expectation.options);
      test_case.check("cpu", expectation);
    }
  }
}

// The outputs of a case on `cpu` with one instruction set and three threads.
inline std::vector<AnyTensor> outputs_on(const Case& test_case, int isa) {
  const std::string json = detail::text(
      R"({"backends": ["cpu"], "fallback": false, "cpu": {"threads": 3, "isa": ")", isa_names[isa], "\"}}");
  const Model model =
      shared_runtime().load(test_case.built(), shared_runtime().options().with(json).value()).value();
  std::vector<NamedInput> inputs;
  for (const AnyTensor& tensor : test_case.fed())
    inputs.push_back({model.inputs()[inputs.size()].name, tensor});
  return model.run(inputs).value();
}

// Checks each float of each output against `reference`, on every instruction set. NaNs and infinities must be
// equal, and other numbers within `relative` of their size plus `absolute`. With `by_pixel`, the size is that
// of the largest finite number along the last axis.
inline void check_each_element(const Case& test_case, double relative, double absolute,
                               bool by_pixel = false) {
  const std::vector<AnyTensor> wanted = test_case.oracle().value();
  for (int isa = 0; isa <= static_cast<int>(detail::cpu::best_isa()); ++isa) {
    const std::vector<AnyTensor> outputs = outputs_on(test_case, isa);
    for (std::size_t output = 0; output < wanted.size(); ++output) {
      const std::vector<double> got = elements_of(outputs[output]);
      const std::vector<double> want = elements_of(wanted[output]);
      REQUIRE(got.size() == want.size());
      const auto channels = static_cast<std::size_t>(by_pixel ? wanted[output].shape().back() : 1);
      std::vector<double> sizes(want.size() / channels);
      for (std::size_t i = 0; i < want.size(); ++i) {
        if (std::isfinite(want[i])) sizes[i / channels] = std::max(sizes[i / channels], std::abs(want[i]));
      }
      const auto agrees = [&](std::size_t i) {
        if (!std::isfinite(want[i])) return got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
        return std::abs(got[i] - want[i]) <= relative * sizes[i / channels] + absolute;
      };
      std::size_t i = 0;
      while (i + 1 < want.size() && agrees(i)) ++i;
      INFO("isa " << isa << ", output " << output << ", element " << i << ": " << got[i] << " for "
                  << want[i]);
      CHECK(agrees(i));
    }
  }
}

// Checks that a case loads on the CPU, and that running it gives an error with these words.
inline void expect_failed_run(const Case& test_case, const std::string& words) {
  Options options = shared_runtime().options();
  options.backends = {"cpu"};
  options.fallback = false;
  const Model model = shared_runtime().load(test_case.built(), options).value();
  Runner runner = model.runner().value();
  for (std::size_t i = 0; i < test_case.fed().size(); ++i)
    REQUIRE(runner.bind(model.inputs()[i].name, test_case.fed()[i]).ok());
  const Status status = runner.run();
  REQUIRE_FALSE(status.ok());
  CAPTURE(status.error().message);
  CHECK(status.error().message.find(words) != std::string::npos);
}

}  // namespace inlay::test

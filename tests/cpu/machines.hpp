#pragma once

#include <string>

#include "kernels/cpu/isa.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace inlay::test {

// Checks a case on every instruction set that this processor has, on one thread and on three.
inline void check_on_every_machine(const Case& test_case, Expectation expectation = {}) {
  const char* const names[] = {"baseline", "avx2", "avx512"};
  for (int isa = 0; isa <= static_cast<int>(detail::cpu::best_isa()); ++isa) {
    for (const int threads : {1, 3}) {
      expectation.options =
          detail::text(R"({"cpu": {"gemm": "own", "isa": ")", names[isa], R"(", "threads": )", threads, "}}");
      CAPTURE(expectation.options);
      test_case.check("cpu", expectation);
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

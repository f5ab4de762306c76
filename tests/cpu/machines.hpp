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

}  // namespace inlay::test

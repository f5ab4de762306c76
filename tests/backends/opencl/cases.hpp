#pragma once

#include <string>
#include <vector>

#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"

namespace inlay::test {

inline const char* const only_opencl =
    R"({"backends": ["opencl"], "fallback": false, "opencl": {"device": "any"}})";
/// For tests that count or fail the driver's calls, which builds in the background would disturb.
inline const char* const built_at_load =
    R"({"backends": ["opencl"], "fallback": false, "opencl": {"device": "any", "builds": "load"}})";
inline const Expectation in_half{.options = R"({"precision": "fp16"})", .tolerance = 2e-3};

inline Model load_on_device(const Case& c) { return shared_runtime().load(c.built(), only_opencl).value(); }

/// Runs with a Case's inputs replaced, and gives the error as text: empty for success.
inline std::string run(Runner& runner, const std::vector<AnyTensor>& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    REQUIRE(runner.bind("input" + std::to_string(i), AnyView(inputs[i])).ok());
  }
  const Status status = runner.run();
  return status.ok() ? "" : to_string(status.error());
}

}  // namespace inlay::test

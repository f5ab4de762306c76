#pragma once

#include "tests/memory/fixtures.hpp"

namespace inlay::test {

inline Runner runner_on_cpu(const Graph& graph, std::string_view json = {}) {
  return checked(checked(shared_runtime().load(graph, only_on("cpu", json))).runner());
}

inline std::string why_copied(Runner& runner, std::string_view name) {
  const BindingInfo info = checked(runner.binding(name));
  CHECK(info.copies == !info.reason.empty());
  return std::string(info.reason);
}

}  // namespace inlay::test

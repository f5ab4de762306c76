#pragma once

#include <cstring>
#include <string>
#include <vector>

#include <inlay/ops/elementwise.hpp>

#include "tests/support/build.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"
#include "tests/support/system.hpp"

namespace inlay::test {

using Numbers = std::vector<double>;

inline AnyTensor floats(const Shape& shape, const Numbers& elements) {
  return tensor_of(DataType::f32, shape, elements);
}

inline std::vector<std::string> built_backends() {
  if (has_opencl) return {"reference", "cpu", "opencl"};
  return {"reference", "cpu"};
}

/// Options under which every node runs on `backend`.
inline Options only_on(const std::string& backend, std::string_view json = {}) {
  Options options = checked(shared_runtime().options().with(json));
  options.backends = {backend};
  options.fallback = false;
  return options;
}

/// y = x * x, for any length.
inline Graph squaring() {
  Case g;
  const ValueId x = g.input("x", DataType::f32, {unknown_dim});
  g.output("y", g.add(op::Binary{BinaryFunction::mul}, {x, x}));
  return g.built();
}

/// next = total + x, and y = next * next.
inline Graph summing() {
  Case g;
  const ValueId x = g.input("x", DataType::f32, {2});
  const ValueId next = g.add(op::Binary{}, {g.input("total", DataType::f32, {2}), x});
  g.output("y", g.add(op::Binary{BinaryFunction::mul}, {next, next}));
  g.output("next", next);
  return g.built();
}
inline constexpr const char* total_as_state = R"({"state": {"total": "next"}})";

}  // namespace inlay::test

#pragma once

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/products.hpp>

#include "tests/support/folder.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/results.hpp"
#include "tests/support/system.hpp"

namespace inlay::test {

namespace fs = std::filesystem;

inline std::vector<std::byte> bytes_in(const fs::path& path) {
  std::vector<std::byte> bytes(fs::file_size(path));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

inline void overwrite(const fs::path& path, std::span<const std::byte> bytes) {
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

inline std::vector<fs::path> files_in(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

/// Two products, of 32 kB of weights each. `scale` tells one such model from another.
inline Case two_layers(double scale = 1, bool hide_sizes = false) {
  Case g;
  const ValueId x = g.fed_input(random_tensor(DataType::f32, {3, 64}, 7), nullptr, hide_sizes);
  const ValueId hidden =
      g.add(op::MatMul{.activation = Activation::relu()}, {x, g.random_constant({64, 128})});
  g.expose(g.add(op::MatMul{}, {hidden, g.random_constant({128, 64}, -scale, scale)}));
  return g;
}

inline void check_answers(const Model& model, const Case& g, double tolerance = 1e-5) {
  std::vector<NamedInput> inputs;
  for (const AnyTensor& tensor : g.fed()) inputs.push_back({model.inputs()[inputs.size()].name, tensor});
  const std::vector<AnyTensor> got = checked(model.run(inputs));
  const std::vector<AnyTensor> want = checked(g.oracle());
  REQUIRE(got.size() == want.size());
  for (std::size_t i = 0; i < got.size(); ++i) CHECK(relative_error(got[i], want[i]) < tolerance);
}

inline void check_use(const Model& model, CacheUse use, const std::string& reason = {}) {
  INFO(model.info().cache_reason);
  CHECK(model.info().cache == use);
  CHECK(model.info().cache_reason.find(reason) != std::string::npos);
  if (use == CacheUse::hit) CHECK(model.info().cache_reason.empty());
}

}  // namespace inlay::test

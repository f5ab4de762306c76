#include <cstdlib>

#include "tests/fuzz/random_graph.hpp"
#include "tests/support/build.hpp"
#include "tests/support/catch.hpp"

namespace inlay::test {
namespace {

unsigned from_environment(const char* name, unsigned fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? static_cast<unsigned>(std::strtoul(text, nullptr, 10)) : fallback;
}

/// INLAY_FIRST_SEED and INLAY_GRAPHS choose other graphs, or more.
void check_graphs(const std::string& backend, unsigned count) {
  const unsigned first = from_environment("INLAY_FIRST_SEED", 0);
  const unsigned end = first + from_environment("INLAY_GRAPHS", count);
  for (unsigned seed = first; seed < end; ++seed) {
    INFO("seed " << seed);
    // The design's bound for whole models: these chain up to 20 operators.
    random_graph(seed, 2 + static_cast<int>(seed % 19)).check(backend, {.tolerance = 1e-4});
  }
}

TEST_CASE("rewrites keep the answers of random graphs", "[reference]") { check_graphs("reference", 300); }

TEST_CASE("the CPU agrees with the reference on random graphs", "[cpu]") { check_graphs("cpu", 500); }

// Few, since PoCL compiles for each.
TEST_CASE("OpenCL agrees with the reference on random graphs", "[opencl]") {
  if (has_opencl) check_graphs("opencl", 8);
}

}  // namespace
}  // namespace inlay::test

// How Inlay takes AMX and gives it back. This program also runs the tests of the products on the stand-in.

#include "tests/backends/cpu/amx_stand_in.hpp"
#include "tests/backends/cpu/quantized/quantized.hpp"

namespace inlay::test {
namespace {

AmxStandIn& required_stand_in() {
  if (amx_stand_in() == nullptr) SKIP("the stand-in for AMX needs AVX-512's VNNI and BF16, and no real AMX");
  return *amx_stand_in() = {};
}

Case large_integers() { return matmul_case({40, 512}, {512, 64}); }

Case large_floats() {
  Case c;
  c.expose(c.add(op::MatMul{}, {c.random_input({40, 512}), c.random_constant({512, 64})}));
  return c;
}

constexpr const char* bf16 = R"({"precision": "bf16", "cpu": {"threads": 3}})";

TEST_CASE("no thread keeps its tiles after a run") {
  required_stand_in();
  const std::size_t before = amx_products();
  large_integers().check("cpu", {.options = R"({"cpu": {"threads": 3}})", .steps = 0, .algorithm = "AMX"});
  const std::size_t between = amx_products();
  large_floats().check("cpu", {.options = bf16, .tolerance = 1e-2, .algorithm = "bf16, AMX"});
  CHECK(before < between);
  CHECK(between < amx_products());
  CHECK(threads_holding_tiles() == 0);
}

TEST_CASE("AMX is asked for only when a product would use it") {
  const AmxStandIn& stand_in = required_stand_in();
  large_floats().check("cpu");
  matmul_case({1, 2048}, {2048, 600}).check("cpu", {.algorithm = "dot products"});
  large_integers().check("cpu", {.options = R"({"cpu": {"isa": "avx512"}})", .algorithm = "dot products"});
  large_floats().check("cpu",
                       {.options = R"({"precision": "bf16", "cpu": {"isa": "avx512"}})", .tolerance = 1e-2});
  CHECK(stand_in.requests == 0);
}

TEST_CASE("the vector kernels serve if the system refuses AMX") {
  AmxStandIn& stand_in = required_stand_in();
  const std::size_t before = amx_products();
  stand_in.is_refused = true;
  large_integers().check("cpu", {.steps = 0, .algorithm = "dot products"});
  large_floats().check("cpu", {.options = bf16, .tolerance = 1e-2});
  stand_in.is_refused = false;
  CHECK(stand_in.requests > 0);
  CHECK(amx_products() == before);
}

}  // namespace
}  // namespace inlay::test

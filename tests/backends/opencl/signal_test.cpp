#include <inlay/ops/algebra.hpp>
#include <inlay/ops/noise.hpp>

#include "tests/backends/opencl/cases.hpp"

namespace inlay::test {
namespace {

using enum DataType;

TEST_CASE("Fourier transforms on OpenCL, of every kind of length") {
  Case c;
  const ValueId real = c.random_input({19, 24, 3, 1});
  const ValueId complex = c.random_input({19, 24, 3, 2});
  for (const double axis : {0, -3, 2}) {
    // With 0, the length is the input's own.
    for (const double length : {0, 1, 7, 32, 17 * 19, 400}) {
      const auto transform = [&](const op::Fourier& op, ValueId x) {
        c.expose(c.add(op, {x, c.scalar(i64, axis), length == 0 ? no_value : c.scalar(i64, length)}));
      };
      transform({.one_sided = true}, real);
      transform({}, complex);
      transform({.inverse = true}, complex);
      transform({.inverse = true, .one_sided = true}, complex);
    }
  }
  c.check("opencl", {.algorithm = "fast Fourier transform"});
}

TEST_CASE("every back end draws the same random numbers") {
  Case c;
  const ValueId like = c.random_input({3, 51});
  const ValueId draw = c.fed_input(tensor_of(i64, {}, {0xfffffffe}));
  for (const bool normal : {false, true}) {
    c.expose(c.add(op::Noise{7, normal}, {like, draw}));
    c.expose(c.add(op::Noise{0, normal, {-5, std::int64_t{9} << 40}}, {like, draw}));
  }
  c.check_everywhere({.algorithm = "random numbers"});
}

}  // namespace
}  // namespace inlay::test

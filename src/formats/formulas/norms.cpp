#include "src/formats/formulas/norms.hpp"

#include <inlay/ops/image.hpp>

namespace inlay::detail::importing {

Term l2_norm(const Term& x, Summation sum) {
  return unary(UnaryFunction::sqrt, sum(unary(UnaryFunction::square, x)));
}

Term lp_norm(const Term& x, std::int64_t p, Summation sum) {
  if (p == 1) return sum(unary(UnaryFunction::abs, x));
  const Term wide = widened(x);
  if (p == 2) return cast(l2_norm(wide, sum), x.type());
  const Term total = sum(binary(BinaryFunction::pow, unary(UnaryFunction::abs, wide), p));
  return cast(binary(BinaryFunction::pow, total, 1 / static_cast<double>(p)), x.type());
}

Term moving_average(const Term& x, std::int64_t size) {
  const op::Pool window{.function = op::PoolFunction::average,
                        .kernel = {size},
                        .window = {.pads_before = {(size - 1) / 2}, .pads_after = {size / 2}},
                        .count_padding = true};
  return emit(window, {x});
}

}  // namespace inlay::detail::importing

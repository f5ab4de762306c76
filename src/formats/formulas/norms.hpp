#pragma once

#include <inlay/detail/support/function_ref.hpp>

#include "src/formats/formulas/term.hpp"

// What the L2, Lp and local response (LRN) normalisations, and the pools of those norms, are made of.

namespace inlay::detail::importing {

/// Any way of summing: along axes, or over windows.
using Summation = FunctionRef<Term(const Term&)>;

/// sqrt(sum(x^2)), in x's own type.
Term l2_norm(const Term& x, Summation sum);
/// sum(|x|^p)^(1/p). The powers do not round to x's own type.
Term lp_norm(const Term& x, std::int64_t p, Summation sum);

/// For x of three dimensions, the mean of the `size` elements around each along axis 1, with zeros outside.
Term moving_average(const Term& x, std::int64_t size);

}  // namespace inlay::detail::importing

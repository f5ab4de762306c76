// Built in place of the rest of this folder when the Meson option `xnnpack` is off.

#include "src/cpu/rules.hpp"

namespace inlay::detail::cpu {

std::span<const Rule> xnnpack_rules() { return {}; }

}  // namespace inlay::detail::cpu

// Stands in for the rest of this folder when the Meson option `xnnpack` is off.

#include "src/backends/cpu/rules.hpp"

#if !INLAY_WITH_XNNPACK
namespace inlay::detail::cpu {

std::span<const Rule> xnnpack_rules() { return {}; }

}  // namespace inlay::detail::cpu
#endif

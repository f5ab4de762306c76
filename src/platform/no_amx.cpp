// For the systems other than Linux.
#include "src/platform/processor.hpp"

namespace inlay::detail::platform {

bool permit_amx() { return false; }

}  // namespace inlay::detail::platform

#include <sys/syscall.h>
#include <unistd.h>

#include "src/platform/processor.hpp"

namespace inlay::detail::platform {

bool permit_amx() {
#ifdef __x86_64__
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which older headers lack.
  constexpr long request_permission = 0x1023;
  constexpr long tile_data = 18;
  static const bool granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  return granted;
#else
  return false;
#endif
}

}  // namespace inlay::detail::platform

// For the systems other than Linux.
#include <inlay/detail/backend/dma_buf.hpp>

#include "src/platform/dma_buf.hpp"

namespace inlay::detail {

Result<DmaBuf> DmaBuf::open(int /*descriptor*/) {
  return fail(ErrorCode::unsupported, "only Linux and Android have dma-bufs");
}

Result<std::unique_ptr<ImportedMemory>> map_dma_buf(int descriptor, bool /*writes*/) {
  return DmaBuf::open(descriptor).status();
}

}  // namespace inlay::detail

#include "src/formats/common/digest.hpp"

#include "src/platform/processor.hpp"

namespace inlay::detail {

Digest digest_of(std::span<const Bytes> pieces) {
#if defined(__x86_64__)
  if (platform::processor().avx2) return xxh3_avx2(pieces);
#endif
  return xxh3_baseline(pieces);
}

std::string to_string(const Digest& digest) {
  std::string digits;
  for (const std::uint64_t half : {digest.high, digest.low}) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[(half >> shift) & 15];
  }
  return digits;
}

}  // namespace inlay::detail

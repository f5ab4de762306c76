#include "src/formats/common/digest.hpp"

#include <algorithm>
#include <charconv>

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

Digest digest_from_digits(std::string_view digits) {
  Digest digest;
  for (std::uint64_t* half : {&digest.high, &digest.low}) {
    const std::size_t count = std::min<std::size_t>(digits.size(), 16);
    std::from_chars(digits.data(), digits.data() + count, *half, 16);
    digits.remove_prefix(count);
  }
  return digest;
}

}  // namespace inlay::detail

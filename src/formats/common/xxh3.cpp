// xxHash picks its vectors when it is compiled, so the build names this function once per instruction set.

#define XXH_INLINE_ALL
#define XXH3_STREAM_USE_STACK 1
#include <xxhash.h>

#include "src/formats/common/digest.hpp"

namespace inlay::detail {

Digest INLAY_XXH3(std::span<const Bytes> pieces) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const Bytes piece : pieces) XXH3_128bits_update(&state, piece.data(), piece.size());
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

}  // namespace inlay::detail

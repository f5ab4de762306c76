#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace inlay::detail {

using Bytes = std::span<const std::byte>;

/// An XXH3 hash of 128 bits. It shows damage, and is no defence against forgery.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  friend bool operator==(const Digest&, const Digest&) = default;
};

/// Of the pieces, one after another.
Digest digest_of(std::span<const Bytes> pieces);
inline Digest digest_of(Bytes bytes) { return digest_of({&bytes, 1}); }

/// 32 hexadecimal digits.
std::string to_string(const Digest& digest);
/// From the start of a text that to_string began.
Digest digest_from_digits(std::string_view digits);

// xxh3.cpp, compiled for each instruction set.
Digest xxh3_baseline(std::span<const Bytes> pieces);
Digest xxh3_avx2(std::span<const Bytes> pieces);

namespace store {

/// A hash of the library's sources and architecture. The host program's own build id would not do: what
/// `inlay compile` prepares must fit every program that links the same library.
std::uint64_t build_id();

}  // namespace store
}  // namespace inlay::detail

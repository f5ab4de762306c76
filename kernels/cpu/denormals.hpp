#pragma once

#include <cstdint>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace inlay::detail::cpu {

// While it lives, this thread treats denormal numbers as zero; they can cost a hundred cycles each.
class FlushDenormals {
 public:
  FlushDenormals() {
    if (changes_mode()) write_mode(saved_ | flush_bits);
  }
  ~FlushDenormals() {
    if (changes_mode()) write_mode(saved_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#if defined(__SSE__)
  using Mode = std::uint32_t;
  static constexpr Mode flush_bits = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static Mode read_mode() { return _mm_getcsr(); }
  static void write_mode(Mode mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  using Mode = std::uint64_t;
  static constexpr Mode flush_bits = Mode{1} << 24;  // FPCR.FZ
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = std::uint32_t;
  static constexpr Mode flush_bits = 0;
  static Mode read_mode() { return 0; }
  static void write_mode(Mode /*mode*/) {}
#endif

  bool changes_mode() const { return (saved_ & flush_bits) != flush_bits; }

  Mode saved_ = read_mode();
};

}  // namespace inlay::detail::cpu

#pragma once

#include <cstdint>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace inlay::detail::cpu {

// While it lives, this thread treats denormal numbers as zero; they can cost a hundred cycles each.
// It also rounds to nearest and does not trap, whatever the host chose.
class FlushDenormals {
 public:
  FlushDenormals() {
    if (changes_mode()) write_mode(wanted());
  }
  ~FlushDenormals() {
    if (changes_mode()) write_mode(saved_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#if defined(__SSE__)
  using Mode = std::uint32_t;
  static constexpr Mode set_bits = 0x9fc0;    // MXCSR: flush to zero, exception masks, denormals are zero
  static constexpr Mode clear_bits = 0x6000;  // rounding
  static Mode read_mode() { return _mm_getcsr(); }
  static void write_mode(Mode mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  using Mode = std::uint64_t;
  static constexpr Mode set_bits = Mode{1} << 24;  // FPCR.FZ
  static constexpr Mode clear_bits = 0xc09f00;     // rounding, traps
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = std::uint32_t;
  static constexpr Mode set_bits = 0;
  static constexpr Mode clear_bits = 0;
  static Mode read_mode() { return 0; }
  static void write_mode(Mode /*mode*/) {}
#endif

  Mode wanted() const { return (saved_ | set_bits) & ~clear_bits; }
  bool changes_mode() const { return wanted() != saved_; }

  Mode saved_ = read_mode();
};

}  // namespace inlay::detail::cpu

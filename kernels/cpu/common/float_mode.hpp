#pragma once

#include <cstdint>

#if defined(__SSE__)
#include <xmmintrin.h>
#endif

namespace inlay::detail::cpu {

// Flushed subnormal numbers count as zero. Kept ones can cost a multiplication a hundred cycles.
enum class Subnormals : std::uint8_t { kept, flushed };

// While it lives, this thread treats subnormal numbers as it is told, rounds to nearest and does not trap,
// whatever the host chose.
class FloatMode {
 public:
  explicit FloatMode(Subnormals subnormals) { set(subnormals); }
  ~FloatMode() {
    if (mode_ != saved_) write_mode(saved_);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

  void set(Subnormals subnormals) {
    const Mode wanted = ((saved_ | set_bits) & ~clear_bits & ~flush_bits) |
                        (subnormals == Subnormals::flushed ? flush_bits : 0);
    if (wanted != mode_) write_mode(mode_ = wanted);
  }

  static Subnormals current() {
    return (read_mode() & flush_bits) != 0 ? Subnormals::flushed : Subnormals::kept;
  }

 private:
#if defined(__SSE__)
  using Mode = std::uint32_t;
  static constexpr Mode flush_bits = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static constexpr Mode set_bits = 0x1f80;    // exception masks
  static constexpr Mode clear_bits = 0x6000;  // rounding
  static Mode read_mode() { return _mm_getcsr(); }
  static void write_mode(Mode mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  using Mode = std::uint64_t;
  static constexpr Mode flush_bits = Mode{1} << 24;  // FPCR.FZ
  static constexpr Mode set_bits = 0;
  static constexpr Mode clear_bits = 0xc09f00;  // rounding, traps
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  using Mode = std::uint32_t;
  static constexpr Mode flush_bits = 0;
  static constexpr Mode set_bits = 0;
  static constexpr Mode clear_bits = 0;
  static Mode read_mode() { return 0; }
  static void write_mode(Mode /*mode*/) {}
#endif

  Mode saved_ = read_mode();
  Mode mode_ = saved_;
};

}  // namespace inlay::detail::cpu

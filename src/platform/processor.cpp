#include "src/platform/processor.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
#elif defined(__GNUC__) && defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace inlay::detail::platform {
namespace {

#if defined(_MSC_VER) && defined(_M_X64)
std::array<unsigned, 4> cpuid(int leaf, int subleaf) {
  std::array<int, 4> registers{};
  __cpuidex(registers.data(), leaf, subleaf);
  return std::bit_cast<std::array<unsigned, 4>>(registers);
}

std::uint64_t saved_registers() { return _xgetbv(0); }
#elif defined(__GNUC__) && defined(__x86_64__)
std::array<unsigned, 4> cpuid(int leaf, int subleaf) {
  std::array<unsigned, 4> registers{};
  __cpuid_count(leaf, subleaf, registers[0], registers[1], registers[2], registers[3]);
  return registers;
}

std::uint64_t saved_registers() {
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}
#endif

Processor ask_processor() {
#if defined(__x86_64__) || defined(_M_X64)
  const auto has = [](std::uint64_t word, std::initializer_list<int> bits) {
    return std::ranges::all_of(bits, [&](int bit) { return (word >> bit & 1) != 0; });
  };
  const auto [last_leaf, maker, maker_end, maker_middle] = cpuid(0, 0);
  const auto [version, unused, basic, older] = cpuid(1, 0);
  // FMA, XGETBV and AVX; and then whether the system saves those registers when it switches threads.
  if (last_leaf < 7 || !has(basic, {12, 27, 28})) return {};
  const std::uint64_t saved = saved_registers();
  const auto [last_subleaf, extended, more_extended, latest] = cpuid(7, 0);
  const unsigned newer = last_subleaf >= 1 ? cpuid(7, 1)[0] : 0;

  const bool is_amd = maker == 0x68747541;  // "Auth"
  const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
  const unsigned model = (version >> 4 & 0xf) | (version >> 12 & 0xf0);
  constexpr std::array haswell_and_broadwell{0x3cU, 0x3fU, 0x45U, 0x46U, 0x3dU, 0x47U, 0x4fU, 0x56U};
  const bool avx2 = has(saved, {1, 2}) && has(extended, {5, 8});
  const bool avx512 = avx2 && has(saved, {5, 6, 7}) && has(extended, {16, 17, 30, 31});
  return {.avx2 = avx2,
          .avx512 = avx512,
          .avx_vnni = has(newer, {4}),
          .avx512_vnni = has(more_extended, {11}),
          .fast_avx512_bf16 = has(newer, {5}) && is_amd,
          .amx = avx512 && has(more_extended, {11}) && has(newer, {5}) && has(saved, {17, 18}) &&
                 has(latest, {22, 24, 25}),
          .one_multiplier =
              is_amd ? family == 0x17 : family == 6 && std::ranges::count(haswell_and_broadwell, model) != 0,
          .spare_adders = is_amd && family >= 0x19};
#elif defined(__aarch64__) && defined(__linux__)
  // HWCAP2_I8MM and HWCAP2_BF16, which older headers lack.
  const auto later = getauxval(AT_HWCAP2);
  return {.arm_dot_products = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .arm_i8mm = (later >> 13 & 1) != 0,
          .arm_bf16 = (later >> 14 & 1) != 0};
#elif defined(__aarch64__) && defined(__APPLE__)
  return {.arm_dot_products = true};  // Every Mac has them.
#else
  return {};
#endif
}

}  // namespace

// Asked once, since a virtual machine traps each question.
const Processor& processor() {
  static const Processor answer = ask_processor();
  return answer;
}

}  // namespace inlay::detail::platform

#include "src/platform/processor.hpp"

#include <array>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace inlay::detail::platform {
namespace {

Processor ask_processor() {
#if defined(__x86_64__)
  const auto ask = [](unsigned leaf, unsigned subleaf) {
    std::array<unsigned, 4> registers{};
    __get_cpuid_count(leaf, subleaf, registers.data(), &registers[1], &registers[2], &registers[3]);
    return registers;
  };
  __builtin_cpu_init();
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  return {.avx2 = avx2,
          .avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"),
          .avx_vnni = (ask(7, 1)[0] >> 4 & 1) != 0,
          .avx512_vnni = (ask(7, 0)[2] >> 11 & 1) != 0,
          .fast_avx512_bf16 = (ask(7, 1)[0] >> 5 & 1) != 0 && __builtin_cpu_is("amd"),
          .one_multiplier =
              __builtin_cpu_is("amdfam17h") || __builtin_cpu_is("haswell") || __builtin_cpu_is("broadwell")};
#elif defined(__aarch64__) && defined(__linux__)
  return {.arm_dot_products = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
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

#include "kernels/cpu/quantized/multiplier.hpp"

#include <hwy/detect_compiler_arch.h>

#include <array>

#if HWY_ARCH_X86
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64 && HWY_OS_LINUX
#include <sys/auxv.h>
#endif

namespace inlay::detail::cpu {
namespace {

struct Processor {
  std::array<bool, 3> dot_products{};  // by Isa
  // It multiplies integer vectors on one port, and adds them on more: Haswell, Broadwell, Zen and Zen 2.
  bool one_multiplier = false;
};

Processor ask_processor() {
#if HWY_ARCH_X86
  const auto ask = [](unsigned leaf, unsigned subleaf) {
    std::array<unsigned, 4> registers{};
    __get_cpuid_count(leaf, subleaf, registers.data(), &registers[1], &registers[2], &registers[3]);
    return registers;
  };
  __builtin_cpu_init();
  const bool avx_vnni = (ask(7, 1)[0] >> 4 & 1) != 0;
  const bool avx512_vnni = (ask(7, 0)[2] >> 11 & 1) != 0;
  return {.dot_products = {false, avx_vnni, avx512_vnni},
          .one_multiplier =
              __builtin_cpu_is("amdfam17h") || __builtin_cpu_is("haswell") || __builtin_cpu_is("broadwell")};
#elif HWY_ARCH_ARM_A64 && HWY_OS_LINUX
  return {.dot_products = {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0}};
#else
  return {};
#endif
}

// Asked once, since a virtual machine traps each question.
const Processor& processor() {
  static const Processor answer = ask_processor();
  return answer;
}

}  // namespace

bool has_dot_products(Isa isa) { return processor().dot_products[to_size(isa)]; }

Multiplier choose_multiplier(Isa isa, size_t depth, size_t columns, bool needs_row_terms) {
  if (has_dot_products(isa)) return Multiplier::dot_products;
  if (isa != Isa::avx2) return Multiplier::bytes;
  // Pairing takes as many instructions, so where multiplications are not the limit its row terms must be
  // spread thin.
  const size_t least_columns = processor().one_multiplier ? 16 : 128;
  const bool pairs = needs_row_terms || (columns >= least_columns && depth * columns >= 1024);
  return pairs ? Multiplier::paired_words : Multiplier::words;
}

}  // namespace inlay::detail::cpu

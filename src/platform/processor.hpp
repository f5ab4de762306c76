#pragma once

namespace inlay::detail::platform {

/// What the processor has, and the system lets programs use. Asking cpuinfo or Highway would cost
/// milliseconds at each start, and Debian 12's versions of them do not know AVX-VNNI.
struct Processor {
  bool avx2 = false;    ///< With FMA and BMI2.
  bool avx512 = false;  ///< F, VL, DQ and BW.
  bool avx_vnni = false;
  bool avx512_vnni = false;
  /// AVX512-BF16, at twice the rate of fp32. Intel's processors have the instructions, but gain nothing.
  bool fast_avx512_bf16 = false;
  bool amx = false;  ///< For int8 and bf16, with AVX-512's VNNI and BF16. Using it needs permit_amx().
  bool arm_dot_products = false;
  bool arm_i8mm = false;
  bool arm_bf16 = false;
  /// It multiplies integer vectors on one port, and adds them on more: Haswell, Broadwell, Zen and Zen 2.
  bool one_multiplier = false;
  /// It adds two vectors of floats in each cycle beside its two multiply-adds: Zen 3 and later.
  bool spare_adders = false;
};

const Processor& processor();

/// Asks once for leave to use AMX. Linux refuses if a thread's signal stack is too small for the tiles, and
/// once it has agreed it refuses such stacks, so ask only when there is work for them.
bool permit_amx();

}  // namespace inlay::detail::platform

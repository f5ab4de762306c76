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
  bool arm_dot_products = false;
  /// It multiplies integer vectors on one port, and adds them on more: Haswell, Broadwell, Zen and Zen 2.
  bool one_multiplier = false;
};

const Processor& processor();

}  // namespace inlay::detail::platform

#include "kernels/cpu/matrix/matrix_unit.hpp"

#include "src/platform/processor.hpp"

namespace inlay::detail::cpu {

#ifdef __x86_64__

const MatrixUnit* bf16_unit(Isa isa) {
  if (isa == Isa::amx && platform::permit_amx()) return &amx_bf16;
  return isa >= Isa::avx512 && platform::processor().fast_avx512_bf16 ? &avx512_bf16 : nullptr;
}

const MatrixUnit* int8_unit(Isa isa) {
  return isa == Isa::amx && platform::permit_amx() ? &amx_int8 : nullptr;
}

#elif defined(__aarch64__)

const MatrixUnit* bf16_unit(Isa /*isa*/) { return platform::processor().arm_bf16 ? &arm_bf16 : nullptr; }
const MatrixUnit* int8_unit(Isa /*isa*/) { return platform::processor().arm_i8mm ? &arm_int8 : nullptr; }

#else

const MatrixUnit* bf16_unit(Isa /*isa*/) { return nullptr; }
const MatrixUnit* int8_unit(Isa /*isa*/) { return nullptr; }

#endif

}  // namespace inlay::detail::cpu

#include "kernels/cpu/narrow/finish.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/narrow/finish.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/gemm/epilogue-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

void finish_row(const float* sums, size_t count, const Epilogue& epilogue, const float* gate, Output out) {
  const bool is_sum = !epilogue.has_low() && !epilogue.has_high() && epilogue.register_slopes() == nullptr;
  size_t at = 0;
  for (const float* bias = epilogue.bias; is_sum && at + lanes <= count; at += lanes) {
    Floats sum = load(sums + at);
    if (bias != nullptr) sum += load(bias + at);
    store(out.residual != nullptr ? sum + load(out.residual + at) : sum, out.values + at);
  }
  for (; at < count; at += lanes) {
    const size_t width = std::min(lanes, count - at);
    VectorEpilogue(epilogue, at, width)
        .finish(load(sums + at) + load_bias(epilogue, at, width), out, to_signed(at));
  }
  if (epilogue.function) epilogue.apply_function(out.values, 1, count);
  if (gate == nullptr) return;
  for (at = 0; at + lanes <= count; at += lanes)
    store(load(out.values + at) * load(gate + at), out.values + at);
  for (; at < count; ++at) out.values[at] *= gate[at];
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

FinishRowKernel finish_row_kernel(Isa isa) { return INLAY_FOR_ISA(isa, finish_row); }

}  // namespace inlay::detail::cpu
#endif

#include "kernels/cpu/gemm/activation.hpp"

// These functions are long chains of dependent steps. GCC interleaves several of them only when told to.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns")
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace inlay::detail::cpu::HWY_NAMESPACE {
namespace {

template <auto Function>
HWY_INLINE Floats call(Floats x, Floats alpha, Floats beta) {
  if constexpr (std::is_invocable_v<decltype(Function), Floats>) {
    return Function(x);
  } else if constexpr (std::is_invocable_v<decltype(Function), Floats, Floats>) {
    return Function(x, alpha);
  } else {
    return Function(x, alpha, beta);
  }
}

template <auto Function>
void apply(const float* in, float* out, size_t count, float alpha, float beta) {
  constexpr size_t together = 4;
  const Floats alphas = splat(alpha);
  const Floats betas = splat(beta);
  size_t i = 0;
  for (; i + together * lanes <= count; i += together * lanes) {
    Floats values[together];
    INLAY_UNROLL for (size_t j = 0; j < together; ++j) values[j] =
        call<Function>(load(in + i + j * lanes), alphas, betas);
    INLAY_UNROLL for (size_t j = 0; j < together; ++j) store(values[j], out + i + j * lanes);
  }
  // One copy of the function serves whole vectors and the last part of one.
  for (; i < count; i += lanes) {
    const bool whole = i + lanes <= count;
    const Floats values = call<Function>(whole ? load(in + i) : load_first(in + i, count - i), alphas, betas);
    whole ? store(values, out + i) : store_first(values, out + i, count - i);
  }
}

HWY_INLINE Floats identity(Floats x) { return x; }

ArrayFunction::Kernel find_activation(UnaryFunction function) {
  switch (function) {
    case UnaryFunction::identity: return apply<identity>;
    case UnaryFunction::clamp: return apply<math::clamp>;
    case UnaryFunction::leaky_relu: return apply<math::leaky_relu>;
    case UnaryFunction::sigmoid: return apply<math::sigmoid>;
    case UnaryFunction::tanh: return apply<math::tanh>;
    case UnaryFunction::silu: return apply<math::silu>;
    case UnaryFunction::hard_sigmoid: return apply<math::hard_sigmoid>;
    case UnaryFunction::hard_swish: return apply<math::hard_swish>;
    case UnaryFunction::gelu: return apply<math::gelu>;
    case UnaryFunction::gelu_tanh: return apply<math::gelu_tanh>;
    case UnaryFunction::elu: return apply<math::elu>;
    case UnaryFunction::softplus: return apply<math::softplus>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace inlay::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inlay::detail::cpu {

ArrayFunction activation_function(Isa isa, const Activation& activation) {
  return {INLAY_FOR_ISA(isa, find_activation)(activation.function), activation.alpha, activation.beta};
}

Epilogue activation_epilogue(Isa isa, const Activation& activation) {
  if (activation.is_identity()) return {};
  if (activation.function == UnaryFunction::clamp) return {.low = activation.alpha, .high = activation.beta};
  return {.function = activation_function(isa, activation)};
}

}  // namespace inlay::detail::cpu
#endif

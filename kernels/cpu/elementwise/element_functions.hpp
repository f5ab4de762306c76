#pragma once

#include <inlay/detail/tensor/data_type.hpp>
#include <inlay/ops/functions.hpp>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// An operand that is the same for every element comes as this many copies of it.
inline constexpr size_t uniform_copies = 16;

// One function over arrays. The result may lie exactly over an operand of its own width.
struct ElementCall {
  static constexpr size_t varying = ~size_t{0};

  const void* operands[3] = {};
  // Element i reads index i & mask: the mask is `varying`, or 0 for an operand that is uniform.
  size_t masks[3] = {varying, varying, varying};
  void* result = nullptr;
  size_t count = 0;
  float alpha = 0;
  float beta = 0;

  template <class T>
  const T* operand(size_t index) const {
    return static_cast<const T*>(operands[index]);
  }
};

// False if an integer was divided by zero.
using ElementKernel = bool (*)(const ElementCall& call);

// The type that arithmetic on `type` is done in: f32, f64, i32 or i64. Booleans and uint64 stay as they are.
constexpr DataType working_type(DataType type) {
  if (type == DataType::f16 || type == DataType::bf16) return DataType::f32;
  if (type == DataType::u32) return DataType::i64;
  return is_integer(type) && size_of(type) < 4 ? DataType::i32 : type;
}

// Each of these gives null where there is no kernel. Types are working types. The fusable functions on f32
// are in activation.hpp.
ElementKernel unary_kernel(Isa isa, UnaryFunction function, DataType type);
ElementKernel binary_kernel(Isa isa, BinaryFunction function, DataType type);
// Between two working types, between a type and itself or its working type, and from f64 to u32.
ElementKernel cast_kernel(DataType from, DataType to);
// (condition, if true, if false), on elements of any type.
ElementKernel select_kernel(size_t width);

// The functions on f32 that have vector code.
ElementKernel float_unary_kernel(Isa isa, UnaryFunction function);
ElementKernel float_binary_kernel(Isa isa, BinaryFunction function);
// For an exponent that is not whole, which each call must give as its `alpha`.
ElementKernel fractional_power_kernel(Isa isa, float exponent);

}  // namespace inlay::detail::cpu

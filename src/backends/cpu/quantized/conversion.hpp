#pragma once

#include <inlay/ops/functions.hpp>

#include "kernels/cpu/quantized/encoding.hpp"
#include "src/backends/cpu/lowering.hpp"

namespace inlay::detail::cpu {

// Of a plain f32 tensor, or of one channel of a quantised one.
Encoding encoding_of(const TensorInfo& tensor, size_t channel = 0);

inline bool is_per_tensor(const TensorInfo& tensor) {
  return tensor.is_quantized() && tensor.quantization->per_tensor();
}
inline bool is_quantized_bytes(const TensorInfo& tensor) {
  return is_per_tensor(tensor) && is_byte(tensor.type);
}

// The bytes of `y` that a clamp in steps, or none, lets through.
ByteRange range_in_steps(const TensorInfo& y, const Activation& clamp);

// The reason that every quantised rule gives.
Status no_integer_kernel(const Node& node);

// Turns a whole tensor into f32 or back. It may be plain f32, or quantised per tensor or per axis.
class TensorConversion {
 public:
  static bool decodes(const TensorInfo& tensor) { return has_few_scales(tensor) && can_decode(tensor.type); }
  static bool encodes(const TensorInfo& tensor) { return has_few_scales(tensor) && can_encode(tensor.type); }

  // The shape of `tensor` is static.
  TensorConversion(const TensorInfo& tensor, const Machine& machine);

  size_t count() const { return count_; }
  void decode(const void* from, float* to) const;
  void encode(const float* from, void* to) const;

 private:
  static bool has_few_scales(const TensorInfo& tensor) {
    return tensor.is_quantized() ? tensor.quantization->block == 0 : tensor.type == DataType::f32;
  }
  template <class Convert>
  void for_runs(const Convert& convert) const;

  const Conversions& kernels_;
  ThreadPool& pool_;
  std::vector<Encoding> encodings_;
  size_t count_;
  size_t run_;  // elements in a row that share an encoding
};

// Lets a kernel take a node's quantised input and give its result as floats that count in steps. Both lie in
// the step's scratch memory.
class WholeFloats {
 public:
  WholeFloats(const PlanContext& context, const Node& node, const Machine& machine, bool in_place,
              size_t& scratch_bytes);

  // Decodes the input.
  Buffer operands(const StepBuffers& buffers) const;
  Buffer steps(const StepBuffers& buffers) const { return buffers.scratch + steps_offset_; }
  void store(const StepBuffers& buffers) const;

 private:
  TensorConversion input_;
  TensorConversion output_;
  size_t steps_offset_;
};

}  // namespace inlay::detail::cpu

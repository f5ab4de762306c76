#pragma once

#include "src/backends/opencl/decoder/matvec.hpp"
#include "src/backends/opencl/ops/attention_launch.hpp"

namespace inlay::detail::opencl {

/// A token's attention, from its heads as the products left them.
struct TokenAttention {
  /// One token's q, k or v.
  struct Heads {
    Operand operand;
    cl_int4 strides{};  ///< Batch, token, head, channel.
    std::int64_t turned_pairs = 0;
  };

  /// Its k and v are the caches with the new token in them, and its q is not used.
  Attention attention;
  Heads q, k, v;
  Operand cosines, sines;
  bool interleaved = false;
  std::int64_t angle_batch_stride = 0;
  /// What the caches begin with, if they are to be filled. Otherwise the token goes in at `positions`.
  std::optional<std::array<Operand, 2>> past;
  Operand positions;
};

/// A vendor's kernels for a single token.
class TokenKernels {
 public:
  /// For codes without levels or zero points in floats: the MatrixFormat::term_rows that its kernels need.
  virtual std::int64_t term_rows(const MatrixFormat& format) const = 0;
  /// Whether there is a kernel for one vector, or one token, of such a problem.
  virtual bool takes(const Matvec& matvec) const = 0;
  virtual bool takes(const DeviceProfile& device, const TokenAttention& token) const = 0;
  /// With `only_offer`, the step is of many tokens, and lets later ones be batched.
  virtual Status add(LaunchStep& step, const Matvec& matvec, bool only_offer) const = 0;
  virtual Status add(LaunchStep& step, const TokenAttention& token, bool only_offer) const = 0;

 protected:
  ~TokenKernels() = default;
};

/// Null where there are none, or the options keep to portable kernels.
inline const TokenKernels* token_kernels(const Setup& setup) {
  return setup.gemm != GemmChoice::portable ? setup.context->device().token_kernels : nullptr;
}

}  // namespace inlay::detail::opencl

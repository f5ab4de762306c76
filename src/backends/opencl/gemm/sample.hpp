#pragma once

#include <memory>
#include <vector>

#include <inlay/detail/support/function_ref.hpp>

#include "src/backends/opencl/gemm/trial.hpp"

namespace inlay::detail::opencl {

/// Replaces the operands by made-up ones of the same sizes.
Status make_up_operands(Trial& trial, Gemm& gemm);

/// A small GEMM on made-up data, with its answer from the host. A driver miscompiles one variant of a
/// kernel and not the next, so a sample takes the very programs of the GEMM that it stands for.
class SampleGemm {
 public:
  /// If `model` has windows, those of the sample are 3x3, or of its depthwise filter, and a step apart.
  static Result<SampleGemm> like(const std::shared_ptr<Context>& context, const Gemm& model);

  /// Whether the launches that `add` gives for the sample compute it.
  Result<bool> is_right(FunctionRef<Status(LaunchStep& step, const Gemm& sample)> add);
  /// The same for launches that pack the weights themselves, which `b` holds as [depth][columns].
  Result<bool> is_right_unpacked(FunctionRef<Status(LaunchStep& step, const Gemm& sample)> add);

 private:
  std::unique_ptr<Trial> trial_;
  Gemm gemm_;
  std::vector<float> want_;
};

}  // namespace inlay::detail::opencl

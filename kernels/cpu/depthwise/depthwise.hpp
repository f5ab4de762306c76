#pragma once

#include <optional>

#include "kernels/cpu/conv/direct_conv.hpp"
#include "kernels/cpu/depthwise/depthwise_3x3.hpp"
#include "kernels/cpu/depthwise/depthwise_rows.hpp"
#include "kernels/cpu/resample/resample.hpp"

namespace inlay::detail::cpu {

// A convolution of one group and one part, whose results only the depthwise convolution reads.
struct Expansion {
  const DirectConv* method = nullptr;
  ConvSizes sizes;
  const float* packed = nullptr;
  Epilogue epilogue;
};

// A pointwise convolution that alone reads the depthwise one's results.
struct Projection {
  PackedMatrix weights;
  Epilogue epilogue;
};

// A filter with one input per group, for images without depth.
class DepthwiseConv final : public ConvMethod {
 public:
  DepthwiseConv(Isa isa, const FilterShape& shape)
      : gemm_(gemm_kernel(isa)),
        kernel_(depthwise_kernel(isa, shape.axes[width_axis])),
        kernel_3x3_(kernel_3x3(isa, shape)),
        resample_(resample_kernels(isa)),
        shape_(shape) {}

  std::string name() const override { return "depthwise"; }
  std::string layout() const override { return layout_name("depthwise", gemm_.lanes) + shape_.layout(); }
  size_t packed_floats() const override { return gemm_.packed_floats(shape_.taps(), shape_.outputs()); }
  void pack(const FilterWeights& weights, float* packed, ThreadPool& pool) const override;
  std::unique_ptr<ConvPlan> plan(const ConvSizes& sizes, ThreadPool& pool) const override {
    return plan_block(std::nullopt, sizes, std::nullopt, std::nullopt, pool);
  }

  // Runs its neighbours with it, a few rows at a time, so that the wide tensors between them stay in cache.
  // The plan's input is then the expansion's, and its output and residual are the projection's. An expansion
  // needs a filter with one output per group. In place of a projection there may be a pool, whose windows
  // each take the next two rows.
  std::unique_ptr<ConvPlan> plan_block(const std::optional<Expansion>& expansion, const ConvSizes& sizes,
                                       const std::optional<Projection>& projection,
                                       std::optional<Pooling> pooling, ThreadPool& pool) const;

 private:
  class Plan;

  const GemmKernel& gemm_;
  DepthwiseKernel kernel_;
  const Kernel3x3* kernel_3x3_;  // convolves in its place, where there is one
  const ResampleKernels& resample_;
  FilterShape shape_;
};

}  // namespace inlay::detail::cpu

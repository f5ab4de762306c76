#pragma once

#include <memory>
#include <optional>

#include "src/backends/opencl/lowering/operands.hpp"
#include "src/backends/opencl/ops/products/channel_terms.hpp"
#include "src/backends/opencl/ops/products/depthwise_bytes.hpp"

// Launches depthwise.cl: for a layer, and for the trial that each of its kernels must pass first.

namespace inlay::detail::opencl {

/// The outputs of a work-group in which each line of the filter has a work-item.
constexpr std::int64_t depthwise_teams = 32;

struct DepthwiseTile {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
};

/// One of the kernels of a built program, with what that was built for.
struct DepthwiseKernel {
  enum class Method : std::uint8_t { points, tiles, lines };

  Source source;
  Program program;
  Method method = Method::points;
  DepthwiseTile largest;
  int width = 1;
  DataType x_type = DataType::f32, y_type = DataType::f32;
  std::optional<DataType> residual_type;
  bool has_slope = false;
  bool in_steps = false;
  Activation activation;
  std::optional<DepthwiseBytes> bytes;

  DepthwiseTile tile() const { return method == Method::tiles ? largest : DepthwiseTile{}; }
};

struct DepthwiseOperands {
  Slot x;
  cl_float2 x_scaling;
  Slot filter;
  ChannelEpilogue epilogue;
  Slot terms;
  std::optional<Slot> residual;
  Slot y;
};

void add_depthwise(LaunchStep& step, const DepthwiseKernel& kernel, const WindowGeometry& geometry,
                   const DepthwiseOperands& operands);

/// Refuses a kernel that gets a small image under the window of `geometry` wrong.
Status verify_depthwise(const std::shared_ptr<Context>& context, const DepthwiseKernel& kernel,
                        const WindowGeometry& geometry);

}  // namespace inlay::detail::opencl

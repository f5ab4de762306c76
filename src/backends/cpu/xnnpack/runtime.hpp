#pragma once

#include <span>
#include <vector>

#include <inlay/result.hpp>

#include "kernels/cpu/conv/conv.hpp"
#include "kernels/cpu/quantized/encoding.hpp"

struct xnn_runtime;

// All that Inlay asks of XNNPACK, whatever its version.

namespace inlay::detail::cpu {

// A two-dimensional convolution. XNNPACK picks its own depthwise and matrix kernels for it.
struct XnnpackLayer {
  FilterShape filter;
  Encoding input;  // The weights and the output have its type.
  Encoding output;
  std::span<const float> weight_scales;  // one, or for int8 one per channel
  std::int32_t weight_zero = 0;
  const void* weights = nullptr;  // [output, height, width, input]
  const void* bias = nullptr;     // f32, or int32 in steps of the products
  float low = 0;
  float high = 0;
};

// Whether the library runs on this processor.
bool start_xnnpack();

// One layer for one size of image, on the calling thread. It has its own packed copy of the weights, and
// reads up to 16 bytes past its input.
class XnnpackRuntime {
 public:
  // What `layer` points to must outlive the runtime.
  static Result<XnnpackRuntime> create(const XnnpackLayer& layer, const ConvSizes& sizes);

  Status run(const void* input, void* output);

 private:
  struct Deleter {
    void operator()(xnn_runtime* runtime) const;
  };

  Status bind(const void* input, void* output);

  std::vector<float> bias_scales_;  // XNNPACK keeps a pointer to them
  std::unique_ptr<xnn_runtime, Deleter> runtime_;
  const void* input_ = nullptr;
  void* output_ = nullptr;
};

}  // namespace inlay::detail::cpu

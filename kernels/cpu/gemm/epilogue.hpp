#pragma once

#include <limits>

#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// A function of one value, applied to an array. `in` may be `out`.
struct ArrayFunction {
  using Kernel = void (*)(const float* in, float* out, size_t count, float alpha, float beta);

  Kernel kernel = nullptr;
  float alpha = 0;
  float beta = 0;

  explicit operator bool() const { return kernel != nullptr; }
  void operator()(const float* in, float* out, size_t count) const { kernel(in, out, count, alpha, beta); }
};

// Where results go. A residual is laid out as they are.
struct Output {
  float* values = nullptr;
  const float* residual = nullptr;

  Output operator+(ptrdiff_t offset) const {
    return {values + offset, residual == nullptr ? nullptr : residual + offset};
  }
  Output operator+(size_t offset) const { return *this + to_signed(offset); }
};

// What turns sums into results, in this order: bias, the output's residual, bounds, function, slopes.
// Kernels do all of it in registers, unless there is a function: that follows while the results are in cache.
struct Epilogue {
  const float* bias = nullptr;    // one per channel, or none
  const float* slopes = nullptr;  // one per channel, for negative values, or none
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  ArrayFunction function;

  bool has_low() const { return low > -std::numeric_limits<float>::infinity(); }
  bool has_high() const { return high < std::numeric_limits<float>::infinity(); }
  const float* register_slopes() const { return function ? nullptr : slopes; }

  // All but the function, for one pixel and without vectors.
  void finish(const float* sums, size_t channels, const Output& out) const {
    for (size_t i = 0; i < channels; ++i) {
      float value = sums[i];
      if (bias != nullptr) value += bias[i];
      if (out.residual != nullptr) value += out.residual[i];
      if (value < low) value = low;
      if (value > high) value = high;
      out.values[i] = register_slopes() != nullptr && value < 0 ? value * slopes[i] : value;
    }
  }

  // Only if there is a function.
  void apply_function(float* values, size_t pixels, size_t channels) const {
    function(values, values, pixels * channels);
    if (slopes == nullptr) return;
    for (size_t index = 0; index < pixels * channels; ++index) {
      if (values[index] < 0) values[index] *= slopes[index % channels];
    }
  }

  Epilogue from_channel(size_t first) const {
    Epilogue rest = *this;
    if (bias != nullptr) rest.bias += first;
    if (slopes != nullptr) rest.slopes += first;
    return rest;
  }
};

}  // namespace inlay::detail::cpu

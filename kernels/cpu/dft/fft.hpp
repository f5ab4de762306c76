#pragma once

#include <vector>

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// The fast Fourier transform of any length, on as many signals at once as a vector has lanes.
class Fft {
 public:
  struct Root {
    float real;
    float imaginary;
  };
  // One round of butterflies, after rounds whose radices multiply to `stride`.
  using Round = void (*)(const std::vector<Root>& roots, size_t radix, size_t stride, const float* in,
                         float* out);

  Fft(size_t length, Isa isa);

  size_t signals() const { return lanes_; }
  // The size of each of the two buffers, which are laid out as [sample, real or imaginary, signal].
  size_t floats() const { return 2 * roots_.size() * lanes_; }

  // The forward transform. It overwrites both buffers, and returns the one that holds the result.
  float* operator()(float* samples, float* spare) const;

 private:
  std::vector<Root> roots_;
  std::vector<size_t> radices_;
  size_t lanes_;
  Round round_;
};

}  // namespace inlay::detail::cpu

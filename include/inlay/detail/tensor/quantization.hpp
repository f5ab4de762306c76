#pragma once

#include <cstdint>
#include <vector>

namespace inlay {

/// How the integers of a value stand for real numbers: real = (stored - zero point) * scale.
/// There are as many zero points as scales: one for the tensor, one per index along `axis`, or, where `block`
/// is set, an array of the value's own shape with `axis` divided by `block` and rounded up.
struct Quantization {
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;
  int axis = 0;  ///< Never negative.
  std::int64_t block = 0;

  bool per_tensor() const { return scales.size() == 1; }
  friend bool operator==(const Quantization&, const Quantization&) = default;
};

}  // namespace inlay

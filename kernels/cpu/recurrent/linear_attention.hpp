#pragma once

#include "kernels/cpu/common/isa.hpp"
#include "kernels/cpu/common/sizes.hpp"

namespace inlay::detail::cpu {

// Where something lies for the first token, and how far on for each next one.
template <class T>
struct PerToken {
  T* first = nullptr;
  size_t step = 0;

  T* operator[](size_t token) const { return first + token * step; }
};

// A band of columns of one head's state [depth, width] in op::LinearAttention. Bands are independent.
// Pointers to values, results and states are at the band's first column.
struct StateBand {
  size_t tokens = 0;
  size_t depth = 0;
  size_t width = 0;
  size_t columns = 0;
  size_t queries = 0;  // neighbouring heads that read this state
  size_t decays = 0;   // for each token: none, one, or `depth`
  PerToken<const float> q;
  PerToken<const float> k;
  PerToken<const float> v;
  PerToken<const float> decay;
  PerToken<const float> beta;  // may be null
  PerToken<float> y;
  const float* before = nullptr;
  float* after = nullptr;
  float* scratch = nullptr;  // depth * (band + 1)
};

struct LinearAttentionKernel {
  size_t band;  // the most columns
  void (*run)(const StateBand& band);
};

const LinearAttentionKernel& linear_attention_kernel(Isa isa);

}  // namespace inlay::detail::cpu

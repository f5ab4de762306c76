#pragma once

#include <optional>
#include <span>

#include "kernels/cpu/gemm/epilogue.hpp"
#include "kernels/cpu/quantized/encoding.hpp"

namespace inlay::detail::cpu {

// How exact sums become results. `scales` and the bias are followed by `slack_bytes`.
struct Requantization {
  const float* scales = nullptr;  // one per channel; none if the results are the int32 sums themselves
  Epilogue epilogue;
  Encoding residual;
  Encoding output;
  // If set, (sum + bias) * scale counts in steps of the output, and this is all that remains to do. Tiles
  // then finish in registers.
  std::optional<ByteRange> range;
};

// Sums in rows of `raw_columns`, and where they belong.
struct RawSums {
  const std::int32_t* low = nullptr;
  const std::int32_t* high = nullptr;  // For 16-bit inputs: the sums of their upper bytes.
  size_t columns = 0;
  size_t first_channel = 0;
  size_t origin = 0;  // in elements of the output, like the offsets of the rows from it
  std::span<const size_t> output_offsets;
};

using FinishSums = void (*)(const RawSums& sums, const Requantization& how, const void* residual,
                            void* output);

// All that finishing takes but the sums, for their first column.
struct SumsOutput {
  FinishSums finish;
  const Requantization& how;
  const void* residual;
  void* output;
  size_t first_channel;
  size_t origin;
};

FinishSums finish_kernel(Isa isa);

}  // namespace inlay::detail::cpu

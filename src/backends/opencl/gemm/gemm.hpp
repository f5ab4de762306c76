#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <inlay/ops/functions.hpp>

#include "src/backends/opencl/exec/launch.hpp"

namespace inlay::detail::opencl {

/// Sizes are narrowed after check_index_range has passed.
constexpr cl_int narrow(std::int64_t size) { return static_cast<cl_int>(size); }
constexpr cl_int2 pair(std::int64_t x, std::int64_t y) { return {{narrow(x), narrow(y)}}; }

/// A kernel's `Divisor` that remembers its number.
struct Count {
  cl_uint4 bits;

  Count(std::int64_t number = 1) : bits(divisor(number)) {}
  operator std::int64_t() const { return bits.s[0]; }
};

/// The kernel's argument; gemm_problem.cl explains it. Launching fills in what depends on the tile.
struct Problem {
  Count column_tiles, inner_batches, outer_batches;
  Count positions_x, positions_y;
  Count channels, taps_x;
  Count phases_x;
  cl_int2 a_batch_strides{}, b_batch_strides{}, y_batch_strides{};
  cl_int2 input_size{}, pixel_strides{}, step{}, dilation{}, padding{};
  cl_int2 output_size{}, output_step{}, output_origin{};
  cl_int rows = 0, columns = 0, depth = 0;
  cl_int a_row_stride = 0, a_channel_stride = 1, packed_columns = 0, y_row_stride = 0;
  cl_int channel_batch_stride = 0;
  cl_int rounds_per_split = 0, splits = 1, tiles = 0;
  cl_int has_bias = 0, has_residual = 0, has_constant_b = 0;
  float alpha = 0, beta = 0;
  cl_int depthwise_taps = 0, has_depthwise_bias = 0;
  float depthwise_alpha = 0, depthwise_beta = 0;
  std::array<cl_int, 2> unused{};

  std::int64_t batches() const { return inner_batches * outer_batches; }
  /// In multiply-adds.
  double work() const { return static_cast<double>(batches()) * rows * columns * depth; }
};

struct Operand {
  Slot slot = Slot::fixed();
  DataType type = DataType::f32;
  std::int64_t count = 0;  ///< The elements that it spans; none if it is absent.
};

/// A depthwise convolution whose outputs are a GEMM's `a`. It is computed as the rows are gathered.
struct DepthwiseStage {
  Operand filter, bias;
  Activation activation;
};

/// Where `b` holds zeros that are no weights; gemm_gaps.cl explains it.
struct Gaps {
  cl_int group_channels = 0, group_columns = 0;
  cl_int2 kernel_size{}, spacing{};
};

/// The kernels' `Epilogue`; channel_terms.cl explains it.
struct ChannelEpilogue {
  cl_float2 residual_scaling{};
  cl_float2 y_scaling{};
  float alpha = 0;
  float beta = 0;
  cl_int row_length = 1;
  cl_int unused = 0;
};

/// The kernel's argument; gemm_integer_sums.cl explains it. Zero points are those of the stored `a`.
struct Integers {
  cl_float2 bounds{}, add_bounds{}, add_scales{};
  cl_int a_zero_point = 0, b_zero_point = 0, reads_zero_point = 0;
  cl_int y_zero_point = 0;
  float addend_zero_point = 0;
  cl_int unused = 0;
  ChannelEpilogue epilogue;
};

/// What a GEMM of bytes has in place of a bias and an activation.
struct IntegerStage {
  /// As END_* in gemm_integer_sums.cl.
  enum class Ending : std::uint8_t { raw, steps, add, terms };

  Ending ending = Ending::raw;
  Integers argument;
  Source source = Source("types.cl").file("rounding.cl");  ///< With channel_terms.cl, for that ending.
  Slot terms = Slot::fixed(), table = Slot::fixed();
};

/// One more matrix that multiplies the same `a`, in the same launch.
struct Sibling {
  Operand b, bias, y;
  cl_int columns = 0, packed_columns = 0;
};

/// One GEMM with all its sizes known, apart from how it is tiled.
struct Gemm {
  Problem problem;
  Form form = Form::f32;
  Operand a, b, bias, residual, slopes, y;
  Activation activation;
  DepthwiseStage depthwise;  ///< Counts where the problem has depthwise taps.
  std::optional<Gaps> gaps;
  std::optional<IntegerStage> integers;
  /// At most two, for a plain GEMM on tensor cores without a residual or slopes.
  std::vector<Sibling> siblings;
  bool gated = false;  ///< The activated result is multiplied by the one sibling's, which has no y.
  /// Elements after each row of y that belong to other parts of a concatenation. Tuning does without.
  std::int64_t y_row_gap = 0;
  bool is_surrounded = false;  ///< By launches that are batched, as in a decoder.
  bool windowed = false;
  bool transposed = false;
  bool a_in_chunks = false;     ///< Each chunk of the depth is one aligned read.
  bool aligned_output = false;  ///< Each chunk of columns is one aligned write.
};

}  // namespace inlay::detail::opencl

#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>

#include "kernels/cpu/conv/conv.hpp"
#include "kernels/cpu/quantized/finish.hpp"
#include "kernels/cpu/quantized/tiles.hpp"

// Exact convolution of channels-last 8- or 16-bit inputs with 8-bit weights. A matrix product is the case of
// a single tap.

namespace inlay::detail::cpu {

enum class ZeroPoints : std::uint8_t { none, shared, per_channel };

struct IntegerFilterShape : FilterShape {
  DataType type = DataType::i8;
  ZeroPoints zero_points = ZeroPoints::none;  // `none` means 0 for int8 and 128 for uint8
  size_t rows = 0;                            // of the product, if they are known this early
};

struct FilterData {
  const std::uint8_t* weights = nullptr;
  ptrdiff_t output_step = 0;
  ptrdiff_t input_step = 0;
  std::array<ptrdiff_t, spatial_axes> tap_steps{};
  std::span<const std::int32_t> zero_points;  // one, or one per channel

  std::int32_t zero_point(size_t channel) const { return zero_points[zero_points.size() == 1 ? 0 : channel]; }
};

struct ImageShape : ConvSizes {
  DataType type = DataType::u8;  // of the input
  // Between the results of adjacent images and pixels, in elements.
  size_t batch_step = 0;
  std::array<size_t, spatial_axes> output_steps{};

  static ImageShape dense(const ConvSizes& sizes, size_t outputs, DataType type);
  static ImageShape matrix(size_t rows, size_t outputs, DataType type);
  // Whether it is one line, with an output for each input.
  bool is_matrix() const;
  size_t input_pixels() const {
    return batch * axes[depth_axis].input * axes[height_axis].input * axes[width_axis].input;
  }
};

struct IntegerOperands {
  const void* input = nullptr;
  std::int32_t input_zero = 0;
  const void* packed = nullptr;
  const void* residual = nullptr;  // laid out as the output
  void* output = nullptr;
  const void* next_weights = nullptr;  // of a later step, to be fetched at the end

  // The same, with the output and the residual starting that many elements later.
  IntegerOperands from_output(size_t first, const Requantization& how) const;
};

// A convolution planned for one size of input.
class IntegerConvolution {
 public:
  virtual ~IntegerConvolution() = default;

  virtual std::string_view algorithm() const = 0;
  virtual size_t scratch_bytes() const = 0;
  // Any number of threads may run it at once, each with its own aligned scratch.
  virtual void run(const IntegerOperands& operands, const Requantization& how, void* scratch) const = 0;
};

// How the weights of a filter are packed, which depends on no input.
class IntegerFilter {
 public:
  virtual ~IntegerFilter() = default;

  // Differs between any two filters that cannot read each other's packed weights.
  virtual std::string layout() const = 0;
  virtual size_t packed_bytes() const = 0;
  virtual void pack(const FilterData& data, void* packed, ThreadPool& pool) const = 0;
  // The plan uses at most `threads`. The filter must outlive it.
  virtual std::unique_ptr<IntegerConvolution> plan(const ImageShape& image, ThreadPool& pool,
                                                   size_t threads) const = 0;
};

// A filter that is given its `constant` weights may suit itself to them, and then packs no others.
std::unique_ptr<IntegerFilter> make_integer_filter(Isa isa, const IntegerFilterShape& shape,
                                                   const FilterData* constant);
// Two of the kinds that it chooses from. The third is MatrixFilter.
std::unique_ptr<IntegerFilter> make_transposed_filter(Isa isa, const IntegerFilterShape& shape);

std::unique_ptr<IntegerFilter> make_depthwise_filter(Isa isa, const IntegerFilterShape& shape);

}  // namespace inlay::detail::cpu

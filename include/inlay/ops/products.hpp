#pragma once

#include <inlay/detail/graph/op.hpp>
#include <inlay/ops/functions.hpp>
#include <inlay/ops/window.hpp>

// Conv, ConvTranspose and MatMul share their inputs and their epilogue:
//
//     y = activation(product + bias + residual), then y < 0 ? y * slope : y
//
// bias and slope are lists with an entry per output channel; residual has exactly the shape of y. Operands
// may be quantised: with both, the product accumulates exactly; with the weights alone, they stand for their
// real numbers. A bias is float, or int32 or int64 with its own quantisation.

namespace inlay::op {

enum ProductInput : std::uint8_t {
  product_x,
  product_weights,
  product_bias,
  product_residual,
  product_slope
};

enum class FilterLayout : std::uint8_t {
  ohwi,  ///< [output, spatial..., input / groups]
  oihw,  ///< [output, input / groups, spatial...]
  ihwo,  ///< [input / groups, spatial..., output]
};

/// A filter's sizes and element strides, whatever its layout. Taps count row-major over the spatial axes.
struct FilterView {
  std::int64_t outputs = 0;
  std::int64_t taps = 0;
  std::int64_t group_inputs = 0;
  std::int64_t output_stride = 0;
  std::int64_t tap_stride = 0;
  std::int64_t input_stride = 0;
  int output_axis = 0;  ///< Where per-channel scales lie.
  Shape kernel;         ///< The spatial sizes.

  /// `shape` is static, of rank 3 to 5.
  static FilterView of(const Shape& shape, FilterLayout layout);
};

/// (x [N, spatial..., C], filter, bias?, residual?, slope?)
struct Conv {
  static constexpr OpTraits traits{
      .name = "Conv", .kind = OpKind::product, .numbers = Numbers::stored, .min_inputs = 2, .max_inputs = 5};
  Window window;
  std::int64_t groups = 1;
  FilterLayout layout = FilterLayout::ohwi;
  Activation activation;

  void fields(FieldVisitor& visit) {
    visit("window", window);
    visit("groups", groups);
    visit("layout", layout);
    visit("activation", activation);
  }
  /// For ranked shapes that `infer` has accepted.
  WindowGeometry geometry(const Shape& x, const Shape& filter) const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

/// (x [N, spatial..., C], filter [output, spatial..., C / groups], bias?, residual?, slope?)
/// Output = (input - 1) * stride + dilation * (kernel - 1) + 1 + output_padding - before - after, or input *
/// stride with `same` padding. `output_sizes`, if given, decides the padding instead: the odd cell is cut
/// from the end with `same_upper`, otherwise from the start. Outputs that no tap reaches hold only the
/// epilogue.
struct ConvTranspose {
  static constexpr OpTraits traits{.name = "ConvTranspose",
                                   .kind = OpKind::product,
                                   .numbers = Numbers::stored,
                                   .min_inputs = 2,
                                   .max_inputs = 5};
  Window window;
  std::int64_t groups = 1;
  std::vector<std::int64_t> output_padding;
  std::vector<std::int64_t> output_sizes;
  Activation activation;

  void fields(FieldVisitor& visit) {
    visit("window", window);
    visit("groups", groups);
    visit("output_padding", output_padding);
    visit("output_sizes", output_sizes);
    visit("activation", activation);
  }
  WindowGeometry geometry(const Shape& x, const Shape& filter) const;
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

/// (a [..., M, K], b [..., K, N], bias?, residual?, slope?), as NumPy's matmul: leading axes broadcast, and
/// either operand may be a vector. With `transpose_b`, b is [..., N, K]. A transposed a is a Transpose, which
/// is a view.
struct MatMul {
  static constexpr OpTraits traits{.name = "MatMul",
                                   .kind = OpKind::product,
                                   .numbers = Numbers::stored,
                                   .min_inputs = 2,
                                   .max_inputs = 5};
  bool transpose_b = false;
  Activation activation;

  void fields(FieldVisitor& visit) {
    visit("transpose_b", transpose_b);
    visit("activation", activation);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

/// (q [B, S, H, D], k [B, T, H, D], v [B, T, H, E], mask?) -> [B, S, H, E]: softmax(scale * q k^T + mask) v.
/// The mask is f32 and broadcasts to [B, H, S, T]; q, k and v broadcast along B and H where they have size 1.
/// A row whose scores are all -inf gives NaN, or zeros with `zero_masked_rows`. With `zero_nan_rows`, any
/// row whose softmax is NaN has weights of zero.
struct Attention {
  static constexpr OpTraits traits{
      .name = "Attention", .kind = OpKind::product, .min_inputs = 3, .max_inputs = 4};
  float scale = 1;
  bool zero_masked_rows = false;
  bool zero_nan_rows = false;

  void fields(FieldVisitor& visit) {
    visit("scale", scale);
    visit("zero_masked_rows", zero_masked_rows);
    visit("zero_nan_rows", zero_nan_rows);
  }
  Status infer(OpInputs inputs, std::span<TensorInfo> outputs) const;
  Status run(OpInputs inputs, const OpOutputs& outputs) const;
  double operations(OpInputs inputs, const Shape& output) const;
};

}  // namespace inlay::op

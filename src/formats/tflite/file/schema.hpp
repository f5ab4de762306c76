#pragma once

#include <cstdint>

#include "src/formats/flat/flat_table.hpp"

// The part of the TFLite schema that Inlay reads: a namespace per table, with its fields' numbers and
// defaults.

namespace inlay::detail::tflite {
using namespace flat;
}

namespace inlay::detail::tflite::schema {

using Flag = Scalar<bool>;
using Int = Scalar<std::int32_t>;
using Float = Scalar<float>;
using Index = Scalar<std::uint32_t>;
using FilePosition = Scalar<std::uint64_t>;
using Ints = List<std::int32_t>;
/// Says which table a union holds.
using Tag = Scalar<std::uint8_t>;

enum class TensorType : std::uint8_t {
  float32,
  float16,
  int32,
  uint8,
  int64,
  string,
  boolean,
  int16,
  complex64,
  int8,
  float64,
  complex128,
  uint64,
  resource,
  variant,
  uint32,
  uint16,
  int4,
  bfloat16,
  int2,
  uint4,
};
enum class Padding : std::uint8_t { same, valid };
enum class FusedActivation : std::uint8_t { none, relu, relu_n1_to_1, relu6, tanh };

using PaddingField = Scalar<Padding>;
using ActivationField = Scalar<FusedActivation>;

namespace model {
inline constexpr std::uint32_t known_version = 3;
inline constexpr Index version{0};
inline constexpr Children operator_codes{1}, subgraphs{2}, buffers{4}, metadata{6}, signatures{7};
inline constexpr Text description{3};
}  // namespace model

namespace operator_code {
/// Codes up to 127 may be in either field; the larger one counts.
inline constexpr Scalar<std::int8_t> short_code{0};
inline constexpr Text custom_name{1};
inline constexpr Int version{2, 1}, code{3};
}  // namespace operator_code

namespace buffer {
inline constexpr Blob data{0};
inline constexpr FilePosition offset{1}, size{2};
}  // namespace buffer

namespace metadata {
inline constexpr Text name{0};
inline constexpr Index buffer{1};
}  // namespace metadata

namespace signature {
inline constexpr Children inputs{0}, outputs{1};
inline constexpr Text key{2};
inline constexpr Index subgraph{4};
}  // namespace signature

namespace signature_port {
inline constexpr Text name{0};
inline constexpr Index tensor{1};
}  // namespace signature_port

namespace subgraph {
inline constexpr Children tensors{0}, operators{3};
inline constexpr Ints inputs{1}, outputs{2};
}  // namespace subgraph

namespace tensor {
inline constexpr Ints shape{0}, shape_signature{7};
inline constexpr Scalar<TensorType> type{1};
inline constexpr Index buffer{2}, external_buffer{10};
inline constexpr Text name{3};
inline constexpr Child quantization{4}, sparsity{6};
inline constexpr Flag is_variable{5}, has_rank{8};
}  // namespace tensor

namespace quantization {
enum class Details : std::uint8_t { none, custom, blockwise };
inline constexpr List<float> scales{2};
inline constexpr List<std::int64_t> zero_points{3};
inline constexpr Scalar<Details> details_type{4};
inline constexpr Child details{5};
inline constexpr Int axis{6};
}  // namespace quantization

namespace blockwise {
inline constexpr Int scales_tensor{0}, zero_points_tensor{1}, block_size{2};
inline constexpr Ints block_shape{3};
}  // namespace blockwise

namespace sparsity {
inline constexpr Ints traversal_order{0}, block_map{1};
inline constexpr Children levels{2};
}  // namespace sparsity

namespace sparse_level {
enum class IndexType : std::uint8_t { none, int32, uint16, uint8 };
inline constexpr Flag compressed{0};
inline constexpr Int dense_size{1};
inline constexpr Scalar<IndexType> segments_type{2}, indices_type{4};
inline constexpr Child segments{3}, indices{5};
}  // namespace sparse_level

namespace operation {
inline constexpr Index code_index{0};
inline constexpr Ints inputs{1}, outputs{2};
inline constexpr Tag options_type{3}, later_options_type{11};
inline constexpr Child options{4}, later_options{12};
inline constexpr Blob custom_options{5};
inline constexpr FilePosition custom_options_offset{9}, custom_options_size{10};
}  // namespace operation

// Operators' options.

/// ADD, SUB, MUL, DIV, L2_NORMALIZATION and RNN.
namespace fused {
inline constexpr ActivationField activation{0};
}

/// The first fields of every two-dimensional convolution and pool.
namespace window_2d {
inline constexpr PaddingField padding{0};
inline constexpr Int stride_w{1}, stride_h{2};
}  // namespace window_2d

namespace conv_2d {
inline constexpr ActivationField activation{3};
inline constexpr Int dilation_w{4, 1}, dilation_h{5, 1};
}  // namespace conv_2d

namespace depthwise_conv_2d {
inline constexpr ActivationField activation{4};
inline constexpr Int dilation_w{5, 1}, dilation_h{6, 1};
}  // namespace depthwise_conv_2d

namespace transpose_conv {
inline constexpr ActivationField activation{3};
}

namespace conv_3d {
inline constexpr PaddingField padding{0};
inline constexpr Int stride_d{1}, stride_w{2}, stride_h{3};
inline constexpr ActivationField activation{4};
inline constexpr Int dilation_d{5, 1}, dilation_w{6, 1}, dilation_h{7, 1};
}  // namespace conv_3d

namespace pool_2d {
inline constexpr Int filter_w{3}, filter_h{4};
inline constexpr ActivationField activation{5};
}  // namespace pool_2d

namespace fully_connected {
inline constexpr ActivationField activation{0};
inline constexpr Flag shuffled_weights{1}, keep_rank{2};
inline constexpr Blob quantization_spec{5};
}  // namespace fully_connected

namespace batch_matmul {
inline constexpr Flag transpose_a{0}, transpose_b{1};
}

namespace resize_bilinear {
inline constexpr Flag align_corners{2}, half_pixel_centers{3};
}

namespace resize_nearest {
inline constexpr Flag align_corners{0}, half_pixel_centers{1};
}

namespace local_response_normalization {
inline constexpr Int radius{0};
inline constexpr Float bias{1}, alpha{2}, beta{3};
}  // namespace local_response_normalization

namespace fake_quant {
inline constexpr Float min{0}, max{1};
inline constexpr Int bits{2};
inline constexpr Flag narrow_range{3};
}  // namespace fake_quant

namespace concatenation {
inline constexpr Int axis{0};
inline constexpr ActivationField activation{1};
}  // namespace concatenation

namespace strided_slice {
inline constexpr Index begin_mask{0}, end_mask{1}, ellipsis_mask{2}, new_axis_mask{3}, shrink_axis_mask{4};
inline constexpr Flag end_is_offset{5};
}  // namespace strided_slice

namespace gather {
inline constexpr Int axis{0}, batch_dims{1};
}

namespace cumsum {
inline constexpr Flag exclusive{0}, reverse{1};
}

namespace reverse_sequence {
inline constexpr Int sequence_axis{0}, batch_axis{1};
}

/// The first fields of all three LSTMs, then those in which they differ.
namespace lstm {
inline constexpr ActivationField activation{0};
inline constexpr Float cell_clip{1}, projection_clip{2};
inline constexpr Flag basic_kernel{3};
}  // namespace lstm

namespace sequence_lstm {
inline constexpr Flag time_major{3};
}

namespace bidirectional_lstm {
inline constexpr Flag merge_outputs{3}, time_major{4, true};
}

/// In one direction or both.
namespace sequence_rnn {
inline constexpr Flag time_major{0}, merge_outputs{2};
inline constexpr ActivationField activation{1};
}  // namespace sequence_rnn

namespace svdf {
inline constexpr Int rank{0};
inline constexpr ActivationField activation{1};
}  // namespace svdf

namespace random {
inline constexpr Scalar<std::int64_t> seed{0}, second_seed{1};
}

namespace branches {
inline constexpr Int then_subgraph{0}, else_subgraph{1};
}

namespace loop {
inline constexpr Int condition_subgraph{0}, body_subgraph{1};
}

namespace composite {
inline constexpr Text name{0};
inline constexpr Int subgraph{1};
inline constexpr Blob attributes{2};
}  // namespace composite

namespace variable_handle {
inline constexpr Text container{0}, name{1};
}

namespace stablehlo_pad {
inline constexpr List<std::int64_t> before{0}, after{1}, between{2};
}

namespace stablehlo_gather {
inline constexpr List<std::int64_t> window_axes{0}, collapsed_axes{1}, start_axes{2}, slice_sizes{4};
inline constexpr Scalar<std::int64_t> start_vector_axis{3};
}  // namespace stablehlo_gather

namespace stablehlo_scatter {
inline constexpr List<std::int64_t> window_axes{1}, collapsed_axes{2}, start_axes{3};
inline constexpr Scalar<std::int64_t> start_vector_axis{4};
inline constexpr Int body_subgraph{6};
}  // namespace stablehlo_scatter

namespace stablehlo_reduce_window {
inline constexpr List<std::int64_t> window{0}, strides{1}, input_dilations{2}, dilations{3}, margins{4};
inline constexpr Int body_subgraph{5};
}  // namespace stablehlo_reduce_window

// Options of which one field is read.
inline constexpr Float softmax_beta{0}, leaky_relu_alpha{0};
inline constexpr Flag gelu_approximate{0}, reduce_keep_dims{0}, mirror_pad_symmetric{0};
inline constexpr Int block_size{0}, one_hot_axis{0}, pack_axis{1}, unpack_axis{1};
inline constexpr Int initializer_subgraph{0};
inline constexpr Ints reshape_shape{0}, squeeze_axes{0};
inline constexpr List<float> bucket_boundaries{0};

}  // namespace inlay::detail::tflite::schema

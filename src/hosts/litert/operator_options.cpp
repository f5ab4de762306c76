#include "src/hosts/litert/operator_options.hpp"

#include <algorithm>
#include <array>

#include "src/formats/onnx/operators.hpp"
#include "src/formats/tflite/file/schema.hpp"

namespace inlay::detail::hosts::litert {
namespace {

using namespace tflite::schema;

template <class T>
using Dimensions = std::array<T, 8>;

template <class T>
std::span<const T> first_of(const Dimensions<T>& items, int count) {
  return std::span(items).first(std::clamp<int>(count, 0, std::ssize(items)));
}

/// Walks over the members of a C structure, and copies each to a field of a table.
class Members {
 public:
  Members(flat::FlatWriter& writer, const void* structure, int input_rank)
      : table(writer.table()), rank(input_rank), start_(static_cast<const std::byte*>(structure)) {}

  template <class T>
  T next() {
    offset_ = (offset_ + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
    T member;
    std::memcpy(&member, start_ + offset_ - sizeof(T), sizeof(T));
    return member;
  }

  template <class... Fields>
  Members& copy(Fields... fields) {
    (copy_one(fields), ...);
    return *this;
  }

  Members& skip_int() { return next<int>(), *this; }

  flat::FlatWriter::Table table;
  const int rank;

 private:
  template <class T>
  void copy_one(flat::Scalar<T> field) {
    table.set(field, next<T>());
  }
  // An enumeration is as wide as an int. Padding counts from an unknown kind.
  void copy_one(ActivationField field) { table.set(field, static_cast<FusedActivation>(next<int>())); }
  void copy_one(PaddingField field) { table.set(field, static_cast<Padding>(next<int>() - 1)); }
  /// An array, and then how much of it is used.
  template <class T>
  void copy_one(flat::List<T> field) {
    const auto items = next<Dimensions<T>>();
    table.set(field, first_of(items, next<int>()));
  }

  const std::byte* start_;
  std::size_t offset_ = 0;
};

Members& window(Members& m) { return m.copy(window_2d::padding, window_2d::stride_w, window_2d::stride_h); }
Members& cell(Members& m) { return m.copy(lstm::activation, lstm::cell_clip, lstm::projection_clip); }

void bucketize(Members& m) {
  const auto count = static_cast<std::size_t>(m.next<int>());
  m.table.set(bucket_boundaries, {m.next<const float*>(), count});
}

struct Translation {
  /// Between spaces.
  std::string_view operators;
  void (*copy)(Members& m);
};

constexpr Translation translations[] = {
    {"ADD SUB MUL DIV L2_NORMALIZATION RNN", [](Members& m) { m.copy(fused::activation); }},
    {"CONV_2D",
     [](Members& m) { window(m).copy(conv_2d::activation, conv_2d::dilation_w, conv_2d::dilation_h); }},
    {"DEPTHWISE_CONV_2D",
     [](Members& m) {
       using namespace depthwise_conv_2d;
       window(m).skip_int().copy(activation, dilation_w, dilation_h);
     }},
    {"TRANSPOSE_CONV", [](Members& m) { window(m).copy(transpose_conv::activation); }},
    {"CONV_3D CONV_3D_TRANSPOSE",
     [](Members& m) {
       using namespace conv_3d;
       m.copy(padding, stride_w, stride_h, stride_d, dilation_w, dilation_h, dilation_d, activation);
     }},
    {"AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
     [](Members& m) { window(m).copy(pool_2d::filter_w, pool_2d::filter_h, pool_2d::activation); }},
    {"FULLY_CONNECTED",
     [](Members& m) {
       using namespace fully_connected;
       m.copy(activation).table.set(shuffled_weights, m.next<int>() != 0);
       m.copy(keep_rank);
     }},
    {"BATCH_MATMUL", [](Members& m) { m.copy(batch_matmul::transpose_a, batch_matmul::transpose_b); }},
    {"RESIZE_BILINEAR",
     [](Members& m) { m.copy(resize_bilinear::align_corners, resize_bilinear::half_pixel_centers); }},
    {"RESIZE_NEAREST_NEIGHBOR",
     [](Members& m) { m.copy(resize_nearest::align_corners, resize_nearest::half_pixel_centers); }},
    {"LOCAL_RESPONSE_NORMALIZATION",
     [](Members& m) {
       using namespace local_response_normalization;
       m.copy(radius, bias, alpha, beta);
     }},
    {"FAKE_QUANT",
     [](Members& m) {
       m.copy(fake_quant::min, fake_quant::max, fake_quant::bits, fake_quant::narrow_range);
     }},
    {"CONCATENATION", [](Members& m) { m.copy(concatenation::axis, concatenation::activation); }},
    {"STRIDED_SLICE",
     [](Members& m) {
       using namespace strided_slice;
       m.copy(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask, end_is_offset);
     }},
    {"GATHER", [](Members& m) { m.copy(gather::axis, gather::batch_dims); }},
    {"CUMSUM", [](Members& m) { m.copy(cumsum::exclusive, cumsum::reverse); }},
    {"REVERSE_SEQUENCE",
     [](Members& m) { m.copy(reverse_sequence::sequence_axis, reverse_sequence::batch_axis); }},
    {"LSTM", [](Members& m) { cell(m).table.set(lstm::basic_kernel, m.next<int>() != 0); }},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", [](Members& m) { cell(m).copy(sequence_lstm::time_major); }},
    {"BIDIRECTIONAL_SEQUENCE_LSTM",
     [](Members& m) { cell(m).copy(bidirectional_lstm::merge_outputs, bidirectional_lstm::time_major); }},
    {"UNIDIRECTIONAL_SEQUENCE_RNN",
     [](Members& m) { m.copy(sequence_rnn::time_major, sequence_rnn::activation); }},
    {"BIDIRECTIONAL_SEQUENCE_RNN",
     [](Members& m) {
       m.copy(sequence_rnn::time_major, sequence_rnn::activation, sequence_rnn::merge_outputs);
     }},
    {"SVDF", [](Members& m) { m.copy(svdf::rank, svdf::activation); }},
    {"RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL",
     [](Members& m) {
       for (const auto seed : {random::seed, random::second_seed}) m.table.set(seed, m.next<int>());
     }},
    {"SOFTMAX", [](Members& m) { m.copy(softmax_beta); }},
    {"LEAKY_RELU", [](Members& m) { m.copy(leaky_relu_alpha); }},
    {"GELU", [](Members& m) { m.copy(gelu_approximate); }},
    {"MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
     [](Members& m) { m.copy(reduce_keep_dims); }},
    {"MIRROR_PAD",
     [](Members& m) {
       constexpr int symmetric = 2;
       m.table.set(mirror_pad_symmetric, m.next<int>() == symmetric);
     }},
    {"DEPTH_TO_SPACE SPACE_TO_DEPTH", [](Members& m) { m.copy(block_size); }},
    {"ONE_HOT", [](Members& m) { m.copy(one_hot_axis); }},
    {"PACK", [](Members& m) { m.skip_int().copy(pack_axis); }},
    {"UNPACK", [](Members& m) { m.skip_int().copy(unpack_axis); }},
    {"RESHAPE", [](Members& m) { m.copy(reshape_shape); }},
    {"SQUEEZE", [](Members& m) { m.copy(squeeze_axes); }},
    {"BUCKETIZE", bucketize},
    {"STABLEHLO_PAD",
     [](Members& m) {
       for (const auto field : {stablehlo_pad::before, stablehlo_pad::after, stablehlo_pad::between})
         m.table.set(field, first_of(m.next<Dimensions<std::int64_t>>(), m.rank));
     }},
    {"STABLEHLO_GATHER",
     [](Members& m) {
       using namespace stablehlo_gather;
       m.copy(window_axes, collapsed_axes, start_axes, start_vector_axis, slice_sizes);
     }},
};

const Translation* find_translation(std::string_view name) {
  const auto* found = std::ranges::find_if(
      translations, [&](const Translation& entry) { return onnx::has_word(entry.operators, name); });
  return found != std::end(translations) ? found : nullptr;
}

}  // namespace

bool can_write_options(std::string_view name) { return find_translation(name) != nullptr; }

flat::Reference write_options(flat::FlatWriter& writer, std::string_view name, const void* structure,
                              int rank) {
  Members members(writer, structure, rank);
  find_translation(name)->copy(members);
  return members.table.finish();
}

}  // namespace inlay::detail::hosts::litert

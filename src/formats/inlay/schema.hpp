#pragma once

#include <cstdint>

#include "src/formats/flat/flat_table.hpp"

// The FlatBuffers tables of the format, by field number; docs/file-format.md describes them. A number is
// never changed or used again, and a new field must mean what older files meant when it is absent.

namespace inlay::detail::store {

using tflite::Child;
using tflite::Children;
using tflite::FlatBuffer;
using tflite::FlatTable;
using tflite::List;
using tflite::Text;
using Integer = tflite::Scalar<std::int64_t>;
using Real = tflite::Scalar<float>;

namespace schema {

namespace pair {
inline constexpr Text key{0};
inline constexpr Text value{1};
}  // namespace pair

namespace blob {
inline constexpr Text name{0};
inline constexpr Integer offset{1};
inline constexpr Integer size{2};
}  // namespace blob

namespace about {
inline constexpr Text name{0};
inline constexpr Text format{1};
inline constexpr Children methods{2};
inline constexpr Integer default_method{3};
inline constexpr Children extra_files{4};  // blob
inline constexpr Text cache_name{5};
}  // namespace about

namespace method {
inline constexpr Text signature{0};
inline constexpr Children metadata{1};  // pair
inline constexpr Text refusal{2};
inline constexpr Integer only_default{3};
}  // namespace method

namespace portable {
inline constexpr Children graphs{0};
}  // namespace portable

namespace graph {
inline constexpr Children values{0};
inline constexpr Children nodes{1};
inline constexpr Children inputs{2};           // port
inline constexpr Children outputs{3};          // port
inline constexpr Children dimension_names{4};  // pair, with no value
inline constexpr Children initial_state{5};    // value
}  // namespace graph

namespace port {
inline constexpr Text name{0};
inline constexpr Integer value{1};
}  // namespace port

namespace value {
enum Elements : std::uint8_t { computed, stored, left_out };
inline constexpr Text name{0};
inline constexpr Integer type{1};
inline constexpr List<std::int64_t> shape{2};
inline constexpr Integer has_rank{3};
inline constexpr Child quantization{4};
inline constexpr Integer elements{5};
inline constexpr Integer offset{6};
}  // namespace value

namespace quantization {
inline constexpr List<float> scales{0};
inline constexpr List<std::int32_t> zero_points{1};
inline constexpr Integer axis{2};
inline constexpr Integer block{3};
}  // namespace quantization

namespace node {
inline constexpr Text name{0};
inline constexpr Text op{1};
inline constexpr Children fields{2};
inline constexpr List<std::int32_t> inputs{3};
inline constexpr List<std::int32_t> outputs{4};
}  // namespace node

namespace field {
inline constexpr Text name{0};
/// The number of the one field below that holds the value.
inline constexpr Integer kind{1};
inline constexpr Integer integer{2};
inline constexpr Real real{3};
inline constexpr Text text{4};
inline constexpr List<std::int64_t> integers{5};
inline constexpr Child graph{6};
}  // namespace field

// Only the build that wrote them reads these two, so they may change freely.

namespace prepared {
inline constexpr Text model{0};
inline constexpr Children files{2};  // pair
inline constexpr Child graph{3};
inline constexpr Children backends{4};
}  // namespace prepared

/// Also the root of an addition.
namespace backend {
inline constexpr Text id{0};
inline constexpr Text state{1};
inline constexpr Children packs{2};  // blob
inline constexpr Children items{3};  // blob
}  // namespace backend

}  // namespace schema

}  // namespace inlay::detail::store

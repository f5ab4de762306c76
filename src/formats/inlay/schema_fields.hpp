// Generated from schema/inlay.fbs by `./dev docs`.
#pragma once

#include "src/formats/flat/flat_table.hpp"

namespace inlay::detail::store::schema {

namespace about {
inline constexpr flat::Text cache_name{5};
inline constexpr flat::Scalar<std::int64_t> default_method{3};
inline constexpr flat::Children extra_files{4};
inline constexpr flat::Text format{1};
inline constexpr flat::Children methods{2};
inline constexpr flat::Text name{0};
}  // namespace about

namespace backend {
inline constexpr flat::Text id{0};
inline constexpr flat::Children items{3};
inline constexpr flat::Children packs{2};
inline constexpr flat::Text state{1};
}  // namespace backend

namespace blob {
inline constexpr flat::Text name{0};
inline constexpr flat::Scalar<std::int64_t> offset{1};
inline constexpr flat::Scalar<std::int64_t> size{2};
}  // namespace blob

namespace field {
inline constexpr flat::Child graph{6};
inline constexpr flat::Scalar<std::int64_t> integer{2};
inline constexpr flat::List<std::int64_t> integers{5};
inline constexpr flat::Scalar<std::int64_t> kind{1};
inline constexpr flat::Text name{0};
inline constexpr flat::Scalar<float> real{3};
inline constexpr flat::Text text{4};
}  // namespace field

namespace graph {
inline constexpr flat::Children dimension_names{4};
inline constexpr flat::Children initial_state{5};
inline constexpr flat::Children inputs{2};
inline constexpr flat::Children nodes{1};
inline constexpr flat::Children outputs{3};
inline constexpr flat::Children values{0};
}  // namespace graph

namespace method {
inline constexpr flat::Children metadata{1};
inline constexpr flat::Scalar<std::int64_t> only_default{3};
inline constexpr flat::Text refusal{2};
inline constexpr flat::Text signature{0};
}  // namespace method

namespace node {
inline constexpr flat::Children fields{2};
inline constexpr flat::List<std::int32_t> inputs{3};
inline constexpr flat::Text name{0};
inline constexpr flat::Text op{1};
inline constexpr flat::List<std::int32_t> outputs{4};
}  // namespace node

namespace pair {
inline constexpr flat::Text key{0};
inline constexpr flat::Text value{1};
}  // namespace pair

namespace port {
inline constexpr flat::Text name{0};
inline constexpr flat::Scalar<std::int64_t> value{1};
}  // namespace port

namespace portable {
inline constexpr flat::Children graphs{0};
}  // namespace portable

namespace prepared {
inline constexpr flat::Children backends{4};
inline constexpr flat::Child defaults{7};
inline constexpr flat::Children files{2};
inline constexpr flat::Child graph{3};
inline constexpr flat::Children metadata{6};
inline constexpr flat::Text model{0};
inline constexpr flat::Text signature{5};
}  // namespace prepared

namespace quantization {
inline constexpr flat::Scalar<std::int64_t> axis{2};
inline constexpr flat::Scalar<std::int64_t> block{3};
inline constexpr flat::List<float> scales{0};
inline constexpr flat::List<std::int32_t> zero_points{1};
}  // namespace quantization

namespace value {
inline constexpr flat::Scalar<std::int64_t> elements{5};
inline constexpr flat::Scalar<std::int64_t> has_rank{3};
inline constexpr flat::Text name{0};
inline constexpr flat::Scalar<std::int64_t> offset{6};
inline constexpr flat::Child quantization{4};
inline constexpr flat::List<std::int64_t> shape{2};
inline constexpr flat::Scalar<std::int64_t> type{1};
}  // namespace value

namespace elements {
inline constexpr std::int64_t computed = 0;
inline constexpr std::int64_t stored = 1;
inline constexpr std::int64_t left_out = 2;
}  // namespace elements

}  // namespace inlay::detail::store::schema

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include <inlay/detail/tensor/limits.hpp>

// The parts of onnx.proto that inference needs. Text and tensor data are views of the file.

namespace inlay::detail::onnx {

using Names = std::vector<std::string_view>;
using Integers = std::vector<std::int64_t>;

struct TensorProto {
  std::string_view name;
  std::int64_t type = 0;
  Integers dims;
  std::optional<std::string_view> raw;
  /// The whole message, for `stored_numbers`.
  std::string_view encoded;

  bool external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;

  /// Set if this tensor lists only the non-zero elements of one whose shape is `dense_dims`.
  std::unique_ptr<TensorProto> sparse_indices;
  Integers dense_dims;
};

/// The fields of a tensor that hold its elements where `raw` does not.
enum class NumberField : std::uint8_t { floats = 4, int32s = 5, int64s = 7, doubles = 10, uint64s = 11 };

/// Writes the low `width` bytes of each number in `field`, up to `capacity` numbers. Returns how many there
/// are.
std::size_t stored_numbers(const TensorProto& tensor, NumberField field, std::size_t width,
                           std::size_t capacity, void* out);

struct GraphProto;

enum class AttributeType : std::uint8_t {
  undefined,
  real,
  integer,
  text,
  tensor,
  graph,
  reals,
  integers,
  texts,
  other,
};

struct AttributeProto {
  std::string_view name;
  /// Inside a function: the caller's attribute that this one stands for.
  std::string_view reference;
  AttributeType type = AttributeType::undefined;
  float real = 0;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<float> reals;
  Integers integers;
  Names texts;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  std::string_view name;
  /// Empty for the default domain, however the file spells it.
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  Names inputs;
  Names outputs;
  std::vector<AttributeProto> attributes;
};

struct DimensionProto {
  std::int64_t size = -1;
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  /// What the value is, if it is declared as something other than a dense tensor.
  std::string_view other_kind;
  std::int64_t type = 0;
  std::optional<std::vector<DimensionProto>> shape;
};

struct GraphProto {
  std::string_view name;
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  /// The names that this graph, or one inside it, takes from the graphs around it. Sorted.
  Names captures;
};

/// Domains and their versions.
using Opsets = std::vector<std::pair<std::string_view, std::int64_t>>;

struct FunctionProto {
  std::string_view domain;
  std::string_view overload;
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  std::int64_t ir_version = 0;
  std::int64_t model_version = 0;
  std::string_view producer;
  std::string_view producer_version;
  std::string_view domain;
  std::string_view description;
  std::optional<GraphProto> graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;
  std::vector<std::pair<std::string_view, std::string_view>> metadata;
};

ModelProto decode_model(std::string_view file);
/// The external locations of the main graph's initializers, without decoding the rest.
std::set<std::string_view> initializer_locations(std::string_view file);

/// Every name that a node reads: its inputs, and what its subgraphs capture.
Names names_read(const NodeProto& node);

}  // namespace inlay::detail::onnx

#include "src/formats/onnx/proto.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_set>

#include <protozero/pbf_reader.hpp>

#include "src/formats/common/refusal.hpp"

namespace inlay::detail::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor data is used as the file stores it");

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// A field of the wrong wire type matches no case and is skipped, as Protocol Buffers prescribes.
constexpr std::uint32_t varint(std::uint32_t field) { return tag_and_type(field, pbf_wire_type::varint); }
constexpr std::uint32_t fixed32(std::uint32_t field) { return tag_and_type(field, pbf_wire_type::fixed32); }
constexpr std::uint32_t delimited(std::uint32_t field) {
  return tag_and_type(field, pbf_wire_type::length_delimited);
}

/// Two bytes of file can decode to a hundred of memory, so the entries of all lists are counted.
constexpr std::int64_t max_entries = 12 * max_nodes;

pbf_reader reader_of(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

std::string_view bytes_of(pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

std::string_view domain_of(pbf_reader& reader) {
  const std::string_view domain = bytes_of(reader);
  return domain == "ai.onnx" ? std::string_view() : domain;
}

void append_integers(pbf_reader& reader, Integers& list) {
  if (reader.wire_type() == pbf_wire_type::varint) return list.push_back(reader.get_int64());
  for (const std::int64_t number : reader.get_packed_int64()) list.push_back(number);
}

std::pair<std::string_view, std::string_view> key_and_value(pbf_reader reader) {
  std::pair<std::string_view, std::string_view> entry;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): entry.first = bytes_of(reader); break;
      case delimited(2): entry.second = bytes_of(reader); break;
      default: reader.skip();
    }
  }
  return entry;
}

Opsets::value_type opset(pbf_reader reader) {
  Opsets::value_type entry;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): entry.first = domain_of(reader); break;
      case varint(2): entry.second = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  return entry;
}

TensorProto tensor(std::string_view encoded) {
  TensorProto result{.encoded = encoded};
  for (pbf_reader reader = reader_of(encoded); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint(1):
      case delimited(1): append_integers(reader, result.dims); break;
      case varint(2): result.type = reader.get_int64(); break;
      case delimited(8): result.name = bytes_of(reader); break;
      case delimited(9): result.raw = bytes_of(reader); break;
      case delimited(13): {
        const auto [key, value] = key_and_value(reader.get_message());
        if (key == "location") result.location = value;
        if (key == "offset") result.offset = value;
        if (key == "length") result.length = value;
        break;
      }
      case varint(14): result.external = reader.get_int64() == 1; break;
      default: reader.skip();
    }
  }
  return result;
}

TensorProto sparse_tensor(pbf_reader reader) {
  std::string_view values;
  std::string_view indices;
  Integers dims;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case delimited(1): values = bytes_of(reader); break;
      case delimited(2): indices = bytes_of(reader); break;
      case varint(3):
      case delimited(3): append_integers(reader, dims); break;
      default: reader.skip();
    }
  }
  TensorProto result = tensor(values);
  result.sparse_indices = std::make_unique<TensorProto>(tensor(indices));
  result.dense_dims = std::move(dims);
  return result;
}

DimensionProto dimension(pbf_reader reader) {
  DimensionProto result;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): result.size = reader.get_int64(); break;
      case delimited(2): result.name = bytes_of(reader); break;
      default: reader.skip();
    }
  }
  return result;
}

AttributeType attribute_type(std::int64_t code) {
  constexpr std::int64_t sparse = 11;
  if (code == sparse) return AttributeType::tensor;
  const bool listed = code >= 0 && code < static_cast<std::int64_t>(AttributeType::other);
  return listed ? static_cast<AttributeType>(code) : AttributeType::other;
}

Names find_captures(const GraphProto& graph) {
  std::unordered_set<std::string_view> seen{""};
  for (const ValueInfoProto& input : graph.inputs) seen.insert(input.name);
  for (const TensorProto& initializer : graph.initializers) seen.insert(initializer.name);
  for (const NodeProto& node : graph.nodes) seen.insert(node.outputs.begin(), node.outputs.end());
  Names captures;
  const auto read = [&](std::string_view name) {
    if (seen.insert(name).second) captures.push_back(name);
  };
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : names_read(node)) read(name);
  }
  for (const ValueInfoProto& output : graph.outputs) read(output.name);
  std::sort(captures.begin(), captures.end());
  return captures;
}

class Decoder {
 public:
  ModelProto model(pbf_reader reader) {
    ModelProto result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case varint(1): result.ir_version = reader.get_int64(); break;
        case delimited(2): result.producer = bytes_of(reader); break;
        case delimited(3): result.producer_version = bytes_of(reader); break;
        case delimited(4): result.domain = bytes_of(reader); break;
        case varint(5): result.model_version = reader.get_int64(); break;
        case delimited(6): result.description = bytes_of(reader); break;
        case delimited(7): result.graph = graph(reader.get_message()); break;
        case delimited(8): append(result.opsets, opset(reader.get_message())); break;
        case delimited(14): append(result.metadata, key_and_value(reader.get_message())); break;
        case delimited(25): append(result.functions, function(reader.get_message())); break;
        default: reader.skip();
      }
    }
    return result;
  }

 private:
  template <class T>
  void append(std::vector<T>& list, T entry) {
    // Larger entries count for more.
    entries_ += 1 + static_cast<std::int64_t>(sizeof(T) / 64);
    if (entries_ > max_entries) over_limit("the model has too many nodes, attributes and names");
    list.push_back(std::move(entry));
  }

  void tensor_type(pbf_reader reader, ValueInfoProto& value) {
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case varint(1): value.type = reader.get_int64(); break;
        case delimited(2): {
          std::vector<DimensionProto>& dims = value.shape.emplace();
          pbf_reader shape = reader.get_message();
          while (shape.next(1, pbf_wire_type::length_delimited)) append(dims, dimension(shape.get_message()));
          break;
        }
        default: reader.skip();
      }
    }
  }

  void value_type(pbf_reader reader, ValueInfoProto& value) {
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): tensor_type(reader.get_message(), value); continue;
        case delimited(4): value.other_kind = "a sequence"; break;
        case delimited(5): value.other_kind = "a map"; break;
        case delimited(8): value.other_kind = "a sparse tensor"; break;
        case delimited(9): value.other_kind = "an optional"; break;
        default: break;
      }
      reader.skip();
    }
  }

  ValueInfoProto value_info(pbf_reader reader) {
    ValueInfoProto result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): result.name = bytes_of(reader); break;
        case delimited(2): value_type(reader.get_message(), result); break;
        default: reader.skip();
      }
    }
    return result;
  }

  std::shared_ptr<const GraphProto> subgraph(pbf_reader reader) {
    if (++depth_ > max_nesting) over_limit("subgraphs are nested more than ", max_nesting, " deep");
    auto result = std::make_shared<GraphProto>(graph(reader));
    result->captures = find_captures(*result);
    --depth_;
    return result;
  }

  AttributeProto attribute(pbf_reader reader) {
    AttributeProto result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): result.name = bytes_of(reader); break;
        case fixed32(2): result.real = reader.get_float(); break;
        case varint(3): result.integer = reader.get_int64(); break;
        case delimited(4): result.text = bytes_of(reader); break;
        case delimited(5): result.tensor = std::make_shared<TensorProto>(tensor(bytes_of(reader))); break;
        case delimited(6): result.graph = subgraph(reader.get_message()); break;
        case fixed32(7): result.reals.push_back(reader.get_float()); break;
        case delimited(7):
          for (const float number : reader.get_packed_float()) result.reals.push_back(number);
          break;
        case varint(8):
        case delimited(8): append_integers(reader, result.integers); break;
        case delimited(9): append(result.texts, bytes_of(reader)); break;
        case varint(20): result.type = attribute_type(reader.get_int64()); break;
        case delimited(21): result.reference = bytes_of(reader); break;
        case delimited(22):
          result.tensor = std::make_shared<TensorProto>(sparse_tensor(reader.get_message()));
          break;
        default: reader.skip();
      }
    }
    return result;
  }

  /// Counting is much faster than decoding, so a model with too many is refused at once.
  void count_nodes(pbf_reader reader, std::uint32_t field) {
    for (; reader.next(field, pbf_wire_type::length_delimited); reader.skip()) {
      if (++nodes_ > max_nodes) over_limit("the model has more than ", max_nodes, " nodes");
    }
  }

  NodeProto node(pbf_reader reader) {
    NodeProto result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): append(result.inputs, bytes_of(reader)); break;
        case delimited(2): append(result.outputs, bytes_of(reader)); break;
        case delimited(3): result.name = bytes_of(reader); break;
        case delimited(4): result.op_type = bytes_of(reader); break;
        case delimited(5): append(result.attributes, attribute(reader.get_message())); break;
        case delimited(7): result.domain = domain_of(reader); break;
        case delimited(8): result.overload = bytes_of(reader); break;
        default: reader.skip();
      }
    }
    return result;
  }

  GraphProto graph(pbf_reader reader) {
    count_nodes(reader, 1);
    GraphProto result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): append(result.nodes, node(reader.get_message())); break;
        case delimited(2): result.name = bytes_of(reader); break;
        case delimited(5): append(result.initializers, tensor(bytes_of(reader))); break;
        case delimited(11): append(result.inputs, value_info(reader.get_message())); break;
        case delimited(12): append(result.outputs, value_info(reader.get_message())); break;
        case delimited(15): append(result.initializers, sparse_tensor(reader.get_message())); break;
        default: reader.skip();
      }
    }
    return result;
  }

  FunctionProto function(pbf_reader reader) {
    count_nodes(reader, 7);
    FunctionProto result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case delimited(1): result.body.name = bytes_of(reader); break;
        case delimited(4): append(result.body.inputs, ValueInfoProto{bytes_of(reader)}); break;
        case delimited(5): append(result.body.outputs, ValueInfoProto{bytes_of(reader)}); break;
        case delimited(7): append(result.body.nodes, node(reader.get_message())); break;
        case delimited(9): append(result.opsets, opset(reader.get_message())); break;
        case delimited(10): result.domain = domain_of(reader); break;
        case delimited(11): append(result.defaults, attribute(reader.get_message())); break;
        case delimited(13): result.overload = bytes_of(reader); break;
        default: reader.skip();
      }
    }
    return result;
  }

  int depth_ = 0;
  std::int64_t nodes_ = 0;
  std::int64_t entries_ = 0;
};

}  // namespace

std::size_t stored_numbers(const TensorProto& tensor, NumberField field, std::size_t width,
                           std::size_t capacity, void* out) {
  const pbf_wire_type single = field == NumberField::floats    ? pbf_wire_type::fixed32
                               : field == NumberField::doubles ? pbf_wire_type::fixed64
                                                               : pbf_wire_type::varint;
  std::size_t count = 0;
  const auto put = [&](const void* numbers, std::size_t how_many) {
    if (count + how_many <= capacity) {
      std::memcpy(static_cast<std::byte*>(out) + count * width, numbers, how_many * width);
    }
    count += how_many;
  };
  for (pbf_reader reader = reader_of(tensor.encoded); reader.next(static_cast<std::uint32_t>(field));) {
    const bool packed = reader.wire_type() == pbf_wire_type::length_delimited;
    if (packed && single == pbf_wire_type::varint) {
      for (const std::uint64_t number : reader.get_packed_uint64()) put(&number, 1);
    } else if (packed) {
      const std::string_view bytes = bytes_of(reader);
      put(bytes.data(), bytes.size() / width);
    } else if (reader.wire_type() == single) {
      const std::uint64_t number = single == pbf_wire_type::fixed32   ? reader.get_fixed32()
                                   : single == pbf_wire_type::fixed64 ? reader.get_fixed64()
                                                                      : reader.get_uint64();
      put(&number, 1);
    } else {
      reader.skip();
    }
  }
  return count;
}

ModelProto decode_model(std::string_view file) { return Decoder().model(reader_of(file)); }

Names names_read(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (!attribute.graph) continue;
    names.insert(names.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
  }
  return names;
}

std::set<std::string_view> initializer_locations(std::string_view file) {
  constexpr auto message = pbf_wire_type::length_delimited;
  std::set<std::string_view> locations;
  for (pbf_reader model = reader_of(file); model.next(7, message);) {
    for (pbf_reader graph = model.get_message(); graph.next(5, message);) {
      for (pbf_reader tensor = graph.get_message(); tensor.next(13, message);) {
        const auto [key, value] = key_and_value(tensor.get_message());
        if (key == "location") locations.insert(value);
      }
    }
  }
  return locations;
}

}  // namespace inlay::detail::onnx

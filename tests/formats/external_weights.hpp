#pragma once

#include <protozero/pbf_writer.hpp>

#include "tests/cache/stored.hpp"

namespace inlay::test::external {

inline constexpr std::int64_t width = 16;

/// y = x * w + r, where `w` lies in another file, and `x` and `r` name their rows alike.
inline std::string model_with_external_weights(const std::string& weights_file = "weights") {
  using protozero::pbf_writer;
  std::string file;
  pbf_writer model(file);
  model.add_int64(1, 8);
  pbf_writer(model, 8).add_int64(2, 17);
  {
    pbf_writer graph(model, 7);
    const auto add_node = [&](const char* op, const char* left, const char* right, const char* result) {
      pbf_writer node(graph, 1);
      node.add_string(1, left);
      node.add_string(1, right);
      node.add_string(2, result);
      node.add_string(4, op);
    };
    const auto add_port = [&](protozero::pbf_tag_type field, const char* name) {
      pbf_writer port(graph, field);
      port.add_string(1, name);
      pbf_writer type(port, 2);
      pbf_writer tensor(type, 1);
      tensor.add_int32(1, 1);
      pbf_writer shape(tensor, 2);
      pbf_writer(shape, 1).add_string(2, "rows");
      pbf_writer(shape, 1).add_int64(1, width);
    };
    add_node("MatMul", "x", "w", "product");
    add_node("Add", "product", "r", "y");
    add_port(11, "x");
    add_port(11, "r");
    add_port(12, "y");
    pbf_writer weights(graph, 5);
    weights.add_int64(1, width);
    weights.add_int64(1, width);
    weights.add_int32(2, 1);
    weights.add_string(8, "w");
    weights.add_int32(14, 1);
    pbf_writer location(weights, 13);
    location.add_string(1, "location");
    location.add_string(2, weights_file);
  }
  return file;
}

/// With one row, `r` breaks what the rewrites assumed, and the model is imported again.
inline float weight_in_use(const Model& model, std::int64_t rows_of_r) {
  const std::vector<float> x(2 * width, 1.F / width);
  const std::vector<float> r(2 * width);
  const std::vector<AnyTensor> y = checked(
      model.run({{"x", TensorView(x.data(), {2, width})}, {"r", TensorView(r.data(), {rows_of_r, width})}}));
  return *y[0].as<float>().begin();
}

}  // namespace inlay::test::external

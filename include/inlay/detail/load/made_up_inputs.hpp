#pragma once

#include <algorithm>
#include <charconv>
#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <inlay/detail/api/model_info.hpp>
#include <inlay/detail/generate/decoder_ports.hpp>
#include <inlay/detail/generate/step_graph.hpp>
#include <inlay/detail/tensor/tensor.hpp>

// Inputs for timing a model of which nothing is known but its signature.

namespace inlay::detail {

using InputShapes = std::vector<std::pair<std::string, Shape>>;

/// Whether the runner feeds this input itself.
inline bool is_state(const ModelInfo& model, const std::string& name) {
  return std::any_of(model.state.begin(), model.state.end(),
                     [&](const StateInfo& carried) { return model.inputs[carried.input].name == name; });
}

inline std::string dimension_name(const PortInfo& port, int axis) {
  return axis < std::ssize(port.dimension_names) ? port.dimension_names[axis] : std::string();
}

/// One item of a usual size: a picture, a sentence or a frame of sound.
inline std::int64_t usual_size(const PortInfo& port, int axis) {
  if (axis == 0 || dimension_name(port, axis).find("batch") != std::string::npos) return 1;
  if (port.shape.rank() == 4) return 224;
  if (port.shape.rank() == 2) return is_float(port.type) ? 512 : 128;
  return 1;
}

/// A decoder's past before its first token. The present may know a size that the past only names.
inline Shape empty_past(const PortInfo& past, const PortInfo& present,
                        const std::map<std::string, std::int64_t>& sizes) {
  Shape shape = past.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (is_number(shape[axis])) continue;
    const auto size = sizes.find(dimension_name(past, axis));
    const bool is_told = axis < present.shape.rank() && is_number(present.shape[axis]);
    shape[axis] = size != sizes.end() ? size->second : is_told ? present.shape[axis] : axis == 0 ? 1 : 0;
  }
  return shape;
}

/// From text such as "[1, 8]".
inline Shape read_shape(std::string_view list) {
  Shape shape;
  const char* end = list.data() + list.size();
  for (const char* at = list.data(); at != end;) {
    std::int64_t dim = 0;
    const auto [next, error] = std::from_chars(at, end, dim);
    if (error == std::errc()) shape.push_back(dim);
    at = error == std::errc() ? next : at + 1;
  }
  return shape;
}

/// A shape for each of the model's inputs, with named dimensions agreeing. Of the `given` shapes of one
/// input, the first counts.
inline std::vector<Shape> made_up_shapes(const ModelInfo& model, const InputShapes& given) {
  const std::map<std::string_view, Shape> by_name(given.begin(), given.end());
  const std::map<std::string_view, std::string_view> metadata(model.metadata.begin(), model.metadata.end());
  std::map<std::string, std::int64_t> sizes;
  const auto learn = [&](const PortInfo& port, const Shape& shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (std::string name = dimension_name(port, axis); !name.empty())
        sizes.emplace(std::move(name), shape[axis]);
    }
  };
  const Result<DecoderPorts> decoder = find_decoder_ports(model.inputs, model.outputs);
  const auto make_up = [&](const PortInfo& port) {
    if (port.shape.is_static()) return port.shape;
    if (const auto known = by_name.find(port.name); known != by_name.end()) return known->second;
    // A TFLite file stores a shape for an input whose sizes may change.
    if (const auto stored = metadata.find("default_shape:" + port.name); stored != metadata.end())
      return read_shape(stored->second);
    const auto input = static_cast<std::size_t>(&port - model.inputs.data());
    if (decoder && decoder->roles[input] == InputRole::past && !port.name.starts_with(cache_prefix))
      return empty_past(port, model.outputs[decoder->presents[input]], sizes);
    Shape shape;
    for (int axis = 0; axis < port.shape.rank(); ++axis) {
      const auto size = sizes.find(dimension_name(port, axis));
      shape.push_back(is_number(port.shape[axis]) ? port.shape[axis]
                      : size != sizes.end()       ? size->second
                                                  : usual_size(port, axis));
    }
    return shape;
  };
  for (const PortInfo& port : model.inputs) {
    if (const auto known = by_name.find(port.name); known != by_name.end()) learn(port, known->second);
  }
  std::vector<Shape> shapes;
  for (const PortInfo& port : model.inputs) learn(port, shapes.emplace_back(make_up(port)));
  return shapes;
}

/// Floats in [0, 1) and bytes at random. Wider integers are 1, which suits indices, masks and sizes alike.
inline void fill_made_up(AnyTensor& tensor, std::minstd_rand& random) {
  visit_type(tensor.type(), [&]<class T>(T) {
    for (T& element : tensor.as<T>()) {
      if constexpr (!std::is_integral_v<T>) {
        element = static_cast<T>(static_cast<float>(random() % 1024) / 1024);
      } else if constexpr (sizeof(T) == 1 && !std::is_same_v<T, bool>) {
        element = static_cast<T>(random());
      } else {
        element = 1;
      }
    }
  });
}

}  // namespace inlay::detail

#pragma once

#include <algorithm>
#include <charconv>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <inlay/runtime/model_info.hpp>
#include <inlay/tensor/tensor.hpp>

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

/// The size that a known shape gives a named dimension, or `unknown_dim`.
inline std::int64_t size_elsewhere(const std::string& name, const ModelInfo& model,
                                   const InputShapes& known) {
  if (name.empty()) return unknown_dim;
  for (const auto& [input, shape] : known) {
    for (const PortInfo& port : model.inputs) {
      for (int axis = 0; input == port.name && axis < shape.rank(); ++axis) {
        if (dimension_name(port, axis) == name) return shape[axis];
      }
    }
  }
  return unknown_dim;
}

/// One item of a usual size: a picture, a sentence or a frame of sound.
inline std::int64_t usual_size(const PortInfo& port, int axis) {
  if (axis == 0 || dimension_name(port, axis).find("batch") != std::string::npos) return 1;
  if (port.shape.rank() == 4) return 224;
  if (port.shape.rank() == 2) return is_float(port.type) ? 512 : 128;
  return 1;
}

/// The shape that a TFLite file stores for an input whose sizes may change, from text such as "[1, 8]".
inline std::optional<Shape> stored_shape(const PortInfo& port, const ModelInfo& model) {
  for (const auto& [key, list] : model.metadata) {
    if (key != "default_shape:" + port.name) continue;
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
  return {};
}

inline Shape made_up_shape(const PortInfo& port, const ModelInfo& model, const InputShapes& known) {
  if (port.shape.is_static()) return port.shape;
  for (const auto& [name, shape] : known) {
    if (name == port.name) return shape;
  }
  if (const auto stored = stored_shape(port, model)) return *stored;
  Shape shape;
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    std::int64_t dim = port.shape[axis];
    if (!is_number(dim)) dim = size_elsewhere(dimension_name(port, axis), model, known);
    shape.push_back(is_number(dim) ? dim : usual_size(port, axis));
  }
  return shape;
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

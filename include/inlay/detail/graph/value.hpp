#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <inlay/detail/tensor/quantization.hpp>
#include <inlay/detail/tensor/view.hpp>

namespace inlay {

using ValueId = std::int32_t;
using NodeId = std::int32_t;

/// An optional input or output that is absent.
inline constexpr ValueId no_value = -1;
inline constexpr NodeId no_node = -1;

/// One element of a small integer tensor that is only partly known, such as the result of ShapeOf.
struct SymbolicElement {
  bool known = false;
  /// The element if known; otherwise the dimension that it equals: a name, or `unknown_dim`.
  std::int64_t value = unknown_dim;
};

/// What is known about a tensor.
struct TensorInfo {
  DataType type = DataType::f32;
  Shape shape;
  /// Null unless the integers stand for real numbers.
  std::shared_ptr<const Quantization> quantization;
  /// Dense elements, aligned to their type, where they are known; never null for a known empty tensor.
  std::shared_ptr<const void> data;
  /// Where `data` is null: what shape rules could tell about the elements of a small integer tensor.
  std::shared_ptr<const std::vector<SymbolicElement>> elements;

  bool is_constant() const { return data != nullptr; }
  bool is_quantized() const { return quantization != nullptr; }
  /// The type that the value means: f32 if it is quantised.
  DataType real_type() const { return quantization ? DataType::f32 : type; }

  template <class T>
  const T* as() const {
    return static_cast<const T*>(data.get());
  }
  AnyView view() const { return {type, shape, data.get()}; }
  /// The elements of a constant of any type, converted.
  std::vector<std::int64_t> integers() const;
  double real(std::int64_t index = 0) const { return element_as_double(type, data.get(), index); }
};

struct Value : TensorInfo {
  std::string name;
};

}  // namespace inlay

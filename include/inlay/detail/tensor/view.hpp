#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include <inlay/detail/tensor/data_type.hpp>
#include <inlay/detail/tensor/shape.hpp>

namespace inlay {

/// Dense, row-major elements that belong to someone else. `T` may be const.
template <class T>
class TensorView {
 public:
  TensorView() = default;
  TensorView(T* data, const Shape& shape) : data_(data), shape_(shape) {}
  operator TensorView<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data_, shape_};
  }

  T* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  std::size_t size() const { return static_cast<std::size_t>(shape_.count()); }
  T* begin() const { return data_; }
  T* end() const { return data_ + size(); }
  T& operator[](std::size_t index) const { return data_[index]; }

  /// The element at one index per axis.
  template <class... Indices>
  T& operator()(Indices... indices) const {
    std::int64_t flat = 0;
    [[maybe_unused]] int axis = 0;
    ((flat = flat * shape_[axis++] + static_cast<std::int64_t>(indices)), ...);
    return data_[flat];
  }

 private:
  T* data_ = nullptr;
  Shape shape_{0};
};

/// A view whose element type is data. `Void` is `void` or `const void`.
template <class Void>
struct UntypedView {
  DataType type = DataType::f32;
  Shape shape{0};
  Void* data = nullptr;

  UntypedView() = default;
  UntypedView(DataType element_type, const Shape& dims, Void* elements)
      : type(element_type), shape(dims), data(elements) {}
  template <class T>
    requires std::is_convertible_v<T*, Void*>
  UntypedView(const TensorView<T>& view) : type(data_type_of<T>), shape(view.shape()), data(view.data()) {}
  template <class Other>
    requires(!std::is_same_v<Other, Void> && std::is_convertible_v<Other*, Void*>)
  UntypedView(const UntypedView<Other>& view) : type(view.type), shape(view.shape), data(view.data) {}

  std::size_t bytes() const { return static_cast<std::size_t>(shape.count()) * size_of(type); }

  /// The elements as `T`; an empty view if that is not their type.
  template <class T>
  auto as() const {
    using Element = std::conditional_t<std::is_const_v<Void>, const T, T>;
    if (type != data_type_of<T>) return TensorView<Element>();
    return TensorView<Element>(static_cast<Element*>(data), shape);
  }
};

using AnyView = UntypedView<const void>;
using AnyMutableView = UntypedView<void>;

}  // namespace inlay

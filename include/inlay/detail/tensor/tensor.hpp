#pragma once

#include <cstring>
#include <memory>
#include <utility>

#include <inlay/detail/memory/allocator.hpp>
#include <inlay/detail/tensor/view.hpp>
#include <inlay/result.hpp>

namespace inlay {

/// Dense, row-major elements in memory from `Policy`. Moves, and does not copy.
template <class T, AllocatorPolicy Policy = HeapAllocator>
class Tensor {
 public:
  /// Zero-filled. If the shape is not static or memory runs out, the tensor is left without elements and
  /// allocated() is false.
  explicit Tensor(const Shape& shape, Policy policy = Policy()) : policy_(std::move(policy)) {
    const auto bytes = byte_size(data_type_of<T>, shape);
    void* block = bytes ? policy_.allocate(*bytes + host_alignment, host_alignment) : nullptr;
    if (block == nullptr) return;
    std::memset(block, 0, *bytes);
    view_ = {static_cast<T*>(block), shape};
  }
  template <detail::IntegerList Dims>
  explicit Tensor(const Dims& dims, Policy policy = Policy()) : Tensor(Shape(dims), std::move(policy)) {}
  explicit Tensor(std::initializer_list<std::int64_t> dims) : Tensor(Shape(dims)) {}

  Tensor(Tensor&& other) noexcept
      : policy_(std::move(other.policy_)), view_(std::exchange(other.view_, {})) {}
  Tensor& operator=(Tensor&& other) noexcept {
    std::swap(policy_, other.policy_);
    std::swap(view_, other.view_);
    return *this;
  }
  ~Tensor() {
    if (allocated()) policy_.deallocate(data(), size() * sizeof(T) + host_alignment, host_alignment);
  }

  bool allocated() const { return view_.data() != nullptr; }
  const Shape& shape() const { return view_.shape(); }
  std::size_t size() const { return view_.size(); }

  T* data() { return view_.data(); }
  const T* data() const { return view_.data(); }
  T* begin() { return view_.begin(); }
  T* end() { return view_.end(); }
  const T* begin() const { return view_.begin(); }
  const T* end() const { return view_.end(); }
  T& operator[](std::size_t index) { return view_[index]; }
  const T& operator[](std::size_t index) const { return view_[index]; }
  template <class... Indices>
  T& operator()(Indices... indices) {
    return view_(indices...);
  }
  template <class... Indices>
  const T& operator()(Indices... indices) const {
    return view_(indices...);
  }

  TensorView<T> view() { return view_; }
  TensorView<const T> view() const { return view_; }
  operator AnyView() const { return view_; }
  operator AnyMutableView() { return view_; }

 private:
  [[no_unique_address]] Policy policy_;
  TensorView<T> view_;
};

/// A view that keeps its tensor's elements alive, so that it can be taken of a temporary.
template <class T>
class SharedView : public TensorView<T> {
 public:
  SharedView(const TensorView<T>& view = {}, std::shared_ptr<void> owner = nullptr)
      : TensorView<T>(view), owner_(std::move(owner)) {}

 private:
  std::shared_ptr<void> owner_;
};

namespace detail {
class Bindings;
}

/// A tensor whose element type is data, as a loaded model's are. Copies share the elements.
class AnyTensor {
 public:
  AnyTensor() = default;
  /// The elements are not initialised.
  static Result<AnyTensor> create(DataType type, const Shape& shape, const Allocator& allocator = {});
  static Result<AnyTensor> copy_of(const AnyView& source, const Allocator& allocator = {});

  DataType type() const { return view_.type; }
  const Shape& shape() const { return view_.shape; }
  std::size_t bytes() const { return view_.bytes(); }
  void* data() { return view_.data; }
  const void* data() const { return view_.data; }

  /// The elements as `T`; an empty view if that is not their type.
  template <class T>
  SharedView<T> as() {
    return {view_.as<T>(), storage_};
  }
  template <class T>
  SharedView<const T> as() const {
    return {view_.as<T>(), storage_};
  }
  operator AnyView() const { return view_; }
  operator AnyMutableView() { return view_; }

  /// Keeps the elements alive, and points at them.
  const std::shared_ptr<void>& storage() const { return storage_; }

 private:
  friend class detail::Bindings;

  AnyMutableView view_;
  std::shared_ptr<void> storage_;
};

}  // namespace inlay

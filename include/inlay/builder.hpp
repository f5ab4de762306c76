#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/detail/tensor/tensor.hpp>
#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/image.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay {

/// A value of a graph under construction, whose elements are `T`. Valid while its Builder lives.
template <class T>
class Expression {
 public:
  Expression(GraphBuilder& graph, ValueId id) : graph_(&graph), id_(id) {}

  GraphBuilder& graph() const { return *graph_; }
  ValueId id() const { return id_; }
  Shape shape() const { return (*graph_)[id_].shape; }

  /// Any operator, with this as its first input. The graph is refused if the result's elements are not `Out`.
  template <class Out = T>
  Expression<Out> apply(const Op& op, std::vector<ValueId> other_inputs = {}) const {
    other_inputs.insert(other_inputs.begin(), id_);
    const ValueId result = graph_->add(op, other_inputs);
    if (const DataType type = (*graph_)[result].type; type != data_type_of<Out>) {
      graph_->refuse(
          fail(ErrorCode::invalid_argument, op.label(), " gives ", type, ", not ", data_type_of<Out>));
    }
    return {*graph_, result};
  }

  /// The id of an operand, which must belong to the same graph.
  template <class Other>
  ValueId operand(const Expression<Other>& other) const {
    if (&other.graph() == graph_) return other.id();
    return graph_->refuse(fail(ErrorCode::invalid_argument, "an operand belongs to another builder"));
  }

 private:
  GraphBuilder* graph_;
  ValueId id_;
};

/// Builds a graph in code with element types checked by the compiler. Shapes are checked as nodes are added,
/// and the first error comes back from finish(). Images are channels-last.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// A size that is chosen at each run, for use in the shapes of inputs.
  std::int64_t dimension(std::string_view name) { return graph_.dimension(name); }

  template <class T>
  Expression<T> input(std::string name, const Shape& shape) {
    return {graph_, graph_.input(std::move(name), data_type_of<T>, shape)};
  }

  /// Copies the elements.
  template <class T>
  Expression<std::remove_const_t<T>> constant(const TensorView<T>& tensor) {
    return {graph_, graph_.constant(AnyView(tensor))};
  }
  template <class T, class Policy>
  Expression<T> constant(const Tensor<T, Policy>& tensor) {
    return constant(tensor.view());
  }
  template <class T>
  Expression<T> constant(const Shape& shape, std::initializer_list<T> elements) {
    if (byte_size(data_type_of<T>, shape) == elements.size() * sizeof(T))
      return constant(TensorView(elements.begin(), shape));
    return {graph_, graph_.refuse(
                        fail(ErrorCode::invalid_argument, elements.size(), " elements do not fill ", shape))};
  }

  template <class T>
  void output(std::string name, const Expression<T>& value) {
    graph_.output(std::move(name), Expression<T>(graph_, no_value).operand(value));
  }

  /// The graph so far, for Runtime::load.
  Result<Graph> finish() const { return GraphBuilder(graph_).finish(); }

 private:
  GraphBuilder graph_;
};

namespace detail {

/// An expression of `T`, or a number that can stand for one.
template <class Operand, class T>
concept OperandOf = std::same_as<Operand, Expression<T>> || std::is_arithmetic_v<Operand>;

template <class Out, class T, OperandOf<T> Operand>
Expression<Out> combine(BinaryFunction function, const Expression<T>& a, const Operand& b) {
  if constexpr (std::is_arithmetic_v<Operand>) {
    return a.template apply<Out>(op::Binary{function, {}},
                                 {a.graph().scalar(data_type_of<T>, static_cast<double>(b))});
  } else {
    return a.template apply<Out>(op::Binary{function, {}}, {a.operand(b)});
  }
}

template <class Out, class T, class Number>
  requires std::is_arithmetic_v<Number>
Expression<Out> combine(BinaryFunction function, Number a, const Expression<T>& b) {
  return combine<Out>(function,
                      Expression<T>(b.graph(), b.graph().scalar(data_type_of<T>, static_cast<double>(a))), b);
}

template <class A, class B>
struct SharedElement {};
template <class T, OperandOf<T> B>
struct SharedElement<Expression<T>, B> {
  using Type = T;
};
template <class A, class T>
  requires std::is_arithmetic_v<A>
struct SharedElement<A, Expression<T>> {
  using Type = T;
};

/// The element type of two operands, of which at least one is an expression.
template <class A, class B>
using ElementOf = typename SharedElement<A, B>::Type;

}  // namespace detail

// Element-wise operators broadcast as NumPy does, and take a number on either side.

template <class A, class B, class T = detail::ElementOf<A, B>>
Expression<T> operator+(const A& a, const B& b) {
  return detail::combine<T>(BinaryFunction::add, a, b);
}
template <class A, class B, class T = detail::ElementOf<A, B>>
Expression<T> operator-(const A& a, const B& b) {
  return detail::combine<T>(BinaryFunction::sub, a, b);
}
template <class A, class B, class T = detail::ElementOf<A, B>>
Expression<T> operator*(const A& a, const B& b) {
  return detail::combine<T>(BinaryFunction::mul, a, b);
}
template <class A, class B, class T = detail::ElementOf<A, B>>
Expression<T> operator/(const A& a, const B& b) {
  return detail::combine<T>(BinaryFunction::div, a, b);
}
template <class A, class B, class = detail::ElementOf<A, B>>
Expression<bool> operator<(const A& a, const B& b) {
  return detail::combine<bool>(BinaryFunction::less, a, b);
}
template <class A, class B, class = detail::ElementOf<A, B>>
Expression<bool> operator>(const A& a, const B& b) {
  return detail::combine<bool>(BinaryFunction::greater, a, b);
}

template <class T>
Expression<T> operator-(const Expression<T>& x) {
  return x.apply(op::Unary{{UnaryFunction::neg}});
}
template <class T>
Expression<T> relu(const Expression<T>& x) {
  return x.apply(op::Unary{Activation::relu()});
}
template <class T>
Expression<T> sigmoid(const Expression<T>& x) {
  return x.apply(op::Unary{{UnaryFunction::sigmoid}});
}
template <class T>
Expression<T> tanh(const Expression<T>& x) {
  return x.apply(op::Unary{{UnaryFunction::tanh}});
}
template <class T>
Expression<T> gelu(const Expression<T>& x) {
  return x.apply(op::Unary{{UnaryFunction::gelu}});
}
template <class T>
Expression<T> softmax(const Expression<T>& x, std::int64_t axis = -1) {
  return x.apply(op::Softmax{axis});
}

template <class To, class T>
Expression<To> cast(const Expression<T>& x) {
  return x.template apply<To>(op::Cast{data_type_of<To>});
}
template <class T>
Expression<T> where(const Expression<bool>& condition, const Expression<T>& if_true,
                    const Expression<T>& if_false) {
  return condition.apply<T>(op::Where{}, {condition.operand(if_true), condition.operand(if_false)});
}

template <class T>
Expression<T> matmul(const Expression<T>& a, const Expression<T>& b) {
  return a.apply(op::MatMul{}, {a.operand(b)});
}
/// x is [N, spatial..., C] and the filter [output, spatial..., C / groups].
template <class T>
Expression<T> conv(const Expression<T>& x, const Expression<T>& filter, const Window& window = {},
                   std::int64_t groups = 1) {
  return x.apply(op::Conv{window, groups, op::FilterLayout::ohwi, {}}, {x.operand(filter)});
}
template <class T>
Expression<T> max_pool(const Expression<T>& x, const std::vector<std::int64_t>& kernel,
                       const Window& window = {}) {
  return x.apply(op::Pool{op::PoolFunction::max, kernel, window});
}

template <class T>
Expression<T> sum(const Expression<T>& x, const std::vector<std::int64_t>& axes, bool keep_dims = false) {
  return x.apply(op::Reduce{op::ReduceFunction::sum, keep_dims}, {x.graph().integers(axes)});
}
template <class T>
Expression<T> mean(const Expression<T>& x, const std::vector<std::int64_t>& axes, bool keep_dims = false) {
  return x.apply(op::Reduce{op::ReduceFunction::mean, keep_dims}, {x.graph().integers(axes)});
}

/// One size may be -1, and a 0 keeps x's.
template <class T>
Expression<T> reshape(const Expression<T>& x, const std::vector<std::int64_t>& sizes) {
  return x.apply(op::Reshape{}, {x.graph().integers(sizes)});
}
template <class T>
Expression<T> transpose(const Expression<T>& x, const std::vector<std::int64_t>& permutation) {
  return x.apply(op::Transpose{permutation});
}
template <class T>
Expression<T> concat(const Expression<T>& a, const Expression<T>& b, std::int64_t axis) {
  return a.apply(op::Concat{axis}, {a.operand(b)});
}

}  // namespace inlay

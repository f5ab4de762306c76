#pragma once

#include <initializer_list>
#include <limits>
#include <optional>
#include <type_traits>

#include <inlay/detail/infer/graph_builder.hpp>
#include <inlay/ops/functions.hpp>
#include <inlay/ops/reduce.hpp>

#include "src/formats/common/refusal.hpp"

// The vocabulary that lowerings are written in. Each function adds nodes to the graph of its operands, and
// throws a Refusal if the builder rejects them. Sizes are int64 lists, so that one formula serves dimensions
// that are numbers, which the builder folds, and those that are not. Negative axes count from the end.

namespace inlay::detail::importing {

using Integers = std::vector<std::int64_t>;

/// A value in a graph under construction, or an absent optional one.
class Term {
 public:
  Term() = default;
  Term(GraphBuilder& builder, ValueId id);

  explicit operator bool() const { return builder_ != nullptr; }
  /// Refuses a term that is absent, as does everything below.
  GraphBuilder& builder() const;
  ValueId id() const { return id_; }

  /// Valid until the next value is added.
  const Value& info() const { return builder()[id_]; }
  DataType type() const { return info().type; }
  Shape shape() const { return info().shape; }
  bool is_constant() const { return info().is_constant(); }
  bool is_quantized() const { return info().is_quantized(); }
  StoredAs form() const { return {info().type, info().quantization}; }
  bool has_rank() const { return info().shape.has_rank(); }
  /// Refuses a tensor whose rank is not known.
  int rank() const;
  /// Refuses a tensor that is known to have another rank.
  void expect_rank(int expected, const char* role) const;
  /// An axis, checked and counted from the start.
  int axis(std::int64_t given) const;
  /// A dimension if it is a number; otherwise `unknown_dim`.
  std::int64_t size(std::int64_t along) const;
  /// The number of elements, or `unknown_dim`.
  std::int64_t elements() const;
  /// The first element, as an integer, if it is a constant.
  std::optional<std::int64_t> known() const;

  // Constants in the same graph.
  Term number(double value) const { return number(info().real_type(), value); }
  Term number(DataType of_type, double value) const;
  Term list(const Integers& values) const;
  Term list(std::initializer_list<std::int64_t> values) const;
  Term floats(const std::vector<float>& values, const Shape& of_shape) const;

 private:
  GraphBuilder* builder_ = nullptr;
  ValueId id_ = no_value;
};

using Terms = std::vector<Term>;

/// A term, or a number that takes the type of the terms around it.
struct Operand {
  Operand(const Term& value) : term(value) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number value) : number(static_cast<double>(value)) {}

  Term term;
  double number = 0;
};

inline constexpr std::int64_t to_end = std::numeric_limits<std::int64_t>::max();
inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// At least one input must be present.
Term emit(const Op& op, const Terms& inputs);
Term emit(const Op& op, const Terms& inputs, const StoredAs& stored);
Terms emit_many(const Op& op, const Terms& inputs, int count);

// Arithmetic.
Term unary(UnaryFunction function, const Term& x, float alpha = 0, float beta = 0);
/// x itself, if the function is the identity.
Term activated(const Term& x, const Activation& function);
Term binary(BinaryFunction function, const Operand& a, const Operand& b);
Term operator+(const Operand& a, const Operand& b);
Term operator-(const Operand& a, const Operand& b);
Term operator*(const Operand& a, const Operand& b);
Term operator/(const Operand& a, const Operand& b);
Term operator%(const Operand& a, const Operand& b);
Term less(const Operand& a, const Operand& b);
Term less_equal(const Operand& a, const Operand& b);
Term equal(const Operand& a, const Operand& b);
Term both(const Term& a, const Term& b);
Term minimum(const Operand& a, const Operand& b);
Term maximum(const Operand& a, const Operand& b);
Term where(const Term& condition, const Operand& if_true, const Operand& if_false);
Term cast(const Term& x, DataType type);
/// x as f32 or f64, for a formula whose steps must not round to x's own type.
Term widened(const Term& x);
/// `x + addend`, or x if the addend is absent.
Term plus_optional(const Term& x, const Term& addend);
/// `x * factor`, or x if the factor is 1.
Term scaled(const Term& x, double factor);
Term reduce(op::ReduceFunction function, const Term& x, const Term& axes, bool keep_dims = true);
// Along one axis, which is kept.
Term sum_along(const Term& x, std::int64_t axis);
Term largest_along(const Term& x, std::int64_t axis);
Term smallest_along(const Term& x, std::int64_t axis);
Term matmul(const Term& a, const Term& b, bool transpose_b = false, const Term& bias = {});

// Sizes.
Term dims(const Term& x, std::int64_t first = 0, std::int64_t last = to_end);
Term dim(const Term& x, std::int64_t axis);
/// The product of a list, as a list of one.
Term product(const Term& list);
/// Joins numbers and int64 lists into a list in the graph of `context`.
Term join(const Term& context, const std::vector<Operand>& pieces);
/// Entry `index` of a list, as a list of one.
Term entry(const Term& list, std::int64_t index);
/// 0, 1, ..., count - 1, in the type of `count`.
Term range(const Term& count);
/// first, first + 1, ..., last - 1.
Integers axis_range(std::int64_t first, std::int64_t last);
/// The axes of x from `first` on.
Term axes_from(const Term& x, std::int64_t first);

// Movement.
Term reshape(const Term& x, const std::vector<Operand>& sizes);
Term as_scalar(const Term& x);
Term as_list(const Term& x);
/// The matrix whose rows run over the axes of x from `axis` on.
Term flatten(const Term& x, std::int64_t axis);
/// Shapes a list so that it broadcasts along one axis of x.
Term along_axis(const Term& list, const Term& x, std::int64_t axis);
Term squeeze(const Term& x, const Integers& axes);
Term unsqueeze(const Term& x, const Integers& axes);
Term transpose(const Term& x, const Integers& permutation);
/// Takes one axis of a tensor of `rank` dimensions out, and puts it back at another place.
Term move_axis(const Term& x, int rank, int from, int to);
Term expand(const Term& x, const std::vector<Operand>& sizes);
Term concat(const Terms& parts, std::int64_t axis);
Term slice(const Term& x, std::int64_t axis, const Operand& start, const Operand& end,
           const Operand& step = 1);
/// Along several axes at once. Without steps, they are all 1.
Term slice_axes(const Term& x, const Integers& axes, const std::vector<Operand>& starts,
                const std::vector<Operand>& ends, const Integers& steps = {});
Term gather(const Term& x, const Term& indices, std::int64_t axis = 0);
/// The slice at one index, without its axis.
Term pick(const Term& x, std::int64_t axis, std::int64_t index);
/// Pads with `value`, or zeros, by int64 lists with an entry per axis. Negative counts crop.
Term pad(const Term& x, const Operand& before, const Operand& after, const Term& value = {});
/// The same along one axis.
Term pad_axis(const Term& x, std::int64_t axis, const Operand& before, const Operand& after,
              const Term& value = {});

// The same for lists in braces. With no vector to build and destroy at each call, the importers are smaller.
Term emit(const Op& op, std::initializer_list<Term> inputs);
Term join(const Term& context, std::initializer_list<Operand> pieces);
Term reshape(const Term& x, std::initializer_list<Operand> sizes);
Term expand(const Term& x, std::initializer_list<Operand> sizes);
Term concat(std::initializer_list<Term> parts, std::int64_t axis);
Term squeeze(const Term& x, std::initializer_list<std::int64_t> axes);
Term unsqueeze(const Term& x, std::initializer_list<std::int64_t> axes);
Term transpose(const Term& x, std::initializer_list<std::int64_t> permutation);

}  // namespace inlay::detail::importing

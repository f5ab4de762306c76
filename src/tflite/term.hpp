#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include <inlay/graph/graph_builder.hpp>
#include <inlay/ops/functions.hpp>

namespace inlay::detail::tflite {

struct Operand;
using Axes = std::vector<std::int64_t>;
/// Numbers and int64 lists, to be joined into one list.
using Sizes = std::vector<Operand>;

/// As a slice's bound, past the end of any axis. A double holds it exactly.
inline constexpr std::int64_t far_end = std::int64_t{1} << 62;

/// A value in a builder, so that lowerings read like formulas. Sizes are terms too, which makes one lowering
/// serve fixed and changing shapes: the builder folds whatever is known. Errors stick in the builder.
class Term {
 public:
  Term() = default;
  Term(GraphBuilder& builder, ValueId id) : builder_(&builder), id_(id) {}

  /// False for an optional input that is absent.
  explicit operator bool() const { return id_ != no_value; }
  ValueId id() const { return id_; }
  GraphBuilder& builder() const { return *builder_; }

  /// Valid until the next value is added.
  const TensorInfo& info() const { return (*builder_)[id_]; }
  Shape shape() const { return info().shape; }
  int rank() const { return info().shape.rank(); }
  /// A dimension, or `unknown_dim` if there is no such axis. Negative axes count from the end.
  std::int64_t dim(int axis) const;
  DataType type() const { return info().type; }
  StoredAs form() const { return {info().type, info().quantization}; }
  bool is_constant() const { return info().is_constant(); }
  bool is_quantized() const { return info().is_quantized(); }
  /// An element of an integer tensor, if it is known now.
  std::optional<std::int64_t> known(std::int64_t index = 0) const;

  // New constants in the same builder.
  Term scalar(double number, DataType type) const;
  /// Of this term's real type.
  Term scalar(double number) const { return scalar(number, info().real_type()); }
  Term floats(const std::vector<float>& elements, const Shape& shape) const;
  Term integers(const Axes& list) const;
  Term list(const Sizes& sizes) const;

  /// A list of one.
  Term size(int axis) const;
  /// The sizes of axes [first, last).
  Term sizes(std::int64_t first = 0, std::int64_t last = far_end) const;
  /// An element of a list, as a list of one.
  Term at(std::int64_t index) const;
  /// 0, 1, ... up to this count, as int64.
  Term iota() const;

  Term reshape(const Sizes& sizes) const;
  Term flatten() const;
  Term squeeze(const Axes& axes) const;
  Term unsqueeze(const Axes& axes) const;
  Term transpose(const Axes& permutation) const;
  Term expand(const Sizes& sizes) const;
  Term slice(const Axes& axes, const Sizes& starts, const Sizes& ends, const Axes& steps = {}) const;
  Term slice(int axis, const Operand& start, const Operand& end) const;
  /// `pads` lists the cells before each axis, then those after each.
  Term pad(const Sizes& pads, const Term& value) const;
  Term pad(const Sizes& pads) const { return pad(pads, Term()); }
  Term gather(const Term& indices, int axis = 0) const;
  Term gather_elements(const Term& indices, int axis) const;

  Term cast(DataType to) const;
  Term reinterpret(const StoredAs& form) const;
  /// The stored integers, without their quantisation.
  Term plain() const { return reinterpret({type()}); }
  /// Dequantised, if it is quantised.
  Term real() const;
  /// The same numbers in another stored form. Plain integers are taken as already stored.
  Term convert(const StoredAs& form) const;

  Term apply(const Activation& function) const;
  Term apply(UnaryFunction function) const { return apply(Activation{function}); }
  /// These keep the reduced axis.
  Term sum(int axis) const;
  Term largest(int axis) const;
  Term smallest(int axis) const;

 private:
  GraphBuilder* builder_ = nullptr;
  ValueId id_ = no_value;
};

/// A term, or a number that takes the type of the term it meets.
struct Operand {
  Operand(const Term& given) : term(given), is_number(false) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number given) : number(static_cast<double>(given)) {}

  Term term;
  double number = 0;
  bool is_number = true;
};

/// Adds a node to the builder of its first input. `form` matters only if it is quantised.
Term emit(const Op& op, const std::vector<Term>& inputs, const StoredAs& form = {});
std::vector<Term> emit_many(const Op& op, const std::vector<Term>& inputs, int count);

Term concat(const std::vector<Term>& parts, int axis);
/// a times b, or times the transpose of b, plus a bias.
Term matmul(const Term& a, const Term& b, bool transpose_b = false, const Term& bias = {});

// In all of these, at least one of a and b is a term.
Term where(const Term& condition, const Operand& a, const Operand& b);
Term combine(BinaryFunction function, const Operand& a, const Operand& b);

inline Term operator+(const Operand& a, const Operand& b) { return combine(BinaryFunction::add, a, b); }
inline Term operator-(const Operand& a, const Operand& b) { return combine(BinaryFunction::sub, a, b); }
inline Term operator*(const Operand& a, const Operand& b) { return combine(BinaryFunction::mul, a, b); }
inline Term operator/(const Operand& a, const Operand& b) { return combine(BinaryFunction::div, a, b); }
inline Term operator<(const Operand& a, const Operand& b) { return combine(BinaryFunction::less, a, b); }
inline Term operator>(const Operand& a, const Operand& b) { return combine(BinaryFunction::greater, a, b); }
inline Term equal(const Operand& a, const Operand& b) { return combine(BinaryFunction::equal, a, b); }
inline Term lesser(const Operand& a, const Operand& b) { return combine(BinaryFunction::min, a, b); }
inline Term greater(const Operand& a, const Operand& b) { return combine(BinaryFunction::max, a, b); }
inline Term both(const Term& a, const Term& b) { return combine(BinaryFunction::bitwise_and, a, b); }

/// first, first + 1, ... up to but not including last.
Axes axis_range(std::int64_t first, std::int64_t last);

}  // namespace inlay::detail::tflite

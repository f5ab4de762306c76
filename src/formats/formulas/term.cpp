#include "src/formats/formulas/term.hpp"

#include <algorithm>
#include <numeric>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay::detail::importing {
namespace {

void check(GraphBuilder& builder) {
  if (!builder.status()) throw Refusal(builder.take_error());
}

GraphBuilder& builder_of(const Terms& inputs) {
  for (const Term& input : inputs) {
    if (input) return input.builder();
  }
  malformed("the node has no inputs");
}

std::vector<ValueId> ids_of(const Terms& inputs) {
  std::vector<ValueId> ids;
  ids.reserve(inputs.size());
  for (const Term& input : inputs) ids.push_back(input.id());
  while (!ids.empty() && ids.back() == no_value) ids.pop_back();
  return ids;
}

Term resolve(const Operand& operand, const Operand& beside) {
  return operand.term ? operand.term : beside.term.number(operand.number);
}

std::int64_t saturated(double number) { return element_as_integer(DataType::f64, &number, 0); }

}  // namespace

Term::Term(GraphBuilder& builder, ValueId id) : builder_(&builder), id_(id) { check(builder); }

GraphBuilder& Term::builder() const {
  if (builder_ == nullptr) malformed("an input that it needs is absent");
  return *builder_;
}

int Term::rank() const {
  if (!has_rank()) unsupported("an input whose rank is not known until the model runs");
  return info().shape.rank();
}

void Term::expect_rank(int expected, const char* role) const {
  require(!has_rank() || rank() == expected, role, " must have ", expected, " dimensions, not the shape ",
          shape());
}

int Term::axis(std::int64_t given) const {
  const int count = rank();
  require(given >= -count && given < count, "axis ", given, " is out of range for the shape ", shape());
  return static_cast<int>(given < 0 ? given + count : given);
}

std::int64_t Term::size(std::int64_t along) const {
  return has_rank() ? std::max(info().shape[axis(along)], unknown_dim) : unknown_dim;
}

std::int64_t Term::elements() const { return info().shape.is_static() ? info().shape.count() : unknown_dim; }

std::optional<std::int64_t> Term::known() const {
  if (!is_constant() || elements() == 0) return std::nullopt;
  return element_as_integer(type(), info().data.get(), 0);
}

Term Term::floats(const std::vector<float>& values, const Shape& of_shape) const {
  return {builder(), builder().constant(AnyView(DataType::f32, of_shape, values.data()))};
}

Term Term::number(DataType of_type, double value) const {
  return {builder(), builder().scalar(of_type, value)};
}

Term Term::list(const Integers& values) const { return {builder(), builder().integers(values)}; }

Term emit(const Op& op, const Terms& inputs) {
  GraphBuilder& builder = builder_of(inputs);
  return {builder, builder.add(op, ids_of(inputs))};
}

Term emit(const Op& op, const Terms& inputs, const StoredAs& stored) {
  GraphBuilder& builder = builder_of(inputs);
  return {builder, builder.add(op, ids_of(inputs), stored)};
}

Terms emit_many(const Op& op, const Terms& inputs, int count) {
  GraphBuilder& builder = builder_of(inputs);
  const std::vector<ValueId> ids = builder.add_many(op, ids_of(inputs), count);
  check(builder);
  Terms outputs;
  outputs.reserve(ids.size());
  for (const ValueId id : ids) outputs.emplace_back(builder, id);
  return outputs;
}

Term unary(UnaryFunction function, const Term& x, float alpha, float beta) {
  return emit(op::Unary{{function, alpha, beta}}, {x});
}

Term activated(const Term& x, const Activation& function) {
  return function.is_identity() ? x : emit(op::Unary{function}, {x});
}

Term binary(BinaryFunction function, const Operand& a, const Operand& b) {
  return emit(op::Binary{function}, {resolve(a, b), resolve(b, a)});
}

Term operator+(const Operand& a, const Operand& b) { return binary(BinaryFunction::add, a, b); }
Term operator-(const Operand& a, const Operand& b) { return binary(BinaryFunction::sub, a, b); }
Term operator*(const Operand& a, const Operand& b) { return binary(BinaryFunction::mul, a, b); }
Term operator/(const Operand& a, const Operand& b) { return binary(BinaryFunction::div, a, b); }
Term operator%(const Operand& a, const Operand& b) { return binary(BinaryFunction::floor_mod, a, b); }
Term less(const Operand& a, const Operand& b) { return binary(BinaryFunction::less, a, b); }
Term less_equal(const Operand& a, const Operand& b) { return binary(BinaryFunction::less_equal, a, b); }
Term equal(const Operand& a, const Operand& b) { return binary(BinaryFunction::equal, a, b); }
Term both(const Term& a, const Term& b) { return binary(BinaryFunction::bitwise_and, a, b); }
Term minimum(const Operand& a, const Operand& b) { return binary(BinaryFunction::min, a, b); }
Term maximum(const Operand& a, const Operand& b) { return binary(BinaryFunction::max, a, b); }

Term where(const Term& condition, const Operand& if_true, const Operand& if_false) {
  return emit(op::Where{}, {condition, resolve(if_true, if_false), resolve(if_false, if_true)});
}

Term cast(const Term& x, DataType type) { return x.type() == type ? x : emit(op::Cast{type}, {x}); }

Term widened(const Term& x) {
  const bool fits_f32 = x.type() == DataType::f32 || size_of(x.type()) <= 2;
  return cast(x, fits_f32 ? DataType::f32 : DataType::f64);
}

Term plus_optional(const Term& x, const Term& addend) { return addend ? x + addend : x; }

Term scaled(const Term& x, double factor) { return factor == 1 ? x : cast(widened(x) * factor, x.type()); }

Term reduce(op::ReduceFunction function, const Term& x, const Term& axes, bool keep_dims) {
  return emit(op::Reduce{function, keep_dims}, {x, axes});
}

Term sum_along(const Term& x, std::int64_t axis) {
  return reduce(op::ReduceFunction::sum, x, x.list({axis}));
}

Term largest_along(const Term& x, std::int64_t axis) {
  return reduce(op::ReduceFunction::max, x, x.list({axis}));
}

Term smallest_along(const Term& x, std::int64_t axis) {
  return reduce(op::ReduceFunction::min, x, x.list({axis}));
}

Term matmul(const Term& a, const Term& b, bool transpose_b, const Term& bias) {
  return emit(op::MatMul{transpose_b}, {a, b, bias});
}

Term dims(const Term& x, std::int64_t first, std::int64_t last) {
  return emit(op::ShapeOf{first, last}, {x});
}

Term dim(const Term& x, std::int64_t axis) {
  if (const std::int64_t size = x.size(axis); is_number(size)) return x.list({size});
  return dims(x, axis, axis == -1 || axis == to_end ? to_end : axis + 1);
}

Term product(const Term& list) {
  return list.elements() == 1 ? list : reduce(op::ReduceFunction::product, list, {});
}

Term join(const Term& context, const std::vector<Operand>& pieces) {
  Terms parts;
  Integers numbers;
  for (const Operand& piece : pieces) {
    if (!piece.term) {
      numbers.push_back(saturated(piece.number));
    } else if (piece.term.elements() != 0) {
      if (!numbers.empty()) parts.push_back(context.list(std::exchange(numbers, {})));
      parts.push_back(as_list(cast(piece.term, DataType::i64)));
    }
  }
  if (!numbers.empty() || parts.empty()) parts.push_back(context.list(numbers));
  return concat(parts, 0);
}

Term entry(const Term& list, std::int64_t index) { return gather(list, list.list({index})); }

Term range(const Term& count) {
  return emit(op::Range{}, {count.number(0), as_scalar(count), count.number(1)});
}

Integers axis_range(std::int64_t first, std::int64_t last) {
  Integers axes(std::max<std::int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Term axes_from(const Term& x, std::int64_t first) {
  if (!x.has_rank()) return range(dims(dims(x, first))) + first;
  Integers axes(first == x.rank() ? 0 : x.rank() - x.axis(first));
  std::iota(axes.begin(), axes.end(), x.rank() - std::ssize(axes));
  return x.list(axes);
}

Term reshape(const Term& x, const std::vector<Operand>& sizes) {
  return emit(op::Reshape{.allow_zero = true}, {x, join(x, sizes)});
}

Term as_scalar(const Term& x) { return x.has_rank() && x.rank() == 0 ? x : reshape(x, {}); }

Term as_list(const Term& x) { return x.has_rank() && x.rank() == 1 ? x : reshape(x, {-1}); }

Term flatten(const Term& x, std::int64_t axis) {
  return reshape(x, {product(dims(x, 0, axis)), product(dims(x, axis))});
}

Term along_axis(const Term& list, const Term& x, std::int64_t axis) {
  const Term length = product(dims(list));
  if (!x.has_rank()) return reshape(list, {length, expand(x.list({1}), {dims(dims(x, axis)) - 1})});
  return reshape(list, {length, x.list(Integers(x.rank() - 1 - x.axis(axis), 1))});
}

Term squeeze(const Term& x, const Integers& axes) {
  return axes.empty() ? x : emit(op::Squeeze{}, {x, x.list(axes)});
}

Term unsqueeze(const Term& x, const Integers& axes) {
  return axes.empty() ? x : emit(op::Unsqueeze{}, {x, x.list(axes)});
}

Term transpose(const Term& x, const Integers& permutation) { return emit(op::Transpose{permutation}, {x}); }

Term move_axis(const Term& x, int rank, int from, int to) {
  require(from >= 0 && from < rank && to >= 0 && to < rank, "a tensor of ", rank, " dimensions has too few");
  if (from == to) return x;
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Term expand(const Term& x, const std::vector<Operand>& sizes) {
  return emit(op::Expand{}, {x, join(x, sizes)});
}

Term concat(const Terms& parts, std::int64_t axis) {
  return parts.size() == 1 ? parts[0] : emit(op::Concat{axis}, parts);
}

Term slice(const Term& x, std::int64_t axis, const Operand& start, const Operand& end, const Operand& step) {
  return emit(op::Slice{}, {x, join(x, {start}), join(x, {end}), x.list({axis}), join(x, {step})});
}

Term slice_axes(const Term& x, const Integers& axes, const std::vector<Operand>& starts,
                const std::vector<Operand>& ends, const Integers& steps) {
  if (axes.empty()) return x;
  return emit(op::Slice{},
              {x, join(x, starts), join(x, ends), x.list(axes), steps.empty() ? Term() : x.list(steps)});
}

Term gather(const Term& x, const Term& indices, std::int64_t axis) {
  return emit(op::Gather{axis}, {x, indices});
}

Term pick(const Term& x, std::int64_t axis, std::int64_t index) {
  return squeeze(slice(x, axis, index, index + 1), {axis});
}

Term pad(const Term& x, const Operand& before, const Operand& after, const Term& value) {
  return emit(op::Pad{}, {x, join(x, {before, after}), value});
}

Term pad_axis(const Term& x, std::int64_t axis, const Operand& before, const Operand& after,
              const Term& value) {
  std::vector<Operand> pads(2 * x.rank(), 0);
  pads[x.axis(axis)] = before;
  pads[x.rank() + x.axis(axis)] = after;
  return emit(op::Pad{}, {x, join(x, pads), value});
}

Term Term::list(std::initializer_list<std::int64_t> values) const { return list(Integers(values)); }

Term emit(const Op& op, std::initializer_list<Term> inputs) { return emit(op, Terms(inputs)); }

Term join(const Term& context, std::initializer_list<Operand> pieces) {
  return join(context, std::vector(pieces));
}

Term reshape(const Term& x, std::initializer_list<Operand> sizes) { return reshape(x, std::vector(sizes)); }

Term expand(const Term& x, std::initializer_list<Operand> sizes) { return expand(x, std::vector(sizes)); }

Term concat(std::initializer_list<Term> parts, std::int64_t axis) { return concat(Terms(parts), axis); }

Term squeeze(const Term& x, std::initializer_list<std::int64_t> axes) { return squeeze(x, Integers(axes)); }

Term unsqueeze(const Term& x, std::initializer_list<std::int64_t> axes) {
  return unsqueeze(x, Integers(axes));
}

Term transpose(const Term& x, std::initializer_list<std::int64_t> permutation) {
  return transpose(x, Integers(permutation));
}

}  // namespace inlay::detail::importing

#include "src/tflite/term.hpp"

#include <algorithm>

#include <inlay/ops/elementwise.hpp>
#include <inlay/ops/movement.hpp>
#include <inlay/ops/products.hpp>
#include <inlay/ops/quantize.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/shapes.hpp>

namespace inlay::detail::tflite {
namespace {

std::vector<ValueId> ids_of(const std::vector<Term>& terms) {
  std::vector<ValueId> ids;
  ids.reserve(terms.size());
  for (const Term& term : terms) ids.push_back(term.id());
  return ids;
}

Term beside(const Operand& operand, const Operand& other) {
  return operand.is_number ? other.term.scalar(operand.number) : operand.term;
}

bool same_form(const StoredAs& a, const StoredAs& b) {
  if (a.type != b.type) return false;
  return a.quantization && b.quantization ? *a.quantization == *b.quantization
                                          : a.quantization == b.quantization;
}

Term reduce(op::ReduceFunction function, const Term& x, int axis) {
  return emit(op::Reduce{function}, {x, x.integers({axis})});
}

}  // namespace

std::int64_t Term::dim(int axis) const {
  const Shape& dims = info().shape;
  if (axis < 0) axis += dims.rank();
  return axis >= 0 && axis < dims.rank() ? dims[axis] : unknown_dim;
}

std::optional<std::int64_t> Term::known(std::int64_t index) const {
  const TensorInfo& tensor = info();
  if (tensor.is_constant() && index < tensor.shape.count())
    return element_as_integer(tensor.type, tensor.data.get(), index);
  if (tensor.elements && index < std::ssize(*tensor.elements) && (*tensor.elements)[index].known)
    return (*tensor.elements)[index].value;
  return std::nullopt;
}

Term Term::scalar(double number, DataType type) const { return {*builder_, builder_->scalar(type, number)}; }

Term Term::floats(const std::vector<float>& elements, const Shape& shape) const {
  return {*builder_, builder_->constant(AnyView(DataType::f32, shape, elements.data()))};
}

Term Term::integers(const Axes& list) const { return {*builder_, builder_->integers(list)}; }

Term Term::list(const Sizes& sizes) const {
  std::vector<Term> parts;
  Axes numbers;
  for (const Operand& size : sizes) {
    if (size.is_number) {
      numbers.push_back(static_cast<std::int64_t>(size.number));
      continue;
    }
    if (!numbers.empty()) parts.push_back(integers(std::exchange(numbers, {})));
    parts.push_back(size.term);
  }
  if (!numbers.empty() || parts.empty()) parts.push_back(integers(numbers));
  return concat(parts, 0);
}

Term Term::size(int axis) const { return sizes(axis, axis == -1 ? far_end : axis + 1); }

Term Term::sizes(std::int64_t first, std::int64_t last) const {
  return emit(op::ShapeOf{first, last}, {*this});
}

Term Term::at(std::int64_t index) const {
  const auto element = known(index);
  return element ? integers({*element}) : slice(0, index, index + 1);
}

Term Term::iota() const {
  return emit(op::Range{}, {scalar(0, DataType::i64), reshape({}), scalar(1, DataType::i64)});
}

Term Term::reshape(const Sizes& sizes) const {
  return emit(op::Reshape{.allow_zero = true}, {*this, list(sizes)});
}

Term Term::flatten() const {
  if (rank() == 1) return *this;
  return reshape({info().shape.is_static() ? info().shape.count() : -1});
}

Term Term::squeeze(const Axes& axes) const {
  return axes.empty() ? *this : emit(op::Squeeze{}, {*this, integers(axes)});
}

Term Term::unsqueeze(const Axes& axes) const {
  return axes.empty() ? *this : emit(op::Unsqueeze{}, {*this, integers(axes)});
}

Term Term::transpose(const Axes& permutation) const {
  return permutation == axis_range(0, rank()) ? *this : emit(op::Transpose{permutation}, {*this});
}

Term Term::expand(const Sizes& sizes) const { return emit(op::Expand{}, {*this, list(sizes)}); }

Term Term::slice(const Axes& axes, const Sizes& starts, const Sizes& ends, const Axes& steps) const {
  if (axes.empty()) return *this;
  return emit(op::Slice{},
              {*this, list(starts), list(ends), integers(axes), steps.empty() ? Term() : integers(steps)});
}

Term Term::slice(int axis, const Operand& start, const Operand& end) const {
  return slice(Axes{axis}, Sizes{start}, Sizes{end});
}

Term Term::pad(const Sizes& pads, const Term& value) const {
  return emit(op::Pad{}, {*this, list(pads), value});
}

Term Term::gather(const Term& indices, int axis) const { return emit(op::Gather{axis}, {*this, indices}); }

Term Term::gather_elements(const Term& indices, int axis) const {
  return emit(op::GatherElements{axis}, {*this, indices});
}

Term Term::cast(DataType to) const { return type() == to ? plain() : emit(op::Cast{to}, {*this}); }

Term Term::reinterpret(const StoredAs& form) const {
  if (same_form(this->form(), form)) return *this;
  return {*builder_, builder_->add(op::Reinterpret{}, {id_}, form)};
}

Term Term::real() const { return is_quantized() ? emit(op::Dequantize{}, {*this}) : *this; }

Term Term::convert(const StoredAs& form) const {
  if (same_form(this->form(), form)) return *this;
  const bool is_real = is_float(info().real_type());
  if (is_real && form.quantization) return emit(op::Quantize{}, {*this}, form);
  if (is_real && is_float(form.type)) return real().cast(form.type);
  if (is_integer(type()) && is_integer(form.type)) return cast(form.type).reinterpret(form);
  return {*builder_, builder_->refuse(fail(ErrorCode::invalid_model, "a tensor of ", type(),
                                           " is given where the model declares ", form.type))};
}

Term Term::apply(const Activation& function) const {
  return function.is_identity() ? *this : emit(op::Unary{function}, {*this});
}

Term Term::sum(int axis) const { return reduce(op::ReduceFunction::sum, *this, axis); }
Term Term::largest(int axis) const { return reduce(op::ReduceFunction::max, *this, axis); }
Term Term::smallest(int axis) const { return reduce(op::ReduceFunction::min, *this, axis); }

Term emit(const Op& op, const std::vector<Term>& inputs, const StoredAs& form) {
  GraphBuilder& builder = inputs.front().builder();
  const std::vector<ValueId> ids = ids_of(inputs);
  return {builder, form.quantization ? builder.add(op, ids, form) : builder.add(op, ids)};
}

std::vector<Term> emit_many(const Op& op, const std::vector<Term>& inputs, int count) {
  GraphBuilder& builder = inputs.front().builder();
  std::vector<Term> outputs;
  for (const ValueId id : builder.add_many(op, ids_of(inputs), count)) outputs.emplace_back(builder, id);
  return outputs;
}

Term concat(const std::vector<Term>& parts, int axis) {
  return parts.size() == 1 ? parts.front() : emit(op::Concat{axis}, parts);
}

Term matmul(const Term& a, const Term& b, bool transpose_b, const Term& bias) {
  return emit(op::MatMul{transpose_b}, {a, b, bias});
}

Term where(const Term& condition, const Operand& a, const Operand& b) {
  return emit(op::Where{}, {condition, beside(a, b), beside(b, a)});
}

Term combine(BinaryFunction function, const Operand& a, const Operand& b) {
  return emit(op::Binary{function}, {beside(a, b), beside(b, a)});
}

Axes axis_range(std::int64_t first, std::int64_t last) {
  Axes axes;
  for (std::int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace inlay::detail::tflite

#include "src/formats/onnx/attributes/split.hpp"
#include "src/formats/onnx/attributes/subgraph.hpp"

// The operators on sequences and optionals.

namespace inlay::detail::onnx {
namespace {

Sequence sequence_in(const Call& call) {
  const auto sequence = content_of(call, call.binding(0)).sequence;
  require(sequence != nullptr, "input 0 is not a sequence");
  call.scope().session().spend(sequence->items ? std::ssize(*sequence->items) / 32 : 0);
  return *sequence;
}

Term position_in(const Call& call, int input) {
  require(is_integer(call.input(input).type()), "a position must be an integer");
  return as_scalar(cast(call.input(input), DataType::i64));
}

/// A position from the front, as a list of one. `last` is the highest that is allowed, and the default.
Term place_in(const Call& call, int input, const Term& length, const Term& last) {
  Term place = last;
  if (call.has_input(input)) {
    place = as_list(position_in(call, input));
    if (place.known().value_or(-1) < 0) place = where(less(place, 0), place + length, place);
  }
  return asserted(both(less_equal(0, place), less_equal(place, last)), "the position is outside the sequence",
                  place);
}

Bindings empty(const Call& call) {
  const DataType type = call.has("dtype") ? ElementType::whole(call.integer("dtype")) : DataType::f32;
  return {binding_of(empty_sequence(call.scope().builder(), type))};
}

Bindings construct(const Call& call) {
  require(call.input_count() != 0, "the node has no inputs");
  return {binding_of(sequence_of(call, call.inputs()))};
}

/// A sequence that is about to be cut in two is packed once, and not for each part.
Sequence to_cut(const Call& call, const Sequence& sequence, const Term& place, const Term& length) {
  return place.is_constant() && length.is_constant() ? sequence : with_packed(call, sequence);
}

Bindings insert(const Call& call) {
  Sequence sequence = sequence_in(call);
  const Sequence item = sequence_of(call, {call.input(1)});
  if (!call.has_input(2)) return {binding_of(followed_by(call, sequence, item))};
  const Term length = length_of(sequence);
  const Term place = place_in(call, 2, length, length);
  sequence = to_cut(call, sequence, place, length);
  const Sequence front = followed_by(call, items_between(call, sequence, place.list({0}), place), item);
  return {binding_of(followed_by(call, front, items_between(call, sequence, place, length)))};
}

Bindings erase(const Call& call) {
  Sequence sequence = sequence_in(call);
  const Term length = length_of(sequence);
  const Term place = place_in(call, 1, length, length - 1);
  sequence = to_cut(call, sequence, place, length);
  const Sequence front = items_between(call, sequence, place.list({0}), place);
  return {binding_of(followed_by(call, front, items_between(call, sequence, place + 1, length)))};
}

Terms at(const Call& call) { return {item_at(call, sequence_in(call), position_in(call, 1))}; }

Terms length(const Call& call) { return {as_scalar(length_of(sequence_in(call)))}; }

Terms concatenate(const Call& call) {
  return {concat_items(call, sequence_in(call), call.integer("axis"), call.flag("new_axis"))};
}

Sequence split_sequence(const Call& call) {
  constexpr std::int64_t most_parts = 1 << 16;
  const Term x = call.input(0);
  const std::int64_t axis = call.integer("axis", 0);
  const bool lists_sizes = call.has_input(1) && call.input(1).rank() > 0;
  // PyTorch writes `unbind` with a size of 1, and counts on `keepdims`, which any other size overrides.
  if (!call.has_input(1) || (!lists_sizes && call.input(1).known() == 1))
    return cut_sequence({x, axis, call.flag("keepdims", true)});
  require(is_integer(call.input(1).type()), "the sizes of the parts must be integers");
  const Term whole = dim(x, axis);
  Term sizes = join(x, {call.input(1)});
  if (!lists_sizes) sizes = asserted(less(0, sizes), "the size of a part must be positive", sizes);
  const Term count = lists_sizes ? dims(sizes) : binary(BinaryFunction::floor_div, whole - 1, sizes) + 1;
  if (const std::int64_t known = count.known().value_or(0); known > 0 && known <= most_parts) {
    return sequence_of(
        call, lists_sizes ? split_by_sizes(x, axis, sizes, known) : split_by_step(x, axis, sizes, known));
  }
  if (!lists_sizes) {
    const Term starts = range(count) * sizes;
    return cut_sequence({x, axis, true, starts, minimum(whole - starts, sizes)});
  }
  const Term outside = cast(less(sizes, 0), DataType::i64) + cast(less(whole, sizes), DataType::i64);
  sizes = asserted(both(equal(sum_along(sizes, 0), whole), equal(sum_along(outside, 0), 0)),
                   "the sizes of the parts do not add up to the size of the axis", sizes);
  return cut_sequence({x, axis, true, emit(op::CumSum{.exclusive = true}, {sizes, sizes.number(0)}), sizes});
}

Bindings split(const Call& call) { return {binding_of(split_sequence(call))}; }

/// Applies the body of a SequenceMap to the items at one position.
Terms map_once(const Call& call, const Captures& captures, std::span<const Binding> inputs,
               const Terms& arguments, const Term& position) {
  Terms items;
  for (const Binding& input : inputs)
    items.push_back(input.sequence ? item_at(call, *input.sequence, position) : input.term);
  Terms results = captures.lower(call.graph("body"), position.builder(), items, arguments);
  require(std::ssize(results) == call.output_count(), "the body must have as many outputs as the node");
  return results;
}

Bindings map(const Call& call) {
  const Sequence first = sequence_in(call);
  Term length = length_of(first);
  Bindings inputs;
  for (int index = 0; index < call.input_count(); ++index) {
    inputs.push_back(content_of(call, call.binding(index)));
    if (index == 0 || !inputs.back().sequence) continue;
    length =
        asserted(equal(length_of(*inputs.back().sequence), length), "the sequences differ in length", length);
  }
  // Items that are known one by one keep their own shapes if each has its own copy of the body.
  constexpr std::int64_t most_unrolled = 64;
  const std::optional<std::int64_t> known = first.item ? length.known() : 0;
  const bool is_unrolled = known && *known <= most_unrolled && (first.items || !first.item);
  const Captures captures(call, {&call.graph("body")}, !is_unrolled);
  std::vector<Sequence> results(call.output_count(), empty_sequence(length.builder(), DataType::f32));
  for (std::int64_t index = 0; is_unrolled && index < known.value_or(0); ++index) {
    const Terms items =
        map_once(call, captures, inputs, captures.arguments(), length.number(static_cast<double>(index)));
    for (std::size_t output = 0; output < items.size(); ++output)
      results[output] = followed_by(call, results[output], sequence_of(call, {items[output]}));
  }
  Terms joined;
  if (!is_unrolled) {
    for (const Term& argument : captures.arguments()) inputs.push_back({argument});
    joined = join_trips(call, length, inputs, [&](const Term& trip, const Bindings& values) {
      const auto count = static_cast<std::size_t>(call.input_count());
      const Terms arguments = tensors_of(call, std::span(values).subspan(count));
      Terms packed;
      for (const Term& item : map_once(call, captures, std::span(values).first(count), arguments, trip)) {
        const Sequence& one = results[packed.size() / 2] = with_packed(call, sequence_of(call, {item}));
        packed.insert(packed.end(), {one.packed.elements, one.packed.table});
      }
      return packed;
    });
  }
  Bindings outputs;
  for (std::size_t index = 0; index < results.size(); ++index) {
    outputs.push_back(binding_of(
        is_unrolled ? results[index] : repacked(results[index], joined[2 * index], joined[2 * index + 1])));
  }
  return outputs;
}

Term truth(const Call& call, bool value) { return call.constant(AnyView(DataType::boolean, {}, &value)); }

/// The type of an empty optional shows in whatever it meets, so its attribute is not needed.
Bindings optional(const Call& call) {
  Binding value = call.has_input(0) ? content_of(call, call.binding(0)) : Binding();
  value.is_present = truth(call, call.has_input(0));
  return {value};
}

Terms has_element(const Call& call) {
  const Term is_present = call.has_input(0) ? call.binding(0).is_present : Term();
  return {is_present ? is_present : truth(call, call.has_input(0))};
}

Bindings get_element(const Call& call) { return {content_of(call, call.binding(0))}; }

Bindings identity(const Call& call) { return {call.binding(0)}; }

constexpr Operator table[] = {
    {"ConcatFromSequence", 11, 1, "axis new_axis", concatenate},
    {"Identity", 1, 1, "", nullptr, "", identity},
    {"Optional", 15, 1, "type", nullptr, "", optional},
    {"OptionalGetElement", 15, 1, "", nullptr, "", get_element},
    {"OptionalHasElement", 15, 1, "", has_element},
    {"SequenceAt", 11, 2, "", at},
    {"SequenceConstruct", 11, any_count, "", nullptr, "", construct},
    {"SequenceEmpty", 11, 0, "dtype", nullptr, "", empty},
    {"SequenceErase", 11, 2, "", nullptr, "", erase},
    {"SequenceInsert", 11, 3, "", nullptr, "", insert},
    {"SequenceLength", 11, 1, "", length},
    {"SequenceMap", 17, any_count, "body", nullptr, "", map},
    {"SplitToSequence", 11, 2, "axis keepdims", nullptr, "", split},
};

}  // namespace

std::span<const Operator> sequence_operators() { return table; }

}  // namespace inlay::detail::onnx

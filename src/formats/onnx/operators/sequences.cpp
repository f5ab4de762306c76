#include "src/formats/onnx/attributes/split.hpp"
#include "src/formats/onnx/call.hpp"

// A sequence is a list of terms, so its length and the positions in it must be known at load.

namespace inlay::detail::onnx {
namespace {

constexpr std::int64_t most_parts = 1 << 16;

const Terms& items_of(const Call& call) {
  const auto& sequence = call.binding(0).sequence;
  require(sequence != nullptr, "input 0 is not a sequence");
  return *sequence;
}

std::int64_t known_number(const Term& number, const char* role) {
  if (!number.is_constant()) unsupported(role, " that is not known until the model runs");
  require(number.elements() == 1, role, " must be one number");
  return number.info().integers()[0];
}

/// `last` is the highest position that is allowed, and the default.
std::int64_t position(const Term& given, const Terms& items, std::int64_t last) {
  const std::int64_t index = given ? known_number(given, "a position") : last;
  const std::int64_t length = std::ssize(items);
  require(index >= -length && index <= last, "position ", index, " is outside a sequence of ", length);
  return index < 0 ? index + length : index;
}

Terms construct(const Call& call) { return call.inputs(); }

Terms insert(const Call& call) {
  Terms items = items_of(call);
  items.insert(items.begin() + position(call.optional(2), items, std::ssize(items)), call.input(1));
  return items;
}

Terms erase(const Call& call) {
  Terms items = items_of(call);
  items.erase(items.begin() + position(call.optional(1), items, std::ssize(items) - 1));
  return items;
}

Terms item_at(const Call& call) {
  const Terms& items = items_of(call);
  return {items[position(call.input(1), items, std::ssize(items) - 1)]};
}

Terms length(const Call& call) {
  const std::int64_t count = std::ssize(items_of(call));
  return {call.constant(AnyView(DataType::i64, {}, &count))};
}

Terms concatenate(const Call& call) {
  Terms items = items_of(call);
  require(!items.empty(), "the sequence is empty");
  const std::int64_t axis = call.integer("axis");
  if (call.flag("new_axis")) {
    for (Term& item : items) item = unsqueeze(item, {axis});
  }
  return {concat(items, axis)};
}

Terms split(const Call& call) {
  const Term x = call.input(0);
  const std::int64_t axis = call.integer("axis", 0);
  const Term sizes = call.optional(1);
  const bool listed = sizes && sizes.rank() > 0;
  const Term step = sizes ? join(x, {sizes}) : x.list({1});
  require(listed || known_number(step, "a part size") > 0, "the size of a part must be positive");
  const std::int64_t count = known_number(listed ? dims(step) : (dim(x, axis) + step - 1) / step, "a length");
  if (count > most_parts) over_limit("a sequence has more than ", most_parts, " parts");
  Terms parts = listed ? split_by_sizes(x, axis, step, count) : split_by_step(x, axis, step, count);
  if (!sizes && !call.flag("keepdims", true)) {
    for (Term& part : parts) part = squeeze(part, {axis});
  }
  return parts;
}

constexpr Operator table[] = {
    {"ConcatFromSequence", 11, 1, "axis new_axis", concatenate},
    {"SequenceAt", 11, 2, "", item_at},
    {"SequenceConstruct", 11, any_count, "", construct, "", true},
    {"SequenceEmpty", 11, 0, "dtype", construct, "", true},
    {"SequenceErase", 11, 2, "", erase, "", true},
    {"SequenceInsert", 11, 3, "", insert, "", true},
    {"SequenceLength", 11, 1, "", length},
    {"SplitToSequence", 11, 2, "axis keepdims", split, "", true},
};

}  // namespace

std::span<const Operator> sequence_operators() { return table; }

}  // namespace inlay::detail::onnx

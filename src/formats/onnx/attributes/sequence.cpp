#include "src/formats/onnx/attributes/sequence.hpp"

#include "src/formats/onnx/attributes/subgraph.hpp"

namespace inlay::detail::onnx {
namespace {

enum Column : std::uint8_t { start_column, count_column, rank_column, first_size_column };

constexpr std::int64_t most_listed = 1 << 16;

Term column(const Term& table, std::int64_t index) { return slice(table, 1, index, index + 1); }

/// With its start left at zero.
Term row_of(const Term& item) {
  const Term sizes = dims(item);
  const Term padded = join(item, {0, product(sizes), dims(sizes), sizes, item.list(Integers(max_rank))});
  return reshape(slice(padded, 0, 0, Sequence::table_width), {1, Sequence::table_width});
}

/// The shape in a row of the table, with numbers wherever all items agree.
Term sizes_in(const Term& row, const Shape& item) {
  if (!item.has_rank())
    return slice(row, 0, +first_size_column, entry(row, rank_column) + +first_size_column);
  Terms sizes{row.list({})};
  for (int axis = 0; axis < item.rank(); ++axis)
    sizes.push_back(is_number(item[axis]) ? row.list({item[axis]}) : entry(row, first_size_column + axis));
  return join(row, {sizes.begin(), sizes.end()});
}

/// A Slice would need a new plan for each start, and so for each trip of a loop.
Term window(const Term& x, std::int64_t axis, const Term& start, const Term& size) {
  return gather(x, range(size) + start, axis);
}

Term flat_item(const Term& elements, const Term& row) {
  const Term start = entry(row, start_column);
  return window(elements, 0, start, entry(row, count_column));
}

Term packed_item(const Sequence& sequence, const Shape& item, const Term& position) {
  const auto& [elements, table] = sequence.packed;
  if (item.is_static())
    return gather(reshape(elements, {dim(table, 0), table.list({item.begin(), item.end()})}), position);
  const Term row = gather(table, position);
  const Term sizes = sizes_in(row, item);
  return reshape(flat_item(elements, row), {sizes});
}

std::int64_t checked_position(std::int64_t position, std::int64_t length) {
  require(position >= -length && position < length, "position ", position, " is outside a sequence of ",
          length);
  return position < 0 ? position + length : position;
}

Term cut_item(const Sequence::Cut& cut, const Term& position) {
  if (cut.sizes) {
    const Term start = gather(cut.starts, as_list(position));
    const Term size = gather(cut.sizes, as_list(position));
    return position.is_constant() ? slice(cut.whole, cut.axis, start, start + size)
                                  : window(cut.whole, cut.axis, start, size);
  }
  const std::optional<std::int64_t> known = position.known();
  if (!known || !is_number(cut.whole.size(cut.axis)))
    return gather(cut.whole, cut.keeps_axis ? as_list(position) : position, cut.axis);
  const std::int64_t index = checked_position(*known, cut.whole.size(cut.axis));
  return cut.keeps_axis ? slice(cut.whole, cut.axis, index, index + 1) : pick(cut.whole, cut.axis, index);
}

/// Fails unless all rows have one rank, and the same sizes along every axis but `free_axis`.
Term with_equal_shapes(const Term& table, const Term& free_axis) {
  const Term shapes = slice(table, 1, +rank_column, to_end);
  const Term is_free = equal(table.list(axis_range(-1, max_rank)), free_axis);
  const Term agrees = where(is_free, 1, cast(equal(shapes, slice(shapes, 0, 0, 1)), DataType::i64));
  return asserted(equal(reduce(op::ReduceFunction::min, agrees, {}), 1),
                  "the items of the sequence differ in shape", table);
}

/// Takes each item as a matrix of `rows` rows and its own width, and lays them side by side.
Term side_by_side(const Call& call, const Sequence::Packed& packed, const Term& rows, const Term& widths) {
  const Bindings values = bindings_of({packed.elements, packed.table, rows, widths});
  const Terms columns = join_trips(call, dim(widths, 0), values, [](const Term& trip, const Bindings& in) {
    const Term width = gather(in[3].term, trip);
    const Term flat = flat_item(in[0].term, gather(in[1].term, trip));
    return Terms{transpose(reshape(flat, {in[2].term, width}), {1, 0})};
  });
  return transpose(columns[0], {1, 0});
}

Term concat_packed(const Call& call, const Sequence& sequence, const Shape& item, std::int64_t axis,
                   bool new_axis) {
  auto [elements, table] = sequence.packed;
  table = asserted(less(0, dim(table, 0)), "the sequence is empty", table);
  const Term rank = item.has_rank() ? table.list({item.rank()}) : entry(pick(table, 0, 0), rank_column);
  const Term axes = rank + (new_axis ? 1 : 0);
  Term at = axis < 0 ? table.list({axis}) + axes : table.list({axis});
  at = asserted(both(less_equal(0, at), less(at, axes)), "the axis is out of range", at);
  if (!item.is_static()) table = with_equal_shapes(table, new_axis ? table.list({max_rank}) : at);

  const Term length = dim(table, 0);
  const Term sizes = sizes_in(pick(table, 0, 0), item);
  const Term before = slice(sizes, 0, 0, at);
  const Term after = slice(sizes, 0, new_axis ? at : at + 1, to_end);
  Term each = new_axis ? table.list({1}) : gather(sizes, at);
  const bool are_equal = each.is_constant();
  if (!are_equal) each = gather(table, at + +first_size_column, 1);
  const Term total = are_equal ? length * each : as_list(sum_along(each, 0));
  if (at.known() != 0) {
    const Term rows = product(before);
    const Term widths = each * product(after);
    elements = are_equal ? transpose(reshape(elements, {length, rows, widths}), {1, 0, 2})
                         : side_by_side(call, {elements, table}, rows, widths);
  }
  return reshape(elements, {before, total, after});
}

}  // namespace

Shape common_shape(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return Shape::unknown_rank();
  Shape common = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis] || !is_number(a[axis])) common[axis] = unknown_dim;
  }
  return common;
}

Sequence empty_sequence(GraphBuilder& builder, DataType type) {
  return {.type = type,
          .items = Terms(),
          .packed = {Term(builder, builder.constant(TensorInfo{type, {0}})),
                     Term(builder, builder.constant(TensorInfo{DataType::i64, {0, Sequence::table_width}}))}};
}

Sequence sequence_of(const Call& call, Terms items) {
  call.scope().session().spend(std::ssize(items));
  const DataType type = items[0].type();
  Shape item = items[0].shape();
  for (const Term& other : items) {
    require(other.type() == type, "a sequence cannot hold both ", type, " and ", other.type());
    item = common_shape(item, other.shape());
  }
  return {type, item, std::move(items)};
}

Sequence cut_sequence(const Sequence::Cut& cut) {
  const Shape whole = common_shape(cut.whole.shape(), cut.whole.shape());
  Shape item = whole.has_rank() ? Shape() : whole;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (axis != cut.whole.axis(cut.axis)) {
      item.push_back(whole[axis]);
    } else if (cut.keeps_axis) {
      item.push_back(cut.sizes ? unknown_dim : 1);
    }
  }
  return {.type = cut.whole.type(), .item = item, .cut = cut};
}

Sequence repacked(const Sequence& like, const Term& elements, const Term& table) {
  const Term starts = emit(op::CumSum{.exclusive = true}, {column(table, count_column), table.number(0)});
  return {.type = like.type,
          .item = like.item,
          .packed = {elements, concat({starts, slice(table, 1, +count_column, to_end)}, 1)}};
}

std::optional<Terms> listed(const Call& call, const Sequence& sequence) {
  if (sequence.items || !sequence.cut.whole) return sequence.items;
  const std::optional<std::int64_t> length = length_of(sequence).known();
  if (!length || *length > most_listed) return std::nullopt;
  call.scope().session().spend(*length);
  Terms items;
  for (std::int64_t index = 0; index < *length; ++index)
    items.push_back(
        cut_item(sequence.cut, sequence.cut.whole.number(DataType::i64, static_cast<double>(index))));
  return items;
}

Sequence with_packed(const Call& call, Sequence sequence) {
  if (sequence.packed.table) return sequence;
  Terms parts;
  if (sequence.items) {
    constexpr std::int64_t nodes_per_item = 8;
    call.scope().session().spend(nodes_per_item * std::ssize(*sequence.items));
    Terms lists;
    Terms rows;
    for (const Term& item : *sequence.items) {
      lists.push_back(as_list(item));
      rows.push_back(row_of(item));
    }
    parts = {concat(lists, 0), concat(rows, 0)};
  } else {
    parts = join_trips(call, length_of(sequence), {binding_of(sequence)},
                       [](const Term& trip, const Bindings& in) {
                         const Term item = cut_item(in[0].sequence->cut, trip);
                         return Terms{as_list(item), row_of(item)};
                       });
  }
  sequence.packed = repacked(sequence, parts[0], parts[1]).packed;
  return sequence;
}

Term length_of(const Sequence& sequence) {
  const Sequence::Cut& cut = sequence.cut;
  if (cut.whole) return cut.sizes ? dim(cut.sizes, 0) : dim(cut.whole, cut.axis);
  if (!sequence.items || sequence.items->empty()) return dim(sequence.packed.table, 0);
  return sequence.items->front().list({std::ssize(*sequence.items)});
}

Term item_at(const Call& call, const Sequence& sequence, const Term& position) {
  if (!sequence.item) malformed("the sequence is empty");
  if (const std::optional<std::int64_t> known = position.known(); known && sequence.items)
    return (*sequence.items)[checked_position(*known, std::ssize(*sequence.items))];
  if (sequence.cut.whole) return cut_item(sequence.cut, position);
  return packed_item(with_packed(call, sequence), *sequence.item, position);
}

Sequence items_between(const Call& call, const Sequence& sequence, const Term& first, const Term& last) {
  const std::optional<std::int64_t> from = first.known();
  const std::optional<std::int64_t> to = last.known();
  if (from && from == to) return empty_sequence(first.builder(), sequence.type);
  if (const std::optional<Terms> items = from && to ? listed(call, sequence) : std::nullopt;
      items && from && to)
    return sequence_of(call, {items->begin() + *from, items->begin() + *to});
  const auto [elements, table] = with_packed(call, sequence).packed;
  const Term starts = join(table, {as_list(column(table, start_column)), dim(elements, 0)});
  return repacked(sequence, slice(elements, 0, gather(starts, first), gather(starts, last)),
                  slice(table, 0, first, last));
}

Sequence followed_by(const Call& call, const Sequence& first, const Sequence& second) {
  // Exporters do not always give an empty sequence the type of what they then put in it.
  if (!first.item) return second;
  if (!second.item) return first;
  require(first.type == second.type, "a sequence cannot hold both ", first.type, " and ", second.type);
  std::optional<Terms> items = listed(call, first);
  const std::optional<Terms> more = listed(call, second);
  if (items && more) {
    items->insert(items->end(), more->begin(), more->end());
    return items->empty() ? first : sequence_of(call, std::move(*items));
  }
  const Sequence::Packed a = with_packed(call, first).packed;
  const Sequence::Packed b = with_packed(call, second).packed;
  return repacked({first.type, common_shape(*first.item, *second.item)}, concat({a.elements, b.elements}, 0),
                  concat({a.table, b.table}, 0));
}

Term concat_items(const Call& call, const Sequence& sequence, std::int64_t axis, bool new_axis) {
  std::optional<Terms> items = listed(call, sequence);
  if (!sequence.item || (items && items->empty())) malformed("the sequence is empty");
  if (!items) return concat_packed(call, with_packed(call, sequence), *sequence.item, axis, new_axis);
  for (Term& item : *items) item = new_axis ? unsqueeze(item, {axis}) : item;
  return concat(*items, axis);
}

}  // namespace inlay::detail::onnx

#pragma once

#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {

/// An ONNX sequence as ordinary tensors, in one or more of three layouts.
struct Sequence {
  /// The consecutive parts of one tensor.
  struct Cut {
    Term whole;
    std::int64_t axis = 0;
    bool keeps_axis = true;
    /// Lists with an entry per part. Absent if every part has the size 1.
    Term starts;
    Term sizes;
  };
  /// Items of any number and shapes.
  struct Packed {
    /// Those of all the items, in order, as one list.
    Term elements;
    /// A row of int64 per item: where it starts, its number of elements, its rank, and `max_rank` sizes.
    Term table;
  };
  static constexpr std::int64_t table_width = 3 + max_rank;

  DataType type = DataType::f32;
  /// What holds of every item. Nothing if there can be none.
  std::optional<Shape> item;

  /// The items themselves, if their number is known at load.
  std::optional<Terms> items;
  Cut cut;
  Packed packed;
};

/// What two shapes agree on, with every dimension a number or unknown.
Shape common_shape(const Shape& a, const Shape& b);

Sequence empty_sequence(GraphBuilder& builder, DataType type);
/// Of at least one item.
Sequence sequence_of(const Call& call, Terms items);
Sequence cut_sequence(const Sequence::Cut& cut);
/// From the packed layouts of several sequences, joined as they are. `like` gives the type and the item.
Sequence repacked(const Sequence& like, const Term& elements, const Term& table);

/// The items, if their number is known at load.
std::optional<Terms> listed(const Call& call, const Sequence& sequence);
/// The same sequence, with the packed layout among its others.
Sequence with_packed(const Call& call, Sequence sequence);

/// As a list of one.
Term length_of(const Sequence& sequence);
/// A position that is out of range fails the load or the run.
Term item_at(const Call& call, const Sequence& sequence, const Term& position);
/// The items from `first` up to `last`, which are lists of one, and in range.
Sequence items_between(const Call& call, const Sequence& sequence, const Term& first, const Term& last);
Sequence followed_by(const Call& call, const Sequence& first, const Sequence& second);
/// The items concatenated along one of their axes, or stacked along a new one.
Term concat_items(const Call& call, const Sequence& sequence, std::int64_t axis, bool new_axis);

}  // namespace inlay::detail::onnx

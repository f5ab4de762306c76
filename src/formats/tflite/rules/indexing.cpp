#include <algorithm>
#include <limits>

#include <inlay/ops/movement.hpp>
#include <inlay/ops/selection.hpp>

#include "src/formats/formulas/indexing.hpp"
#include "src/formats/tflite/lowering.hpp"
#include "src/formats/tflite/rules/decoder.hpp"

namespace inlay::detail::tflite {
namespace {

/// A list as a tensor of `rank` that varies along `axis` alone.
Term along(const Term& list, int axis, int rank) {
  Integers others = axis_range(0, rank);
  others.erase(others.begin() + axis);
  return unsqueeze(list, others);
}

/// Rows of a table whose scales differ from row to row, as floats. The table itself stays 8-bit.
Term dequantized_rows(const Term& table, const Term& rows) {
  const auto quantization = table.form().quantization;
  const std::int64_t count = table.size(0);
  const Shape per_row{count, std::ssize(quantization->scales) / count, 1};
  const std::vector<float> zero_points(quantization->zero_points.begin(), quantization->zero_points.end());
  const Term stored = gather(plain(table), rows);
  const Term blocks =
      reshape(cast(stored, DataType::f32), {dims(rows), per_row[1], table.shape().count() / per_row.count()});
  const Term centred = blocks - gather(table.floats(zero_points, per_row), rows);
  return reshape(centred * gather(table.floats(quantization->scales, per_row), rows), {dims(stored)});
}

Term gather_slices(const Term& x, const Term& indices, int axis) {
  const auto quantization = x.form().quantization;
  if (!quantization || quantization->per_tensor()) return gather(x, indices, axis);
  const std::int64_t block = quantization->block;
  const bool by_row = block == 0 ? quantization->axis == 0 : x.rank() > 1 && x.size(-1) % block == 0;
  if (axis == 0 && by_row && x.shape().is_static() && x.size(0) > 0) return dequantized_rows(x, indices);
  return gather(real(x), indices, axis);
}

void lower_gather(Lowering& node) {
  const Term x = node.input(0);
  const Term indices = plain(node.input(1));
  const int axis = checked_axis(node[schema::gather::axis], x.rank());
  int batch = node[schema::gather::batch_dims];
  if (batch < 0) batch += indices.rank();
  if (batch < 0 || batch > axis || batch > indices.rank()) malformed("its batch axes are out of range");
  if (batch == 0) return node.give(gather_slices(x, indices, axis));

  // GatherND indexes the axis that follows the batch: bring it there, and put the result's axes back.
  const auto rotated = [&](int rank, int middle, int last) {
    Integers order = axis_range(0, rank);
    std::rotate(order.begin() + batch, order.begin() + middle, order.begin() + last);
    return order;
  };
  const Term picked =
      emit(op::GatherND{batch}, {transpose(x, rotated(x.rank(), axis, axis + 1)), unsqueeze(indices, {-1})});
  const int rank = x.rank() - 1 + indices.rank() - batch;
  node.give(transpose(picked, rotated(rank, indices.rank(), indices.rank() + axis - batch)));
}

void embedding_lookup(Lowering& node) {
  const Term table = is_float(node.form().type) ? node.float_model_weights(1) : node.input(1);
  node.give(gather_slices(table, plain(node.input(0)), 0));
}

void gather_nd(Lowering& node) { node.give(emit(op::GatherND{}, {node.input(0), plain(node.input(1))})); }

void scatter_nd(Lowering& node) {
  const Term updates = real(node.input(1));
  const op::ScatterND scatter{updates.type() == DataType::boolean ? op::ScatterFunction::max
                                                                  : op::ScatterFunction::add};
  node.give(emit(scatter, {expand(updates.number(0), {node.list(2)}), plain(node.input(0)), updates}));
}

void sparse_to_dense(Lowering& node) {
  Term indices = plain(node.input(0));
  if (indices.rank() < 2) indices = unsqueeze(as_list(indices), {1});
  const Term background = expand(as_scalar(plain(node.input(3))), {node.list(1)});
  node.give(emit(op::ScatterND{}, {background, indices, expand(plain(node.input(2)), {dim(indices, 0)})}));
}

/// Starts move back as far as needed for the update to fit.
void dynamic_update_slice(Lowering& node) {
  const Term x = node.input(0);
  const Term update = in_form(node.input(1), x.form());
  const Term starts = node.list(2);
  update.expect_rank(x.rank(), "its update");
  if (starts.size(0) != x.rank()) malformed("it needs a start for each of its ", x.rank(), " axes");
  Integers parts = axis_range(0, x.rank());
  std::erase_if(
      parts, [&](std::int64_t axis) { return is_number(x.size(axis)) && x.size(axis) == update.size(axis); });
  if (parts.empty()) return node.give(update);
  const auto start = [&](int axis) {
    return maximum(minimum(entry(starts, axis), dim(x, axis) - dim(update, axis)), 0);
  };
  const auto last = static_cast<int>(parts.back());
  if (parts.size() == 1 && x.type() == DataType::f32)
    return node.give(append_along(x, update, last, start(last)));
  // Trailing axes that the update covers in full are moved as whole slices.
  const int partial = last + 1;
  std::vector<Term> coordinates;
  for (int axis = 0; axis < partial; ++axis) {
    coordinates.push_back(expand(along(range(dim(update, axis)) + start(axis), axis, partial + 1),
                                 {dims(update, 0, partial), 1}));
  }
  node.give(reinterpret(emit(op::ScatterND{}, {plain(x), concat(coordinates, -1), plain(update)}), x.form()));
}

void lower_one_hot(Lowering& node) {
  const Term indices = cast(plain(node.input(0)), DataType::i64);
  const int axis = checked_axis(node[schema::one_hot_axis], indices.rank() + 1);
  node.give(one_hot(unsqueeze(indices, {axis}), axis, node.list(1), as_scalar(node.input(2)),
                    as_scalar(node.input(3))));
}

void nonzero_indices(Lowering& node) { node.give(transpose(emit(op::NonZero{}, {node.input(0)}), {1, 0})); }

void unique(Lowering& node) {
  const Term x = node.input(0);
  x.expect_rank(1, "its input");
  const std::vector<Term> found = emit_many(op::Unique{.sorted = false}, {plain(x)}, 3);
  node.give(std::vector<Binding>{{reinterpret(found[0], x.form())}, {found[2]}});
}

void lower_reverse_sequence(Lowering& node) {
  const Term x = node.input(0);
  const int axis = checked_axis(node[schema::reverse_sequence::sequence_axis], x.rank());
  const int batch_axis = checked_axis(node[schema::reverse_sequence::batch_axis], x.rank());
  if (axis == batch_axis) malformed("its sequence and batch axes are the same");
  node.give(reverse_sequence(x, node.list(1), axis, batch_axis));
}

/// `matrices` with `diagonals` written over their diagonals.
Term with_diagonals(const Term& matrices, const Term& diagonals) {
  const int rank = matrices.rank();
  // A tall matrix has rows that its diagonal does not reach.
  const Term by_row = pad_axis(diagonals, -1, 0, dim(matrices, -2) - dim(diagonals, -1));
  return where(equal(positions(matrices, rank - 2), positions(matrices, rank - 1)), unsqueeze(by_row, {-1}),
               matrices);
}

void matrix_diagonal(Lowering& node) {
  const Term diagonals = real(node.input(0));
  if (diagonals.rank() < 1) malformed("its input must have rank 1 or more");
  node.give(where(identity_mask(dim(diagonals, -1)), unsqueeze(diagonals, {-1}), 0));
}

void matrix_set_diagonal(Lowering& node) {
  const Term matrices = node.input(0);
  if (matrices.rank() < 2) malformed("its input must have rank 2 or more");
  node.input(1).expect_rank(matrices.rank() - 1, "its diagonal");
  node.give(with_diagonals(matrices, node.input(1)));
}

/// Combines the slices of input 0 that input 1 gives the same number. Negative numbers drop their slices.
void give_segments(Lowering& node, op::ScatterFunction function, const Term& count) {
  const Term x = node.input(0);
  const Term ids = cast(plain(node.input(1)), DataType::i64);
  if (ids.rank() > x.rank()) malformed("its segment numbers have more axes than its data");
  // Scalars saturate, so the largest double serves for integers too.
  const double largest =
      x.type() == DataType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const double neutral = function == op::ScatterFunction::add   ? 0
                         : function == op::ScatterFunction::mul ? 1
                         : function == op::ScatterFunction::min ? largest
                                                                : -largest;
  // Row 0 collects what is dropped.
  const Term empty = expand(x.number(neutral), {count + 1, dims(x, ids.rank())});
  const Term rows = unsqueeze(maximum(ids + 1, 0), {-1});
  node.give(slice(emit(op::ScatterND{function}, {empty, rows, x}), 0, 1, to_end));
}

template <op::ScatterFunction function>
void unsorted_segments(Lowering& node) {
  give_segments(node, function, node.list(2));
}

void segment_sum(Lowering& node) {
  const Term ids = node.list(1);
  give_segments(node, op::ScatterFunction::add, largest_along(join(ids, {ids, -1}), 0) + 1);
}

constexpr OperatorRule rules[] = {
    {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice},
    {"EMBEDDING_LOOKUP", embedding_lookup},
    {"GATHER", lower_gather, Complex::by_parts},
    {"GATHER_ND", gather_nd, Complex::by_parts},
    {"MATRIX_DIAG", matrix_diagonal},
    {"MATRIX_SET_DIAG", matrix_set_diagonal},
    {"ONE_HOT", lower_one_hot},
    {"REVERSE_SEQUENCE", lower_reverse_sequence},
    {"SCATTER_ND", scatter_nd},
    {"SEGMENT_SUM", segment_sum},
    {"SPARSE_TO_DENSE", sparse_to_dense},
    {"UNIQUE", unique},
    {"UNSORTED_SEGMENT_MAX", unsorted_segments<op::ScatterFunction::max>},
    {"UNSORTED_SEGMENT_MIN", unsorted_segments<op::ScatterFunction::min>},
    {"UNSORTED_SEGMENT_PROD", unsorted_segments<op::ScatterFunction::mul>},
    {"UNSORTED_SEGMENT_SUM", unsorted_segments<op::ScatterFunction::add>},
    {"WHERE", nonzero_indices},
};

}  // namespace

std::span<const OperatorRule> indexing_rules() { return rules; }

}  // namespace inlay::detail::tflite

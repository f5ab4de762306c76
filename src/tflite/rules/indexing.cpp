#include <algorithm>
#include <limits>

#include <inlay/ops/movement.hpp>
#include <inlay/ops/selection.hpp>

#include "src/tflite/lowering.hpp"

namespace inlay::detail::tflite {
namespace {

/// A list as a tensor of `rank` that varies along `axis` alone.
Term along(const Term& list, int axis, int rank) {
  Axes others = axis_range(0, rank);
  others.erase(others.begin() + axis);
  return list.unsqueeze(others);
}

/// The position of each element of `x` along an axis, ready to broadcast.
Term positions(const Term& x, int axis) { return along(x.size(axis).iota(), axis, x.rank()); }

/// Rows of a table whose scales differ from row to row, as floats. The table itself stays 8-bit.
Term dequantized_rows(const Term& table, const Term& rows) {
  const auto quantization = table.form().quantization;
  const std::int64_t count = table.dim(0);
  const Shape per_row{count, std::ssize(quantization->scales) / count, 1};
  const std::vector<float> zero_points(quantization->zero_points.begin(), quantization->zero_points.end());
  const Term stored = table.plain().gather(rows);
  const Term blocks =
      stored.cast(DataType::f32).reshape({rows.sizes(), per_row[1], table.shape().count() / per_row.count()});
  const Term centred = blocks - table.floats(zero_points, per_row).gather(rows);
  return (centred * table.floats(quantization->scales, per_row).gather(rows)).reshape({stored.sizes()});
}

Term gather_slices(const Term& x, const Term& indices, int axis) {
  const auto quantization = x.form().quantization;
  if (!quantization || quantization->per_tensor()) return x.gather(indices, axis);
  const std::int64_t block = quantization->block;
  const bool by_row = block == 0 ? quantization->axis == 0 : x.rank() > 1 && x.dim(-1) % block == 0;
  if (axis == 0 && by_row && x.shape().is_static() && x.dim(0) > 0) return dequantized_rows(x, indices);
  return x.real().gather(indices, axis);
}

Status gather(Lowering& node) {
  const Term x = node.input(0);
  const Term indices = node.input(1).plain();
  INLAY_ASSIGN(const int axis, checked_axis(node[schema::gather::axis], x.rank()));
  int batch = node[schema::gather::batch_dims];
  if (batch < 0) batch += indices.rank();
  if (batch < 0 || batch > axis || batch > indices.rank()) return invalid("its batch axes are out of range");
  if (batch == 0) return node.give(gather_slices(x, indices, axis));

  // GatherND indexes the axis that follows the batch: bring it there, and put the result's axes back.
  const auto rotated = [&](int rank, int middle, int last) {
    Axes order = axis_range(0, rank);
    std::rotate(order.begin() + batch, order.begin() + middle, order.begin() + last);
    return order;
  };
  const Term picked =
      emit(op::GatherND{batch}, {x.transpose(rotated(x.rank(), axis, axis + 1)), indices.unsqueeze({-1})});
  const int rank = x.rank() - 1 + indices.rank() - batch;
  return node.give(picked.transpose(rotated(rank, indices.rank(), indices.rank() + axis - batch)));
}

Status embedding_lookup(Lowering& node) {
  const Term table = is_float(node.form().type) ? node.float_model_weights(1) : node.input(1);
  return node.give(gather_slices(table, node.input(0).plain(), 0));
}

Status gather_nd(Lowering& node) {
  return node.give(emit(op::GatherND{}, {node.input(0), node.input(1).plain()}));
}

Status scatter_nd(Lowering& node) {
  const Term updates = node.input(1).real();
  const op::ScatterND scatter{updates.type() == DataType::boolean ? op::ScatterFunction::max
                                                                  : op::ScatterFunction::add};
  return node.give(emit(scatter, {updates.scalar(0).expand({node.list(2)}), node.input(0).plain(), updates}));
}

Status sparse_to_dense(Lowering& node) {
  Term indices = node.input(0).plain();
  if (indices.rank() < 2) indices = indices.flatten().unsqueeze({1});
  const Term background = node.input(3).plain().reshape({}).expand({node.list(1)});
  return node.give(
      emit(op::ScatterND{}, {background, indices, node.input(2).plain().expand({indices.size(0)})}));
}

/// Starts move back as far as needed for the update to fit.
Status dynamic_update_slice(Lowering& node) {
  const Term x = node.input(0);
  const Term update = node.input(1).convert(x.form());
  const Term starts = node.list(2);
  INLAY_TRY(expect_rank(update, x.rank(), "update"));
  if (starts.dim(0) != x.rank()) return invalid("it needs a start for each of its ", x.rank(), " axes");
  // Trailing axes that the update covers in full are moved as whole slices.
  int partial = x.rank();
  while (partial > 0 && is_number(x.dim(partial - 1)) && x.dim(partial - 1) == update.dim(partial - 1))
    --partial;
  if (partial == 0) return node.give(update);
  std::vector<Term> coordinates;
  for (int axis = 0; axis < partial; ++axis) {
    const Term start = greater(lesser(starts.at(axis), x.size(axis) - update.size(axis)), 0);
    coordinates.push_back(
        along(update.size(axis).iota() + start, axis, partial + 1).expand({update.sizes(0, partial), 1}));
  }
  return node.give(
      emit(op::ScatterND{}, {x.plain(), concat(coordinates, -1), update.plain()}).reinterpret(x.form()));
}

Status one_hot(Lowering& node) {
  const Term indices = node.input(0).cast(DataType::i64);
  INLAY_ASSIGN(const int axis, checked_axis(node[schema::one_hot_axis], indices.rank() + 1));
  const Term hit = equal(indices.unsqueeze({axis}), along(node.list(1).iota(), axis, indices.rank() + 1));
  return node.give(where(hit, node.input(2).reshape({}), node.input(3).reshape({})));
}

Status true_positions(Lowering& node) {
  return node.give(emit(op::NonZero{}, {node.input(0)}).transpose({1, 0}));
}

Status unique(Lowering& node) {
  const Term x = node.input(0);
  INLAY_TRY(expect_rank(x, 1, "input"));
  const std::vector<Term> found = emit_many(op::Unique{.sorted = false}, {x.plain()}, 3);
  return node.give(std::vector<Binding>{{found[0].reinterpret(x.form())}, {found[2]}});
}

Status reverse_sequence(Lowering& node) {
  const Term x = node.input(0);
  INLAY_ASSIGN(const int axis, checked_axis(node[schema::reverse_sequence::sequence_axis], x.rank()));
  INLAY_ASSIGN(const int batch_axis, checked_axis(node[schema::reverse_sequence::batch_axis], x.rank()));
  if (axis == batch_axis) return invalid("its sequence and batch axes are the same");
  const Term lengths = along(node.list(1), batch_axis, x.rank());
  const Term steps = positions(x, axis);
  return node.give(
      x.gather_elements(where(steps < lengths, lengths - 1 - steps, steps).expand({x.sizes()}), axis));
}

/// `matrices` with `diagonals` written over their diagonals.
Term with_diagonals(const Term& matrices, const Term& diagonals) {
  const int rank = matrices.rank();
  // A tall matrix has rows that its diagonal does not reach.
  Sizes pads(2 * diagonals.rank(), 0);
  pads.back() = matrices.size(-2) - diagonals.size(-1);
  return where(equal(positions(matrices, rank - 2), positions(matrices, rank - 1)),
               diagonals.pad(pads).unsqueeze({-1}), matrices);
}

Status matrix_diagonal(Lowering& node) {
  const Term diagonals = node.input(0).real();
  if (diagonals.rank() < 1) return invalid("its input must have rank 1 or more");
  const Term row = diagonals.size(-1).iota();
  return node.give(where(equal(row.unsqueeze({1}), row), diagonals.unsqueeze({-1}), 0));
}

Status matrix_set_diagonal(Lowering& node) {
  const Term matrices = node.input(0);
  if (matrices.rank() < 2) return invalid("its input must have rank 2 or more");
  INLAY_TRY(expect_rank(node.input(1), matrices.rank() - 1, "diagonal"));
  return node.give(with_diagonals(matrices, node.input(1)));
}

/// Combines the slices of input 0 that input 1 gives the same number. Negative numbers drop their slices.
Status give_segments(Lowering& node, op::ScatterFunction function, const Term& count) {
  const Term x = node.input(0);
  const Term ids = node.input(1).cast(DataType::i64);
  if (ids.rank() > x.rank()) return invalid("its segment numbers have more axes than its data");
  // Scalars saturate, so the largest double serves for integers too.
  const double largest =
      x.type() == DataType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const double neutral = function == op::ScatterFunction::add   ? 0
                         : function == op::ScatterFunction::mul ? 1
                         : function == op::ScatterFunction::min ? largest
                                                                : -largest;
  // Row 0 collects what is dropped.
  const Term empty = x.scalar(neutral).expand({count + 1, x.sizes(ids.rank())});
  const Term rows = greater(ids + 1, 0).unsqueeze({-1});
  return node.give(emit(op::ScatterND{function}, {empty, rows, x}).slice(0, 1, far_end));
}

template <op::ScatterFunction function>
Status unsorted_segments(Lowering& node) {
  return give_segments(node, function, node.list(2));
}

Status segment_sum(Lowering& node) {
  const Term ids = node.list(1);
  return give_segments(node, op::ScatterFunction::add, ids.list({ids, -1}).largest(0) + 1);
}

constexpr OperatorRule rules[] = {
    {"DYNAMIC_UPDATE_SLICE", 3, dynamic_update_slice},
    {"EMBEDDING_LOOKUP", 2, embedding_lookup},
    {"GATHER", 2, gather, Complex::by_parts},
    {"GATHER_ND", 2, gather_nd, Complex::by_parts},
    {"MATRIX_DIAG", 1, matrix_diagonal},
    {"MATRIX_SET_DIAG", 2, matrix_set_diagonal},
    {"ONE_HOT", 4, one_hot},
    {"REVERSE_SEQUENCE", 2, reverse_sequence},
    {"SCATTER_ND", 3, scatter_nd},
    {"SEGMENT_SUM", 2, segment_sum},
    {"SPARSE_TO_DENSE", 4, sparse_to_dense},
    {"UNIQUE", 1, unique},
    {"UNSORTED_SEGMENT_MAX", 3, unsorted_segments<op::ScatterFunction::max>},
    {"UNSORTED_SEGMENT_MIN", 3, unsorted_segments<op::ScatterFunction::min>},
    {"UNSORTED_SEGMENT_PROD", 3, unsorted_segments<op::ScatterFunction::mul>},
    {"UNSORTED_SEGMENT_SUM", 3, unsorted_segments<op::ScatterFunction::add>},
    {"WHERE", 1, true_positions},
};

}  // namespace

std::span<const OperatorRule> indexing_rules() { return rules; }

}  // namespace inlay::detail::tflite

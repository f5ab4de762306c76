#include <inlay/ops/image.hpp>

#include <inlay/ops/reduce.hpp>

#include "src/formats/formulas/movement.hpp"
#include "src/formats/formulas/norms.hpp"
#include "src/formats/tflite/rules/window.hpp"

namespace inlay::detail::tflite {
namespace {

Term pooled(const Lowering& node, op::PoolFunction function, const Term& x, const StoredAs& form) {
  x.expect_rank(4, "its input");
  op::Pool pool{function, {node[schema::pool_2d::filter_h], node[schema::pool_2d::filter_w]}};
  pool.window = window_2d(node);
  bool global = true;
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t size = x.size(axis + 1);
    const std::int64_t least_stride = pool.window.padding == Padding::given ? 1 : size;
    global = global && size > 0 && pool.kernel[axis] == size && pool.window.strides[axis] >= least_stride;
  }
  if (!global) return emit(pool, {x}, form);
  const op::Reduce reduce{function == op::PoolFunction::max ? op::ReduceFunction::max
                                                            : op::ReduceFunction::mean};
  return emit(reduce, {x, x.list({1, 2})}, form);
}

template <op::PoolFunction function>
void pool(Lowering& node) {
  const Term y = pooled(node, function, node.input(0), node.form());
  node.give_applied(y, node.activation(schema::pool_2d::activation));
}

void l2_pool(Lowering& node) {
  const auto mean = [&](const Term& squares) { return pooled(node, op::PoolFunction::average, squares, {}); };
  node.give_applied(l2_norm(node.input(0), mean), node.activation(schema::pool_2d::activation));
}

void local_response_normalization(Lowering& node) {
  namespace field = schema::local_response_normalization;
  const Term x = node.input(0);
  const std::int64_t radius = node[field::radius];
  if (radius < 0) malformed("its radius is negative");
  const std::int64_t size = 2 * radius + 1;
  const Term mean = moving_average(reshape(unary(UnaryFunction::square, x), {-1, dim(x, -1), 1}), size);
  const Term base =
      reshape(mean, {dims(x)}) * (static_cast<double>(node[field::alpha]) * static_cast<double>(size)) +
      node[field::bias];
  node.give(x * binary(BinaryFunction::pow, base, -node[field::beta]));
}

void give_resized(Lowering& node, op::Resize resize, bool align_corners, bool half_pixel_centers) {
  node.input(0).expect_rank(4, "its input");
  if (align_corners && half_pixel_centers) unsupported("with both aligned corners and half-pixel centres");
  if (!half_pixel_centers)
    resize.coordinates = align_corners ? op::Coordinates::align_corners : op::Coordinates::asymmetric;
  resize.axes = {1, 2};
  node.give(resize, {node.input(0), Term(), node.list(1)});
}

void resize_bilinear(Lowering& node) {
  namespace field = schema::resize_bilinear;
  give_resized(node, {op::Interpolation::linear, op::Coordinates::half_pixel}, node[field::align_corners],
               node[field::half_pixel_centers]);
}

void resize_nearest(Lowering& node) {
  namespace field = schema::resize_nearest;
  const bool corners = node[field::align_corners];
  const bool centres = node[field::half_pixel_centers];
  const bool fixed_point = size_of(node.input(0).type()) == 1 && !corners && !centres;
  const op::Resize resize{
      .coordinates = op::Coordinates::tf_half_pixel_for_nn,
      .rounding = corners ? op::Rounding::prefer_ceil : op::Rounding::floor,
      .arithmetic = fixed_point ? op::CellArithmetic::fixed_point : op::CellArithmetic::float32};
  give_resized(node, resize, corners, centres);
}

template <Term (*formula)(const Term&, std::int64_t, BlockLayout)>
void move_blocks(Lowering& node) {
  node.input(0).expect_rank(4, "its input");
  if (node[schema::block_size] < 1) malformed("its block size must be positive");
  node.give(formula(node.input(0), node[schema::block_size], BlockLayout::nhwc));
}

/// The number of axes that SPACE_TO_BATCH_ND or its inverse splits into blocks.
int blocked_axes(const Lowering& node) {
  const int count = known_length(node.list(1), node.input(0).rank() - 1, "block shape");
  if (node.list(2).size(0) != 2 * count) malformed("it needs two margins for each of its ", count, " blocks");
  return count;
}

void space_to_batch(Lowering& node) {
  const int count = blocked_axes(node);
  const Term blocks = node.list(1);
  const Term margins = node.list(2);
  const int rank = node.input(0).rank();
  Sizes before(rank, 0);
  Sizes after(rank, 0);
  for (int i = 0; i < count; ++i) {
    before[1 + i] = entry(margins, 2 * i);
    after[1 + i] = entry(margins, 2 * i + 1);
  }
  const Term x = pad(node.input(0), join(blocks, before), join(blocks, after));
  // [batch, (cells, block)..., rest] becomes [(block..., batch), cells..., rest].
  Sizes split{dim(x, 0)};
  Sizes joined{dim(x, 0)};
  Integers order;
  for (int i = 0; i < count; ++i) {
    const Term cells = dim(x, 1 + i) / entry(blocks, i);
    split.insert(split.end(), {cells, entry(blocks, i)});
    joined[0] = joined[0] * entry(blocks, i);
    joined.push_back(cells);
    order.push_back(2 + 2 * i);
  }
  order.push_back(0);
  for (int i = 0; i < count; ++i) order.push_back(1 + 2 * i);
  for (int axis = 1 + 2 * count; axis < rank + count; ++axis) order.push_back(axis);
  split.push_back(dims(x, 1 + count));
  joined.push_back(dims(x, 1 + count));
  node.give(reshape(transpose(reshape(x, split), order), joined));
}

void batch_to_space(Lowering& node) {
  const int count = blocked_axes(node);
  const Term x = node.input(0);
  const Term blocks = node.list(1);
  const Term margins = node.list(2);
  Term batch = dim(x, 0);
  Integers order{count};
  Sizes joined;
  Sizes starts;
  Sizes ends;
  for (int i = 0; i < count; ++i) {
    batch = batch / entry(blocks, i);
    order.insert(order.end(), {count + 1 + i, i});
    joined.push_back(dim(x, 1 + i) * entry(blocks, i));
    starts.push_back(entry(margins, 2 * i));
    ends.push_back(joined.back() - entry(margins, 2 * i + 1));
  }
  for (int axis = 1 + 2 * count; axis < x.rank() + count; ++axis) order.push_back(axis);
  const Term spread = transpose(reshape(x, {blocks, batch, dims(x, 1)}), order);
  const Term whole = reshape(spread, {batch, join(x, joined), dims(x, 1 + count)});
  node.give(slice_axes(whole, axis_range(1, 1 + count), starts, ends));
}

constexpr OperatorRule rules[] = {
    {"AVERAGE_POOL_2D", pool<op::PoolFunction::average>},
    {"BATCH_TO_SPACE_ND", batch_to_space},
    {"DEPTH_TO_SPACE", move_blocks<depth_to_space>},
    {"L2_POOL_2D", l2_pool},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization},
    {"MAX_POOL_2D", pool<op::PoolFunction::max>},
    {"RESIZE_BILINEAR", resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", resize_nearest},
    {"SPACE_TO_BATCH_ND", space_to_batch},
    {"SPACE_TO_DEPTH", move_blocks<space_to_depth>},
};

}  // namespace

std::span<const OperatorRule> image_rules() { return rules; }

}  // namespace inlay::detail::tflite

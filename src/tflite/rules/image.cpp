#include <inlay/ops/image.hpp>

#include <inlay/ops/reduce.hpp>

#include "src/tflite/rules/window.hpp"

namespace inlay::detail::tflite {
namespace {

Result<Term> pooled(const Lowering& node, op::PoolFunction function, const Term& x, const StoredAs& form) {
  INLAY_TRY(expect_rank(x, 4, "input"));
  op::Pool pool{function, {node[schema::pool_2d::filter_h], node[schema::pool_2d::filter_w]}};
  INLAY_ASSIGN(pool.window, window_2d(node));
  bool global = true;
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t size = x.dim(axis + 1);
    const std::int64_t least_stride = pool.window.padding == Padding::given ? 1 : size;
    global = global && size > 0 && pool.kernel[axis] == size && pool.window.strides[axis] >= least_stride;
  }
  if (!global) return emit(pool, {x}, form);
  const op::Reduce reduce{function == op::PoolFunction::max ? op::ReduceFunction::max
                                                            : op::ReduceFunction::mean};
  return emit(reduce, {x, x.integers({1, 2})}, form);
}

template <op::PoolFunction function>
Status pool(Lowering& node) {
  INLAY_ASSIGN(const Term y, pooled(node, function, node.input(0), node.form()));
  return node.give_applied(y, node.activation(schema::pool_2d::activation));
}

Status l2_pool(Lowering& node) {
  INLAY_ASSIGN(const Term mean,
               pooled(node, op::PoolFunction::average, node.input(0).apply(UnaryFunction::square), {}));
  return node.give_applied(mean.apply(UnaryFunction::sqrt), node.activation(schema::pool_2d::activation));
}

Status local_response_normalization(Lowering& node) {
  namespace field = schema::local_response_normalization;
  const Term x = node.input(0);
  const std::int64_t radius = node[field::radius];
  if (radius < 0) return invalid("its radius is negative");
  // The channels become the one spatial axis of a pool.
  const op::Pool window{.function = op::PoolFunction::average,
                        .kernel = {2 * radius + 1},
                        .window = {.pads_before = {radius}, .pads_after = {radius}},
                        .count_padding = true};
  const Term mean = emit(window, {x.apply(UnaryFunction::square).reshape({-1, x.size(-1), 1})});
  const Term base = mean.reshape({x.sizes()}) *
                        (static_cast<double>(node[field::alpha]) * static_cast<double>(window.kernel[0])) +
                    node[field::bias];
  return node.give(x * combine(BinaryFunction::pow, base, -node[field::beta]));
}

Status give_resized(Lowering& node, op::Resize resize, bool align_corners, bool half_pixel_centers) {
  INLAY_TRY(expect_rank(node.input(0), 4, "input"));
  if (align_corners && half_pixel_centers)
    return unsupported("with both aligned corners and half-pixel centres");
  if (!half_pixel_centers)
    resize.coordinates = align_corners ? op::Coordinates::align_corners : op::Coordinates::asymmetric;
  resize.axes = {1, 2};
  return node.give(resize, {node.input(0), Term(), node.list(1)});
}

Status resize_bilinear(Lowering& node) {
  namespace field = schema::resize_bilinear;
  return give_resized(node, {op::Interpolation::linear, op::Coordinates::half_pixel},
                      node[field::align_corners], node[field::half_pixel_centers]);
}

Status resize_nearest(Lowering& node) {
  namespace field = schema::resize_nearest;
  const op::Rounding rounding = node[field::align_corners] ? op::Rounding::prefer_ceil : op::Rounding::floor;
  return give_resized(node, {op::Interpolation::nearest, op::Coordinates::tf_half_pixel_for_nn, rounding},
                      node[field::align_corners], node[field::half_pixel_centers]);
}

Result<std::int64_t> block_size(const Lowering& node) {
  INLAY_TRY(expect_rank(node.input(0), 4, "input"));
  if (node[schema::block_size] < 1) return invalid("its block size must be positive");
  return node[schema::block_size];
}

Status space_to_depth(Lowering& node) {
  INLAY_ASSIGN(const std::int64_t block, block_size(node));
  const Term x = node.input(0);
  const Term rows = x.size(1) / block;
  const Term columns = x.size(2) / block;
  const Term run = x.size(3) * block;
  const Term blocks = x.reshape({x.size(0), rows, block, columns, run}).transpose({0, 1, 3, 2, 4});
  return node.give(blocks.reshape({x.size(0), rows, columns, run * block}));
}

Status depth_to_space(Lowering& node) {
  INLAY_ASSIGN(const std::int64_t block, block_size(node));
  const Term x = node.input(0);
  const Term run = x.size(3) / block;
  const Term blocks = x.reshape({x.sizes(0, 3), block, run}).transpose({0, 1, 3, 2, 4});
  return node.give(blocks.reshape({x.size(0), x.size(1) * block, x.size(2) * block, run / block}));
}

/// The number of axes that SPACE_TO_BATCH_ND or its inverse splits into blocks.
Result<int> blocked_axes(const Lowering& node) {
  INLAY_ASSIGN(const int count, known_length(node.list(1), node.input(0).rank() - 1, "block shape"));
  if (node.list(2).dim(0) != 2 * count)
    return invalid("it needs two margins for each of its ", count, " blocks");
  return count;
}

Status space_to_batch(Lowering& node) {
  INLAY_ASSIGN(const int count, blocked_axes(node));
  const Term blocks = node.list(1);
  const Term margins = node.list(2);
  const int rank = node.input(0).rank();
  Sizes pads(2 * rank, 0);
  for (int i = 0; i < count; ++i) {
    pads[1 + i] = margins.at(2 * i);
    pads[rank + 1 + i] = margins.at(2 * i + 1);
  }
  const Term x = node.input(0).pad(pads);
  // [batch, (cells, block)..., rest] becomes [(block..., batch), cells..., rest].
  Sizes split{x.size(0)};
  Sizes joined{x.size(0)};
  Axes order;
  for (int i = 0; i < count; ++i) {
    const Term cells = x.size(1 + i) / blocks.at(i);
    split.insert(split.end(), {cells, blocks.at(i)});
    joined[0] = joined[0] * blocks.at(i);
    joined.push_back(cells);
    order.push_back(2 + 2 * i);
  }
  order.push_back(0);
  for (int i = 0; i < count; ++i) order.push_back(1 + 2 * i);
  for (int axis = 1 + 2 * count; axis < rank + count; ++axis) order.push_back(axis);
  split.push_back(x.sizes(1 + count));
  joined.push_back(x.sizes(1 + count));
  return node.give(x.reshape(split).transpose(order).reshape(joined));
}

Status batch_to_space(Lowering& node) {
  INLAY_ASSIGN(const int count, blocked_axes(node));
  const Term x = node.input(0);
  const Term blocks = node.list(1);
  const Term margins = node.list(2);
  Term batch = x.size(0);
  Axes order{count};
  Sizes joined;
  Sizes starts;
  Sizes ends;
  for (int i = 0; i < count; ++i) {
    batch = batch / blocks.at(i);
    order.insert(order.end(), {count + 1 + i, i});
    joined.push_back(x.size(1 + i) * blocks.at(i));
    starts.push_back(margins.at(2 * i));
    ends.push_back(joined.back() - margins.at(2 * i + 1));
  }
  for (int axis = 1 + 2 * count; axis < x.rank() + count; ++axis) order.push_back(axis);
  const Term spread = x.reshape({blocks, batch, x.sizes(1)}).transpose(order);
  const Term whole = spread.reshape({batch, x.list(joined), x.sizes(1 + count)});
  return node.give(whole.slice(axis_range(1, 1 + count), starts, ends));
}

constexpr OperatorRule rules[] = {
    {"AVERAGE_POOL_2D", 1, pool<op::PoolFunction::average>},
    {"BATCH_TO_SPACE_ND", 3, batch_to_space},
    {"DEPTH_TO_SPACE", 1, depth_to_space},
    {"L2_POOL_2D", 1, l2_pool},
    {"LOCAL_RESPONSE_NORMALIZATION", 1, local_response_normalization},
    {"MAX_POOL_2D", 1, pool<op::PoolFunction::max>},
    {"RESIZE_BILINEAR", 2, resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", 2, resize_nearest},
    {"SPACE_TO_BATCH_ND", 3, space_to_batch},
    {"SPACE_TO_DEPTH", 1, space_to_depth},
};

}  // namespace

std::span<const OperatorRule> image_rules() { return rules; }

}  // namespace inlay::detail::tflite

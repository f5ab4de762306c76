#include <cmath>
#include <limits>

#include <inlay/ops/movement.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/selection.hpp>

#include "src/formats/tflite/file/custom_options.hpp"
#include "src/formats/tflite/lowering.hpp"
#include "src/formats/tflite/nested_graph.hpp"

// Boxes are [count, 4]: two opposite corners, each as y and x.

namespace inlay::detail::tflite {
namespace {

/// `x` with rows of zeros added, to make `rows` in all.
Term filled_up(const Term& x, const Term& rows) {
  return reshape(pad_axis(x, 0, 0, rows - dim(x, 0)), {rows, dims(x, 1)});
}

struct Suppression {
  Term most;  ///< For each class, as a list of one.
  Term overlap;
  Term least_score;  ///< Exclusive.

  /// From scores [classes, count], a class and a box for each survivor: [survivors, 2].
  Term survivors(const Term& boxes, const Term& scores) const {
    const Term chosen = emit(op::NonMaxSuppression{},
                             {unsqueeze(boxes, {0}), unsqueeze(scores, {0}), most, overlap, least_score});
    return slice(chosen, 1, 1, 3);
  }
};

Term column(const Term& matrix, int index) { return pick(matrix, 1, index); }

/// The intersection over union of every box with box `index`.
Term overlaps(const Term& boxes, const Term& index) {
  const Term low = minimum(slice(boxes, 1, 0, 2), slice(boxes, 1, 2, 4));
  const Term high = maximum(slice(boxes, 1, 0, 2), slice(boxes, 1, 2, 4));
  const auto area = [](const Term& sides) { return column(sides, 0) * column(sides, 1); };
  const Term areas = area(high - low);
  const Term shared = area(maximum(minimum(high, gather(high, index)) - maximum(low, gather(low, index)), 0));
  return where(less(0, shared), shared / (areas + gather(areas, index) - shared), 0);
}

/// Takes the best box again and again, each time lowering the scores of those that overlap it.
/// Gives `most` positions and scores; the score is -inf once no box is left.
std::vector<Term> soft_survivors(const Term& boxes, const Term& all_scores, const Suppression& limits,
                                 const Term& sigma) {
  LoopBody body;
  const Term left = body.carry(all_scores);
  const Term scores = where(less(body.capture(limits.least_score), left), left, -infinity);
  const Term best = emit(op::ArgReduce{.keep_dims = false}, {scores});
  const Term overlap = overlaps(body.capture(boxes), best);
  const Term decay =
      unary(UnaryFunction::exp, overlap * overlap * body.capture(where(less(0, sigma), -0.5 / sigma, 0)));
  const Term lowered = where(less(overlap, body.capture(limits.overlap)), scores * decay, -infinity);
  const Term next = where(equal(range(dim(scores, 0)), best), -infinity, lowered);
  const std::vector<Term> results = body.close({.trips = as_scalar(limits.most)},
                                               {reshape(next, {dims(left)}), best, gather(scores, best)});
  return {reshape(results[1], {limits.most}), reshape(results[2], {limits.most})};
}

/// Version 5 also takes the sigma of soft suppression, and gives the scores.
void non_max_suppression(Lowering& node) {
  const Term boxes = node.input(0);
  const Term scores = node.input(1);
  boxes.expect_rank(2, "its boxes");
  scores.expect_rank(1, "its scores");
  const Suppression limits{node.list(2), as_scalar(node.input(3)), as_scalar(node.input(4))};
  const Term sigma = node.input(5);
  std::vector<Binding> outputs;
  if (sigma && (!sigma.is_constant() || less(0, as_scalar(sigma)).known() != 0)) {
    const std::vector<Term> picks = soft_survivors(boxes, scores, limits, as_scalar(sigma));
    const Term found = less(-infinity, picks[1]);
    outputs = {{where(found, picks[0], 0)},
               {where(found, picks[1], 0)},
               {as_scalar(sum_along(cast(found, DataType::i32), 0))}};
  } else {
    const Term picks = column(limits.survivors(boxes, unsqueeze(scores, {0})), 1);
    outputs = {{filled_up(picks, limits.most)},
               {filled_up(gather(scores, picks), limits.most)},
               {as_scalar(dim(picks, 0))}};
  }
  if (!sigma) outputs.erase(outputs.begin() + 1);
  node.give(outputs);
}

/// Offsets and anchors each hold a centre's y and x, then a height and a width.
Term decode_boxes(const Term& offsets, const Term& anchors, const CustomOptions& options) {
  const auto scales = [&](const char* y, const char* x) {
    return offsets.floats({static_cast<float>(options.number(y)), static_cast<float>(options.number(x))},
                          {2});
  };
  const Term sizes = slice(anchors, 1, 2, 4);
  const Term centres =
      slice(offsets, 1, 0, 2) / scales("y_scale", "x_scale") * sizes + slice(anchors, 1, 0, 2);
  const Term halves =
      unary(UnaryFunction::exp, slice(offsets, 1, 2, 4) / scales("h_scale", "w_scale")) * (sizes * 0.5);
  return concat({centres - halves, centres + halves}, 1);
}

struct Detections {
  Term boxes;
  Term classes;
  Term scores;
  Term count;
};

/// Suppresses within each class, and keeps the best of all classes. `scores` is [count, classes].
Detections detect_by_class(const Term& boxes, const Term& scores, const Suppression& limits,
                           std::int64_t most) {
  const Term by_class = transpose(scores, {1, 0});
  const Term survivors = limits.survivors(boxes, by_class);
  const Term count = minimum(dim(survivors, 0), most);
  const std::vector<Term> best =
      emit_many(op::TopK{}, {emit(op::GatherND{}, {by_class, survivors}), count}, 2);
  const Term chosen = gather(survivors, best[1]);
  return {gather(boxes, column(chosen, 1)), column(chosen, 0), best[0], count};
}

/// Suppresses once, by each box's best score, and lists the `labels` best classes of each survivor.
Detections detect_by_box(const Term& boxes, const Term& scores, const Suppression& limits,
                         std::int64_t labels) {
  const Term chosen = column(limits.survivors(boxes, reshape(largest_along(scores, 1), {1, -1})), 1);
  const Term ranked = minimum(dim(scores, 1), labels);
  const std::vector<Term> best = emit_many(op::TopK{}, {gather(scores, chosen), ranked}, 2);
  const Term count = dim(chosen, 0);
  const auto listed = [&](const Term& x) {
    return reshape(pad_axis(x, 1, 0, labels - ranked), {count * labels, dims(x, 2)});
  };
  return {listed(expand(unsqueeze(gather(boxes, chosen), {1}), {1, ranked, 1})), listed(best[1]),
          listed(best[0]), count};
}

/// The bound that `x > bound` needs in order to mean `x >= least`. Denormals may be flushed to zero.
float exclusive_bound(float least) {
  return least == 0 ? -std::numeric_limits<float>::min() : std::nextafter(least, -infinity);
}

void detection_postprocess(Lowering& node) {
  constexpr int default_per_class = 100;
  const CustomOptions options = CustomOptions::read(node.op().custom_options);
  node.input(0).expect_rank(3, "its box offsets");
  node.input(1).expect_rank(3, "its class scores");
  node.input(2).expect_rank(2, "its anchors");
  const std::int64_t most = options.integer("max_detections");
  const std::int64_t labels = options.integer("max_classes_per_detection");
  const std::int64_t classes = options.integer("num_classes");
  const std::int64_t columns = node.channels(1);
  if (most < 0 || labels < 1 || classes < 1 || (columns != classes && columns != classes + 1))
    malformed("its counts of detections and classes do not fit its ", columns, " scores for each box");

  const Term boxes = decode_boxes(squeeze(real(node.input(0)), {0}), node.floats(node.input(2)), options);
  // A first, extra column is the background.
  const Term scores = slice(squeeze(real(node.input(1)), {0}), 1, columns - classes, columns);
  const bool by_class = options.integer("use_regular_nms") != 0;
  const Suppression limits{
      .most = boxes.list({by_class ? options.integer("detections_per_class", default_per_class) : most}),
      .overlap = boxes.number(options.number("nms_iou_threshold")),
      .least_score =
          boxes.number(exclusive_bound(static_cast<float>(options.number("nms_score_threshold"))))};
  const Detections found =
      by_class ? detect_by_class(boxes, scores, limits, most) : detect_by_box(boxes, scores, limits, labels);
  const Term rows = boxes.list({most * labels});
  const auto output = [&](const Term& x) {
    return Binding{unsqueeze(filled_up(cast(x, DataType::f32), rows), {0})};
  };
  node.give(
      {output(found.boxes), output(found.classes), output(found.scores), {cast(found.count, DataType::f32)}});
}

constexpr OperatorRule rules[] = {
    {"NON_MAX_SUPPRESSION_V4", non_max_suppression},
    {"NON_MAX_SUPPRESSION_V5", non_max_suppression},
    {"TFLite_Detection_PostProcess", detection_postprocess},
};

}  // namespace

std::span<const OperatorRule> detection_rules() { return rules; }

}  // namespace inlay::detail::tflite

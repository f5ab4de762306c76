#include <cmath>
#include <limits>

#include <inlay/ops/movement.hpp>
#include <inlay/ops/reduce.hpp>
#include <inlay/ops/selection.hpp>

#include "src/tflite/custom_options.hpp"
#include "src/tflite/lowering.hpp"
#include "src/tflite/nested_graph.hpp"

// Boxes are [count, 4]: two opposite corners, each as y and x.

namespace inlay::detail::tflite {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// `x` with rows of zeros added, to make `rows` in all.
Term filled_up(const Term& x, const Term& rows) {
  Sizes pads(2 * x.rank(), 0);
  pads[x.rank()] = rows - x.size(0);
  return x.pad(pads).reshape({rows, x.sizes(1)});
}

struct Suppression {
  Term most;  ///< For each class, as a list of one.
  Term overlap;
  Term least_score;  ///< Exclusive.

  /// From scores [classes, count], a class and a box for each survivor: [survivors, 2].
  Term survivors(const Term& boxes, const Term& scores) const {
    const Term chosen = emit(op::NonMaxSuppression{},
                             {boxes.unsqueeze({0}), scores.unsqueeze({0}), most, overlap, least_score});
    return chosen.slice(1, 1, 3);
  }
};

Term column(const Term& matrix, int index) { return matrix.slice(1, index, index + 1).squeeze({1}); }

/// The intersection over union of every box with box `index`.
Term overlaps(const Term& boxes, const Term& index) {
  const Term low = lesser(boxes.slice(1, 0, 2), boxes.slice(1, 2, 4));
  const Term high = greater(boxes.slice(1, 0, 2), boxes.slice(1, 2, 4));
  const auto area = [](const Term& sides) { return column(sides, 0) * column(sides, 1); };
  const Term areas = area(high - low);
  const Term shared = area(greater(lesser(high, high.gather(index)) - greater(low, low.gather(index)), 0));
  return where(shared > 0, shared / (areas + areas.gather(index) - shared), 0);
}

/// Takes the best box again and again, each time lowering the scores of those that overlap it.
/// Gives `most` positions and scores; the score is -inf once no box is left.
std::vector<Term> soft_survivors(const Term& boxes, const Term& all_scores, const Suppression& limits,
                                 const Term& sigma) {
  LoopBody body(boxes.builder());
  const Term left = body.carry(all_scores);
  const Term scores = where(left > body.capture(limits.least_score), left, -infinity);
  const Term best = emit(op::ArgReduce{.keep_dims = false}, {scores});
  const Term overlap = overlaps(body.capture(boxes), best);
  const Term decay =
      (overlap * overlap * body.capture(where(sigma > 0, -0.5 / sigma, 0))).apply(UnaryFunction::exp);
  const Term lowered = where(overlap < body.capture(limits.overlap), scores * decay, -infinity);
  const Term next = where(equal(scores.size(0).iota(), best), -infinity, lowered);
  const std::vector<Term> results = body.close({.trips = limits.most.reshape({})},
                                               {next.reshape({left.sizes()}), best, scores.gather(best)});
  return {results[1].reshape({limits.most}), results[2].reshape({limits.most})};
}

/// Version 5 also takes the sigma of soft suppression, and gives the scores.
Status non_max_suppression(Lowering& node) {
  const Term boxes = node.input(0);
  const Term scores = node.input(1);
  INLAY_TRY(expect_rank(boxes, 2, "boxes"));
  INLAY_TRY(expect_rank(scores, 1, "scores"));
  const Suppression limits{node.list(2), node.input(3).reshape({}), node.input(4).reshape({})};
  const Term sigma = node.input(5);
  std::vector<Binding> outputs;
  if (sigma && (!sigma.is_constant() || (sigma.reshape({}) > 0).known() != 0)) {
    const std::vector<Term> picks = soft_survivors(boxes, scores, limits, sigma.reshape({}));
    const Term found = picks[1] > -infinity;
    outputs = {{where(found, picks[0], 0)},
               {where(found, picks[1], 0)},
               {found.cast(DataType::i32).sum(0).reshape({})}};
  } else {
    const Term picks = column(limits.survivors(boxes, scores.unsqueeze({0})), 1);
    outputs = {{filled_up(picks, limits.most)},
               {filled_up(scores.gather(picks), limits.most)},
               {picks.size(0).reshape({})}};
  }
  if (!sigma) outputs.erase(outputs.begin() + 1);
  return node.give(outputs);
}

/// Offsets and anchors each hold a centre's y and x, then a height and a width.
Term decode_boxes(const Term& offsets, const Term& anchors, const CustomOptions& options) {
  const auto scales = [&](const char* y, const char* x) {
    return offsets.floats({static_cast<float>(options.number(y)), static_cast<float>(options.number(x))},
                          {2});
  };
  const Term sizes = anchors.slice(1, 2, 4);
  const Term centres = offsets.slice(1, 0, 2) / scales("y_scale", "x_scale") * sizes + anchors.slice(1, 0, 2);
  const Term halves =
      (offsets.slice(1, 2, 4) / scales("h_scale", "w_scale")).apply(UnaryFunction::exp) * (sizes * 0.5);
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
  const Term by_class = scores.transpose({1, 0});
  const Term survivors = limits.survivors(boxes, by_class);
  const Term count = lesser(survivors.size(0), most);
  const std::vector<Term> best =
      emit_many(op::TopK{}, {emit(op::GatherND{}, {by_class, survivors}), count}, 2);
  const Term chosen = survivors.gather(best[1]);
  return {boxes.gather(column(chosen, 1)), column(chosen, 0), best[0], count};
}

/// Suppresses once, by each box's best score, and lists the `labels` best classes of each survivor.
Detections detect_by_box(const Term& boxes, const Term& scores, const Suppression& limits,
                         std::int64_t labels) {
  const Term chosen = column(limits.survivors(boxes, scores.largest(1).reshape({1, -1})), 1);
  const Term ranked = lesser(scores.size(1), labels);
  const std::vector<Term> best = emit_many(op::TopK{}, {scores.gather(chosen), ranked}, 2);
  const Term count = chosen.size(0);
  const auto listed = [&](const Term& x) {
    Sizes pads(2 * x.rank(), 0);
    pads[x.rank() + 1] = labels - ranked;
    return x.pad(pads).reshape({count * labels, x.sizes(2)});
  };
  return {listed(boxes.gather(chosen).unsqueeze({1}).expand({1, ranked, 1})), listed(best[1]),
          listed(best[0]), count};
}

/// The bound that `x > bound` needs in order to mean `x >= least`. Denormals may be flushed to zero.
float exclusive_bound(float least) {
  return least == 0 ? -std::numeric_limits<float>::min() : std::nextafter(least, -infinity);
}

Status detection_postprocess(Lowering& node) {
  constexpr int default_per_class = 100;
  INLAY_ASSIGN(const CustomOptions options, CustomOptions::read(node.op().custom_options));
  INLAY_TRY(expect_rank(node.input(0), 3, "box offsets"));
  INLAY_TRY(expect_rank(node.input(1), 3, "class scores"));
  INLAY_TRY(expect_rank(node.input(2), 2, "anchors"));
  const std::int64_t most = options.integer("max_detections");
  const std::int64_t labels = options.integer("max_classes_per_detection");
  const std::int64_t classes = options.integer("num_classes");
  const std::int64_t columns = node.channels(1);
  if (most < 0 || labels < 1 || classes < 1 || (columns != classes && columns != classes + 1))
    return invalid("its counts of detections and classes do not fit its ", columns, " scores for each box");

  const Term boxes = decode_boxes(node.input(0).real().squeeze({0}), node.floats(node.input(2)), options);
  // A first, extra column is the background.
  const Term scores = node.input(1).real().squeeze({0}).slice(1, columns - classes, columns);
  const bool by_class = options.integer("use_regular_nms") != 0;
  const Suppression limits{
      .most = boxes.integers({by_class ? options.integer("detections_per_class", default_per_class) : most}),
      .overlap = boxes.scalar(options.number("nms_iou_threshold")),
      .least_score =
          boxes.scalar(exclusive_bound(static_cast<float>(options.number("nms_score_threshold"))))};
  const Detections found =
      by_class ? detect_by_class(boxes, scores, limits, most) : detect_by_box(boxes, scores, limits, labels);
  const Term rows = boxes.integers({most * labels});
  const auto output = [&](const Term& x) {
    return Binding{filled_up(x.cast(DataType::f32), rows).unsqueeze({0})};
  };
  return node.give(
      {output(found.boxes), output(found.classes), output(found.scores), {found.count.cast(DataType::f32)}});
}

constexpr OperatorRule rules[] = {
    {"NON_MAX_SUPPRESSION_V4", 5, non_max_suppression},
    {"NON_MAX_SUPPRESSION_V5", 6, non_max_suppression},
    {"TFLite_Detection_PostProcess", 3, detection_postprocess},
};

}  // namespace

std::span<const OperatorRule> detection_rules() { return rules; }

}  // namespace inlay::detail::tflite

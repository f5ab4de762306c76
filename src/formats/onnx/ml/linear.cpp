// Linear models, support vector machines, and the distances that those and nearest neighbours need.

#include <algorithm>

#include "src/formats/onnx/attributes/subgraph.hpp"
#include "src/formats/onnx/ml/scores.hpp"
#include "src/formats/onnx/scope.hpp"

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;

Term linear_scores(const Call& call, std::int64_t rows, std::string_view intercepts) {
  return plus_optional(matmul(feature_rows(call.input(0)), float_matrix(call, "coefficients", rows), true),
                       float_list(call, intercepts, rows));
}

Terms linear_regressor(const Call& call) {
  return {transformed(linear_scores(call, call.positive("targets", 1), "intercepts"), post_transform(call))};
}

Terms linear_classifier(const Call& call) {
  const Integers labels = class_labels(call);
  std::int64_t rows = std::ssize(call.reals("intercepts"));
  if (rows == 0) {
    const bool has_one_row = feature_rows(call.input(0)).size(1) == std::ssize(call.reals("coefficients"));
    rows = has_one_row ? 1 : std::ssize(labels);
  }
  Term scores = linear_scores(call, rows, "intercepts");
  if (rows == 1 && labels.size() == 2) scores = both_classes(scores);
  require(scores.size(1) == std::ssize(labels), "the node has ", rows, " scores for ", labels.size(),
          " labels");
  // A lone class is told from everything else, which is called 0.
  const Term label =
      labels.size() == 1 ? best_label(both_classes(scores), {0, labels[0]}) : best_label(scores, labels);
  return {label, transformed(scores, post_transform(call))};
}

/// Between each row of a and each of b, from their differences. Those are made for a part of b at a time.
Term squared_distances(const Call& call, const Term& a, const Term& b) {
  constexpr std::int64_t part_elements = 4096;
  constexpr std::int64_t most_parts = 64;
  const std::int64_t rows = b.size(0);
  const std::int64_t count =
      std::max<std::int64_t>(std::min({b.elements() / part_elements, most_parts, rows}), 1);
  call.scope().session().spend(count);
  const Term spread = unsqueeze(a, {1});
  Terms parts(count);
  for (std::int64_t part = 0; part < count; ++part) {
    const Term difference =
        spread - (count == 1 ? b : slice(b, 0, rows * part / count, rows * (part + 1) / count));
    parts[part] = reduce(op::ReduceFunction::sum, difference * difference, a.list({2}), false);
  }
  return concat(parts, 1);
}

Terms distances(const Call& call) {
  call.input(0).expect_rank(2, "A");
  call.input(1).expect_rank(2, "B");
  const Term squares = squared_distances(call, call.input(0), call.input(1));
  return {call.choice("metric", {"sqeuclidean", "euclidean"}) == 0 ? squares : unary(U::sqrt, squares)};
}

/// Expanding the square makes it a matrix product, which is much faster, but rounds by about the squared
/// lengths. So the vectors are first centred, and then must be short beside the kernel's width.
Term radial_kernel(const Call& call, const Term& x, const Term& vectors, float gamma) {
  constexpr double longest = 16;
  const std::int64_t width = vectors.size(1);
  std::vector<float> centred = call.reals("support_vectors");
  std::vector<float> centre(width);
  std::vector<float> squares(vectors.size(0));
  for (std::size_t i = 0; i < centred.size(); ++i)
    centre[i % width] += centred[i] / static_cast<float>(squares.size());
  for (std::size_t i = 0; i < centred.size(); ++i) {
    centred[i] -= centre[i % width];
    squares[i / width] += centred[i] * centred[i];
    centred[i] *= -2;
  }
  if (gamma * *std::max_element(squares.begin(), squares.end()) > longest)
    return unary(U::exp, squared_distances(call, x, vectors) * -gamma);
  const Term near = x - x.floats(centre, {width});
  const Term products =
      matmul(near, x.floats(centred, vectors.shape()), true, x.floats(squares, {vectors.size(0)}));
  return unary(U::exp, (products + sum_along(near * near, 1)) * -gamma);
}

/// Of each row of the input with each of `count` support vectors.
Term kernel_values(const Call& call, std::int64_t count) {
  const Term x = feature_rows(call.input(0));
  const Term vectors = float_matrix(call, "support_vectors", count);
  require(!is_number(x.size(1)) || x.size(1) == vectors.size(1), "the support vectors have ", vectors.size(1),
          " features, and the input has ", x.size(1));
  std::vector<float> parameters = call.reals("kernel_params");
  parameters.resize(3);
  const int kernel = call.choice("kernel_type", {"LINEAR", "RBF", "POLY", "SIGMOID"});
  if (kernel == 1) return radial_kernel(call, x, vectors, parameters[0]);
  const Term products = matmul(x, vectors, true);
  if (kernel == 0) return products;
  const Term moved = products * parameters[0] + parameters[1];
  return kernel == 2 ? binary(BinaryFunction::pow, moved, parameters[2]) : unary(U::tanh, moved);
}

Terms svm_regressor(const Call& call) {
  const std::int64_t count = call.integer("n_supports", 0);
  const Term scores =
      count == 0
          ? linear_scores(call, 1, "rho")
          : plus_optional(matmul(kernel_values(call, count), float_matrix(call, "coefficients", count)),
                          float_list(call, "rho", 1));
  if (call.flag("one_class")) return {where(less(0, scores), scores.number(1), -1)};
  return {transformed(scores, post_transform(call))};
}

/// [rows, pairs]: for each class and each later one, a margin that is positive where the first wins.
Term pair_margins(const Call& call, const Integers& counts, std::int64_t total) {
  const std::int64_t classes = std::ssize(counts);
  const Term kernels = kernel_values(call, total);
  const Term coefficients = float_matrix(call, "coefficients", classes - 1);
  require(coefficients.size(1) == total, "the coefficients do not fit ", total, " support vectors");
  const Term offsets = float_matrix(call, "rho", 1);
  require(offsets.size(1) == classes * (classes - 1) / 2,
          "attribute 'rho' needs an entry for each pair of classes");
  call.scope().session().spend(16 * classes);
  // What each class's vectors say against each of the other classes.
  Terms sides(classes);
  Integers firsts;
  Integers seconds;
  for (std::int64_t one = 0, start = 0; one < classes; start += counts[one++]) {
    const std::int64_t end = start + counts[one];
    sides[one] = matmul(slice(kernels, 1, start, end), slice(coefficients, 1, start, end), true);
    for (std::int64_t other = one + 1; other < classes; ++other) {
      firsts.push_back(one * (classes - 1) + other - 1);
      seconds.push_back(other * (classes - 1) + one);
    }
  }
  const Term all = concat(sides, 1);
  return gather(all, all.list(firsts), 1) + gather(all, all.list(seconds), 1) + offsets;
}

/// [rows, classes, classes]: how far each class beats each other, from the same for the first of each pair.
Term contests(const Term& wins, std::int64_t classes) {
  const std::int64_t pairs = wins.size(1);
  Integers places(classes * classes, 2 * pairs);
  for (std::int64_t one = 0, pair = 0; one < classes; ++one) {
    for (std::int64_t other = one + 1; other < classes; ++other, ++pair) {
      places[one * classes + other] = pair;
      places[other * classes + one] = pairs + pair;
    }
  }
  return gather(pad_axis(concat({wins, 1 - wins}, 1), 1, 0, 1),
                reshape(wins.list(places), {classes, classes}), 1);
}

/// Couples pairwise probabilities by Wu, Lin and Weng's second method, which minimises p'Qp. LIBSVM stops its
/// iteration early, so an exact solution would differ from the model's own answers by about 1e-3.
Term coupled(const Call& call, const Term& pairwise, std::int64_t classes) {
  const auto unit = [&](const Term& in, const Operand& places) {
    return cast(equal(in.list(axis_range(0, classes)), places), DataType::f32);
  };
  const Term beaten = transpose(pairwise, {0, 2, 1});
  const Term diagonal = sum_along(beaten * beaten, 2);
  const Term q =
      diagonal * unit(beaten, unsqueeze(beaten.list(axis_range(0, classes)), {1})) - beaten * pairwise;
  const Term start = expand(q.number(1.0 / static_cast<double>(classes)), {dim(q, 0), 1, classes});
  const auto sweep = [&](const LoopBodyInputs& in) {
    const auto slopes = [&](const Term& p) {
      const Term qp = matmul(p, in.arguments[0]);
      return sum_along(p * qp, 2) - qp;
    };
    Term p = in.carried[0];
    const Term errors = largest_along(unary(U::abs, slopes(p)), 2);
    const Term moving = cast(less_equal(0.005 / static_cast<double>(classes), errors), DataType::f32);
    const Term rates = moving / in.arguments[1];
    for (std::int64_t one = 0; one < classes; ++one) {
      const Term step = slopes(p) * rates * unit(p, one);
      p = (p + step) / (1 + sum_along(step, 2));
    }
    return Terms{less(0, reduce(op::ReduceFunction::sum, moving, {}, false)), p};
  };
  const Terms result =
      emit_loop(call, q.number(DataType::i64, static_cast<double>(std::max<std::int64_t>(100, classes))),
                q.number(DataType::boolean, 1), {start}, {q, transpose(diagonal, {0, 2, 1})}, sweep);
  return reshape(result[0], {dim(q, 0), classes});
}

Terms svm_classifier(const Call& call) {
  const Integers labels = class_labels(call);
  const std::int64_t classes = std::ssize(labels);
  const Integers counts = call.integers("vectors_per_class");
  std::int64_t total = 0;
  for (const std::int64_t count : counts) {
    require(count >= 0 && count <= std::numeric_limits<std::int32_t>::max(), "a class cannot have ", count,
            " support vectors");
    total += count;
  }
  if (total == 0) {
    const Term scores = linear_scores(call, classes, "rho");
    return {best_label(scores, labels), transformed(scores, post_transform(call))};
  }
  require(std::ssize(counts) == classes, "attribute 'vectors_per_class' needs an entry for each label");
  Term scores = pair_margins(call, counts, total);
  const Term wins = contests(cast(less(0, scores), DataType::f32), classes);
  const Term label = best_label(reduce(op::ReduceFunction::sum, wins, wins.list({2}), false), labels);
  if (const Term slope = float_list(call, "prob_a", scores.size(1))) {
    const Term odds = scores * slope + float_matrix(call, "prob_b", 1);
    constexpr float least = 1e-7F;
    const Term pairwise = unary(U::clamp, unary(U::sigmoid, unary(U::neg, odds)), least, 1 - least);
    require(pairwise.size(1) == scores.size(1), "attribute 'prob_b' needs an entry for each pair of classes");
    scores = coupled(call, contests(pairwise, classes), classes);
  } else if (classes == 2) {
    scores = both_classes(scores);
  }
  return {label, transformed(scores, post_transform(call))};
}

constexpr Operator table[] = {
    {"LinearClassifier", 1, 1,
     "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
     linear_classifier, machine_learning},
    {"LinearRegressor", 1, 1, "coefficients intercepts post_transform targets", linear_regressor,
     machine_learning},
    {"SVMClassifier", 1, 1,
     "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform prob_a "
     "prob_b "
     "rho support_vectors vectors_per_class",
     svm_classifier, machine_learning},
    {"SVMRegressor", 1, 1,
     "coefficients kernel_params kernel_type n_supports one_class post_transform rho support_vectors",
     svm_regressor, machine_learning},
    {"CDist", 1, 2, "metric", distances, microsoft},
};

}  // namespace

std::span<const Operator> linear_model_operators() { return table; }

}  // namespace inlay::detail::onnx

#include "src/formats/onnx/ml/scores.hpp"

#include <numbers>

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;

/// Scores of zero get no share.
Term softmax_of_nonzero(const Term& scores) {
  const Term shares =
      where(less(1e-7, unary(U::abs, scores)), unary(U::exp, scores - largest_along(scores, -1)), 0);
  return divided_unless_zero(shares, sum_along(shares, -1));
}

/// Winitzki's approximation, by which ONNX's reference implementation defines it.
Term probit(const Term& probabilities) {
  constexpr double a = 0.147;
  const Term x = probabilities * 2 - 1;
  const Term log = unary(U::log, (1 - x) * (1 + x));
  const Term v = log / 2 + 2 / (std::numbers::pi * a);
  return unary(U::sign, x) * unary(U::sqrt, (unary(U::sqrt, v * v - log / a) - v) * 2);
}

}  // namespace

Term feature_rows(const Term& x, DataType type) {
  if (!x.has_rank()) return cast(reshape(x, {-1, dims(x, -1)}), type);
  require(x.rank() == 1 || x.rank() == 2, "the input must be a list or a matrix, not ", x.shape());
  return cast(x.rank() == 1 ? unsqueeze(x, {0}) : x, type);
}

Term float_matrix(const Call& call, std::string_view attribute, std::int64_t rows) {
  const std::vector<float> values = call.reals(attribute);
  const std::int64_t count = std::ssize(values);
  require(rows > 0 && count > 0 && count % rows == 0, "attribute '", attribute, "' has ", count,
          " entries for ", rows, " rows");
  return call.input(0).floats(values, {rows, count / rows});
}

Term float_list(const Call& call, std::string_view attribute, std::int64_t count) {
  const std::vector<float> values = call.reals(attribute);
  if (values.empty()) return {};
  require(values.size() == 1 || !is_number(count) || std::ssize(values) == count, "attribute '", attribute,
          "' has ", values.size(), " entries, not ", count);
  return call.input(0).floats(values, {std::ssize(values)});
}

Term divided_unless_zero(const Term& x, const Term& divisor) {
  return x / where(equal(divisor, 0), 1, divisor);
}

PostTransform post_transform(const Call& call) {
  return static_cast<PostTransform>(
      call.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Term transformed(const Term& scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::softmax: return emit(op::Softmax{}, {scores});
    case PostTransform::logistic: return unary(U::sigmoid, scores);
    case PostTransform::softmax_zero: return softmax_of_nonzero(scores);
    case PostTransform::probit: return probit(scores);
    default: return scores;
  }
}

Integers class_labels(const Call& call) {
  // In the main graph, `index_labels` has replaced them.
  if (!call.texts("classlabels_strings").empty()) unsupported("string labels inside a subgraph or function");
  Integers labels = call.integers(call.has("classlabels_ints") ? "classlabels_ints" : "classlabels_int64s");
  require(!labels.empty(), "the node has no labels");
  return labels;
}

Term both_classes(const Term& margins) { return concat({unary(U::neg, margins), margins}, 1); }

Term best_label(const Term& scores, const Integers& labels) {
  const Term best = emit(op::ArgReduce{.axis = 1, .keep_dims = false}, {scores});
  return labels == axis_range(0, std::ssize(labels)) ? best : gather(scores.list(labels), best);
}

}  // namespace inlay::detail::onnx

#pragma once

#include "src/formats/onnx/call.hpp"

// What the classifiers and regressors of ai.onnx.ml share.

namespace inlay::detail::onnx {

/// In the order of TreeEnsemble's numbers.
enum class PostTransform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

/// The input as a matrix of `type`, of which a list is one row.
Term feature_rows(const Term& x, DataType type = DataType::f32);
/// A required list of floats, as `rows` rows.
Term float_matrix(const Call& call, std::string_view attribute, std::int64_t rows);
/// An optional list of floats, which must have `count` entries or one.
Term float_list(const Call& call, std::string_view attribute, std::int64_t count);
/// `x / divisor`, or x where that is zero.
Term divided_unless_zero(const Term& x, const Term& divisor);

PostTransform post_transform(const Call& call);
Term transformed(const Term& scores, PostTransform transform);

/// A classifier's labels, of which there is at least one.
Integers class_labels(const Call& call);
/// The scores of two classes, from a column of the second one's margins.
Term both_classes(const Term& margins);
/// The label with the highest score in each row; the first of equals.
Term best_label(const Term& scores, const Integers& labels);

}  // namespace inlay::detail::onnx

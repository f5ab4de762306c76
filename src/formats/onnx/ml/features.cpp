// The operators of ai.onnx.ml that prepare features.

#include <cmath>
#include <limits>
#include <map>

#include <inlay/detail/ops/numbers.hpp>

#include "src/formats/onnx/attributes/values.hpp"
#include "src/formats/onnx/ml/scores.hpp"

namespace inlay::detail::onnx {
namespace {

using U = UnaryFunction;

Term as_real(const Term& x) { return x.type() == DataType::f64 ? x : cast(x, DataType::f32); }

/// An attribute with an entry for each feature of x, or one for all.
Term per_feature(const Call& call, std::string_view attribute, const Term& x) {
  const Term list = float_list(call, attribute, x.has_rank() && x.rank() > 0 ? x.size(-1) : unknown_dim);
  return list ? cast(list.elements() == 1 ? as_scalar(list) : list, x.type()) : list;
}

Terms array_feature_extractor(const Call& call) {
  const Term x = call.input(0);
  return {gather(x.rank() == 1 ? unsqueeze(x, {0}) : x, as_list(call.input(1)), -1)};
}

Terms binarizer(const Call& call) {
  return {cast(less(call.real("threshold", 0), as_real(call.input(0))), call.input(0).type())};
}

/// Each input is cut or padded to its stated width.
Terms feature_vectorizer(const Call& call) {
  const Integers widths = call.integers("inputdimensions");
  require(std::ssize(widths) == call.input_count(),
          "attribute 'inputdimensions' needs an entry for each input");
  Terms parts = call.inputs();
  for (std::size_t i = 0; i < parts.size(); ++i) {
    require(widths[i] >= 0 && widths[i] <= std::numeric_limits<std::int32_t>::max(), "an input cannot be ",
            widths[i], " wide");
    const Term part =
        feature_rows(parts[i].has_rank() && parts[i].rank() > 2 ? flatten(parts[i], 1) : parts[i]);
    parts[i] = part.size(1) == widths[i] ? part : pad_axis(part, 1, 0, widths[i] - dim(part, 1));
  }
  return {concat(parts, 1)};
}

Terms imputer(const Call& call) {
  const Term x = call.input(0);
  if (is_float(x.type())) {
    const Term values = per_feature(call, "imputed_value_floats", x);
    require(static_cast<bool>(values), "attribute 'imputed_value_floats' is missing");
    const float replaced = call.real("replaced_value_float", 0);
    return {where(std::isnan(replaced) ? unary(U::is_nan, x) : equal(x, replaced), values, x)};
  }
  const Integers values = call.integers("imputed_value_int64s");
  require(!values.empty(), "attribute 'imputed_value_int64s' is missing");
  const Term replaced = as_scalar(x.list({call.integer("replaced_value_int64", 0)}));
  return {where(equal(cast(x, DataType::i64), replaced), cast(x.list(values), x.type()), x)};
}

/// LabelEncoder's keys or values, from whichever attribute holds them.
Term encoder_list(const Call& call, const std::string& role) {
  if (call.has(role + "_strings")) unsupported("element type string");
  if (call.has(role + "_tensor")) return as_list(call.tensor(role + "_tensor"));
  if (call.has(role + "_floats")) return float_list(call, role + "_floats", unknown_dim);
  return call.input(0).list(call.integers(role + "_int64s"));
}

Term encoder_default(const Call& call, const Term& values) {
  if (call.has("default_tensor")) return slice(as_list(call.tensor("default_tensor")), 0, 0, 1);
  return cast(is_float(values.type()) ? values.floats({call.real("default_float", -0.0F)}, {1})
                                      : values.list({call.integer("default_int64", -1)}),
              values.type());
}

/// A binary search of the sorted keys, by every element at once.
Terms label_encoder(const Call& call) {
  const Term x = call.input(0);
  const Term keys = encoder_list(call, "keys");
  const Term values = encoder_list(call, "values");
  const std::int64_t count = keys.elements();
  require(count > 0 && count == values.elements() && keys.is_constant() && keys.type() == x.type(),
          "the node needs as many values as keys, and keys of the input's type");
  // The last of equal keys counts.
  const AnyTensor ranks = unwrap(order_keys(keys.info()));
  std::map<std::int64_t, std::int64_t> by_rank;
  for (std::int64_t i = 0; i < count; ++i) by_rank[static_cast<const std::int64_t*>(ranks.data())[i]] = i;
  Integers order;
  for (const auto& entry : by_rank) order.push_back(entry.second);
  const std::int64_t distinct = std::ssize(order);
  const bool has_nan = std::isnan(keys.info().real(order.back()));

  const Term sorted = gather(keys, x.list(order));
  Term place = x.number(DataType::i64, 0);
  for (std::int64_t span = distinct; span > 1; span -= span / 2) {
    const Term further = place + span / 2;
    place = where(less_equal(gather(sorted, further), x), further, place);
  }
  place = where(equal(gather(sorted, place), x), place, distinct);
  if (has_nan) place = where(unary(U::is_nan, x), distinct - 1, place);
  return {gather(concat({gather(values, x.list(order)), encoder_default(call, values)}, 0), place)};
}

Terms normalizer(const Call& call) {
  const Term x = cast(call.input(0), DataType::f32);
  switch (call.choice("norm", {"MAX", "L1", "L2"})) {
    case 0: return {divided_unless_zero(x, largest_along(x, -1))};
    case 1: return {divided_unless_zero(x, sum_along(unary(U::abs, x), -1))};
    default: return {divided_unless_zero(x, unary(U::sqrt, sum_along(x * x, -1)))};
  }
}

Terms one_hot_encoder(const Call& call) {
  if (call.has("cats_strings")) unsupported("element type string");
  const Term x = unsqueeze(cast(call.input(0), DataType::i64), {-1});
  const Term y = cast(equal(x, x.list(call.integers("cats_int64s"))), DataType::f32);
  if (call.flag("zeros", true)) return {y};
  const Term strays = reduce(op::ReduceFunction::sum, 1 - largest_along(y, -1), {}, false);
  return {asserted(equal(strays, 0), "a value is in none of the categories", y)};
}

Terms scaler(const Call& call) {
  Term x = as_real(call.input(0));
  if (const Term offset = per_feature(call, "offset", x)) x = x - offset;
  if (const Term scale = per_feature(call, "scale", x)) x = x * scale;
  return {cast(x, DataType::f32)};
}

/// The map's values stay a tensor, and `index_labels` notes its keys.
Terms zip_map(const Call& call) {
  const Term x = call.input(0);
  if (call.has("classlabels_strings") || call.has("classlabels_int64s"))
    unsupported("a map inside a subgraph or function");
  return {x};
}

constexpr Operator table[] = {
    {"ArrayFeatureExtractor", 1, 2, "", array_feature_extractor, machine_learning},
    {"Binarizer", 1, 1, "threshold", binarizer, machine_learning},
    {"FeatureVectorizer", 1, any_count, "inputdimensions", feature_vectorizer, machine_learning},
    {"Imputer", 1, 1, "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
     imputer, machine_learning},
    {"LabelEncoder", 2, 1,
     "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings "
     "keys_tensor values_floats values_int64s values_strings values_tensor",
     label_encoder, machine_learning},
    {"Normalizer", 1, 1, "norm", normalizer, machine_learning},
    {"OneHotEncoder", 1, 1, "cats_int64s cats_strings zeros", one_hot_encoder, machine_learning},
    {"Scaler", 1, 1, "offset scale", scaler, machine_learning},
    {"ZipMap", 1, 1, "classlabels_int64s classlabels_strings", zip_map, machine_learning},
};

}  // namespace

std::span<const Operator> feature_operators() { return table; }

}  // namespace inlay::detail::onnx

#include <algorithm>

#include <inlay/ops/movement.hpp>

#include "src/formats/onnx/call.hpp"

namespace inlay::detail::onnx {
namespace {

/// f32 [rows, n-grams]: how often each row of `pool` occurs in each row of x, at any stride up to `strides`.
Term occurrences(const Term& x, const Term& pool, std::int64_t strides) {
  const Term length = dim(x, 1);
  // [stride, start, 1, member]
  const Term steps = reshape(range(minimum(length, strides)) + 1, {minimum(length, strides), 1, 1, 1});
  const Term places = reshape(range(length), {length, 1, 1}) + steps * range(dim(pool, 1));
  const Term matches = both(equal(gather(x, minimum(places, length - 1), 1), pool), less(places, length));
  const Term whole = reduce(op::ReduceFunction::min, matches, x.list({4}), false);
  return reduce(op::ReduceFunction::sum, cast(whole, DataType::f32), x.list({1, 2}), false);
}

Terms tfidf_vectorizer(const Call& call) {
  if (call.has("pool_strings")) unsupported("element type string");
  const Term input = call.input(0);
  require(input.rank() == 1 || input.rank() == 2, "the input must be a list or a matrix");
  const Term x = flatten(cast(input, DataType::i64), input.rank() - 1);
  const Integers pool = call.integers("pool_int64s");
  const Integers columns = call.integers("ngram_indexes");
  const std::int64_t skips = call.integer("max_skip_count");
  const auto [least, most] = std::minmax_element(columns.begin(), columns.end());
  require(!columns.empty() && *least >= 0 && *most < to_end && skips >= 0 && skips < to_end,
          "the n-grams need indexes, and these and the skips cannot be negative");
  Integers bounds = call.integers("ngram_counts");
  bounds.push_back(std::ssize(pool));
  Terms parts;
  for (std::int64_t size = 1; size < std::ssize(bounds); ++size) {
    const std::int64_t first = bounds[size - 1];
    const std::int64_t last = bounds[size];
    require(first >= 0 && first <= last && last <= std::ssize(pool) && (last - first) % size == 0,
            "ngram_counts does not divide the pool");
    if (first == last) continue;
    const Term grams = reshape(x.list(Integers(pool.begin() + first, pool.begin() + last)), {-1, size});
    const bool wanted = size >= call.positive("min_gram_length") && size <= call.positive("max_gram_length");
    parts.push_back(wanted ? occurrences(x, grams, size == 1 ? 1 : skips + 1)
                           : expand(x.number(DataType::f32, 0), {dim(x, 0), dim(grams, 0)}));
  }
  Term counts = concat(parts, 1);
  require(counts.size(1) == std::ssize(columns), "each n-gram needs one index");
  const int mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<float> weights = call.reals("weights");
  if (mode == 1) counts = minimum(counts, 1);
  if (mode != 0 && !weights.empty()) counts = counts * x.floats(weights, {std::ssize(weights)});
  const Term y = emit(
      op::ScatterElements{1, op::ScatterFunction::add},
      {expand(counts.number(0), {dim(x, 0), *most + 1}), expand(x.list(columns), {dims(counts)}), counts});
  return {input.rank() == 1 ? squeeze(y, {0}) : y};
}

constexpr Operator table[] = {
    {"TfIdfVectorizer", 9, 1,
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
     "pool_strings weights",
     tfidf_vectorizer},
};

}  // namespace

std::span<const Operator> ngram_operators() { return table; }

}  // namespace inlay::detail::onnx

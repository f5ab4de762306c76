#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include <inlay/top_k.hpp>

#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

using Indices = std::vector<std::size_t>;

template <class T>
Indices top_indices(const std::vector<T>& scores, std::size_t k) {
  Indices indices;
  for (const RankedScore& entry : checked(top_k(TensorView(scores.data(), {1, std::ssize(scores)}), k)))
    indices.push_back(entry.index);
  return indices;
}

TEST_CASE("top_k gives the highest scores first, and equal ones in their order") {
  const std::vector<float> scores = {0.5F, -1, 2, 0.5F, 2, 0};
  CHECK(top_indices(scores, 3) == Indices{2, 4, 0});
  CHECK(top_indices(scores, 0).empty());
  CHECK(top_indices(scores, std::numeric_limits<std::size_t>::max()) == Indices{2, 4, 0, 3, 5, 1});
  CHECK(top_indices(std::vector<float>(), 5).empty());
  CHECK(top_indices(std::vector{Half(1), Half(-3), Half(1.5F)}, 2) == Indices{2, 0});
}

TEST_CASE("top_k puts NaNs after every number") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float> scores = {NAN, -infinity, NAN, infinity, 1};
  CHECK(top_indices(scores, 5) == Indices{3, 4, 1, 0, 2});
  CHECK(top_indices(scores, 1) == Indices{3});
}

TEST_CASE("top_k agrees with a stable sort") {
  std::minstd_rand random(1);
  std::vector<std::int8_t> scores(1000);
  for (auto& score : scores) score = static_cast<std::int8_t>(random());
  Indices sorted(scores.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::stable_sort(sorted.begin(), sorted.end(), [&](auto a, auto b) { return scores[a] > scores[b]; });
  for (const int k : {1, 5, 37, 999, 1000})
    CHECK(top_indices(scores, k) == Indices(sorted.begin(), sorted.begin() + k));
}

TEST_CASE("top_k gives the real numbers of quantised scores") {
  const std::int8_t scores[] = {-128, 64, 0};
  const auto best = checked(top_k(TensorView(scores, {1, 3, 1, 1}), 2, Quantization{{1.F / 256}, {-128}}));
  REQUIRE(best.size() == 2);
  CHECK((best[0].index == 1 && best[0].score == 0.75));
  CHECK((best[1].index == 2 && best[1].score == 0.5));
}

TEST_CASE("top_k refuses what is not one list of scores") {
  const std::uint8_t bytes[6] = {};
  const auto refused = [](const AnyView& scores, const char* words, std::optional<Quantization> given = {}) {
    require_error(top_k(scores, 1, given), ErrorCode::invalid_argument, words);
  };
  refused(TensorView(bytes, {2, 3}), "one list, not [2, 3]");
  refused(TensorView(bytes, {unknown_dim}), "the shape [?]");
  refused({DataType::f32, {4}, nullptr}, "no memory");
  refused(TensorView(bytes, {2}), "one scale", Quantization{{1, 2}, {0, 0}});
  refused(TensorView(bytes, {2}), "one zero point", Quantization{{1}, {}});
  refused(TensorView(bytes, {2}), "above 0", Quantization{{-1}, {0}});
  refused({DataType::f32, {1}, bytes}, "float32 cannot be quantised", Quantization{{1}, {0}});
}

}  // namespace
}  // namespace inlay::test

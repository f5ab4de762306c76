#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include <inlay/detail/generate/sampler.hpp>

#include "tests/support/results.hpp"

namespace inlay::test {
namespace {

using detail::Sampler;
using Shares = std::vector<double>;

constexpr float infinity = std::numeric_limits<float>::infinity();

/// Asserts how often each token is drawn, where their probabilities at a temperature of 1 are these.
void check_shares(const Sampling& sampling, const Shares& expected) {
  constexpr int draws = 20'000;
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), -infinity, std::log(0.2F), std::log(0.3F)};
  Sampler sampler;
  require(sampler.set(sampling));
  Shares shares(logits.size());
  for (int position = 0; position < draws; ++position)
    shares.at(sampler.choose(logits, 0, position).value()) += 1.0 / draws;
  for (std::size_t token = 0; token < shares.size(); ++token) {
    INFO("token " << token);
    // Four standard deviations, which is none for a token that cannot be drawn.
    CHECK(std::abs(shares[token] - expected[token]) <=
          4 * std::sqrt(expected[token] * (1 - expected[token]) / draws) + 1e-9);
  }
}

TEST_CASE("tokens are drawn as often as the temperature, top_k and top_p say") {
  check_shares({}, {0, 1, 0, 0, 0});
  check_shares({.temperature = 1}, {0.1, 0.4, 0, 0.2, 0.3});
  check_shares({.temperature = 0.5F}, {1. / 30, 16. / 30, 0, 4. / 30, 9. / 30});
  check_shares({.temperature = 1e-30F}, {0, 1, 0, 0, 0});
  check_shares({.temperature = 3e38F}, {0.25, 0.25, 0, 0.25, 0.25});
  check_shares({.temperature = 1, .top_k = 1}, {0, 1, 0, 0, 0});
  check_shares({.temperature = 1, .top_k = 2}, {0, 4. / 7, 0, 0, 3. / 7});
  check_shares({.temperature = 1, .top_k = 99}, {0.1, 0.4, 0, 0.2, 0.3});
  check_shares({.temperature = 1, .top_p = 0.01F}, {0, 1, 0, 0, 0});
  check_shares({.temperature = 1, .top_p = 0.75F}, {0, 4. / 9, 0, 2. / 9, 3. / 9});
  check_shares({.temperature = 1, .top_k = 3, .top_p = 0.75F}, {0, 4. / 7, 0, 0, 3. / 7});
}

TEST_CASE("a large vocabulary's draws have the shares that sorting it all gives") {
  constexpr std::size_t count = 1000;
  constexpr int draws = 20000;
  std::vector<float> logits(count);
  for (std::size_t token = 0; token < count; ++token)
    logits[token] = -0.02F * static_cast<float>(token * 37 % count);
  const Sampling sampling = GENERATE(Sampling{.temperature = 1}, Sampling{.temperature = 1, .top_k = 40},
                                     Sampling{.temperature = 2, .top_p = 0.9F},
                                     Sampling{.temperature = 2, .top_k = 300, .top_p = 0.8F});
  std::vector<double> weights(sampling.top_k > 0 ? static_cast<std::size_t>(sampling.top_k) : count);
  for (std::size_t rank = 0; rank < weights.size(); ++rank)
    weights[rank] = std::exp(-0.02 * static_cast<double>(rank) / sampling.temperature);
  std::partial_sum(weights.begin(), weights.end(), weights.begin());
  weights.erase(std::ranges::lower_bound(weights, weights.back() * sampling.top_p) + 1, weights.end());

  Sampler sampler;
  require(sampler.set(sampling));
  std::vector<double> drawn(count);
  for (int position = 0; position < draws; ++position)
    ++drawn[static_cast<std::size_t>(*sampler.choose(logits, 0, position)) * 37 % count];
  if (weights.size() < count) CHECK(drawn[weights.size() - 1] > 0);
  std::partial_sum(drawn.begin(), drawn.end(), drawn.begin());
  CHECK(drawn[weights.size() - 1] == draws);
  double furthest = 0;
  for (std::size_t rank = 0; rank < weights.size(); ++rank)
    furthest = std::max(furthest, std::abs(drawn[rank] / draws - weights[rank] / weights.back()));
  CHECK(furthest < 0.014);  // Kolmogorov's bound, for one in a thousand.
}

TEST_CASE("a draw depends on the seed, the row and the position") {
  const std::vector<float> logits(1000);
  const auto draws = [&](std::uint64_t seed, std::size_t row) {
    Sampler sampler;
    require(sampler.set({.temperature = 1, .seed = seed}));
    return std::vector{checked(sampler.choose(logits, row, 0)), checked(sampler.choose(logits, row, 1))};
  };
  CHECK(draws(1, 0) == draws(1, 0));
  CHECK(draws(1, 0) != draws(2, 0));
  CHECK(draws(1, 0) != draws(1, 1));
  CHECK(draws(1, 0)[0] != draws(1, 0)[1]);
}

TEST_CASE("the first of equal logits wins, and logits that choose nothing are an error") {
  Sampler sampler;
  CHECK(checked(sampler.choose(std::vector{1.F, 2.F, 2.F}, 0, 0)) == 1);
  require_error(sampler.choose(std::vector{1.F, std::nanf("")}, 0, 7), ErrorCode::invalid_model,
                "not numbers");
  require_error(sampler.choose(std::vector{-infinity}, 0, 7), ErrorCode::invalid_model, "allows no token");
  require_error(sampler.set({.temperature = -1}), ErrorCode::invalid_argument, "temperature");
  require_error(sampler.set({.top_k = -1}), ErrorCode::invalid_argument, "top_k");
  require_error(sampler.set({.top_p = 0}), ErrorCode::invalid_argument, "top_p");
}

}  // namespace
}  // namespace inlay::test

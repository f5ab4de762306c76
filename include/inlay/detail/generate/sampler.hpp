#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include <inlay/detail/support/split_mix.hpp>
#include <inlay/generate.hpp>

namespace inlay::detail {

/// Chooses a token from logits. Once it has seen as many, it allocates nothing.
class Sampler {
 public:
  Status set(const Sampling& sampling) {
    if (!(sampling.temperature >= 0) || std::isinf(sampling.temperature))
      return fail(ErrorCode::invalid_argument, "the temperature must be 0 or more, not ",
                  sampling.temperature);
    if (sampling.top_k < 0)
      return fail(ErrorCode::invalid_argument, "top_k must be 0 or more, not ", sampling.top_k);
    if (!(sampling.top_p > 0 && sampling.top_p <= 1))
      return fail(ErrorCode::invalid_argument, "top_p must be above 0 and at most 1, not ", sampling.top_p);
    sampling_ = sampling;
    return {};
  }

  Result<TokenId> choose(std::span<const float> logits, std::size_t row, std::int64_t position) {
    float highest = -std::numeric_limits<float>::infinity();
    TokenId likeliest = -1;
    for (std::size_t token = 0; token < logits.size(); ++token) {
      while (token % stride == 0 && token + stride < logits.size() && !has_higher(&logits[token], highest))
        token += stride;
      const float logit = logits[token];
      if (logit <= highest) continue;
      if (std::isnan(logit))
        return fail(ErrorCode::invalid_model, "the model gave logits that are not numbers, at position ",
                    position);
      highest = logit;
      likeliest = static_cast<TokenId>(token);
    }
    if (likeliest < 0)
      return fail(ErrorCode::invalid_model, "the model allows no token at position ", position);
    if (sampling_.temperature == 0 || std::isinf(highest)) return likeliest;
    const std::uint64_t bits =
        split_mix(split_mix(sampling_.seed, row), static_cast<std::uint64_t>(position));
    return draw(logits, highest, static_cast<double>(bits >> 11) * 0x1p-53);
  }

 private:
  struct Candidate {
    float score;
    std::uint32_t token;

    /// Likelier first. No two are equal, so a draw does not depend on how the library sorts.
    bool operator<(const Candidate& other) const {
      return score != other.score ? score > other.score : token < other.token;
    }
  };

  static constexpr std::size_t stride = 64;

  /// Of `stride` logits, where NaN counts as higher. Compilers vectorise this, which matters beside a GPU.
  static bool has_higher(const float* logits, float highest) {
    std::uint32_t lower = 0;
    for (std::size_t i = 0; i < stride; ++i) lower += logits[i] <= highest ? 1 : 0;
    return lower != stride;
  }

  TokenId draw(std::span<const float> logits, float highest, double uniform) {
    // Together, the tokens below this have less than a millionth of the probability.
    constexpr float negligible = -30;
    const float lowest =
        std::max(highest + negligible * sampling_.temperature, std::numeric_limits<float>::lowest());
    candidates_.clear();
    candidates_.reserve(logits.size());
    for (std::uint32_t token = 0; token < logits.size(); ++token) {
      if (logits[token] >= lowest) candidates_.push_back({logits[token], token});
    }
    if (sampling_.top_k > 0 && sampling_.top_k < std::ssize(candidates_)) {
      std::partial_sort(candidates_.begin(), candidates_.begin() + sampling_.top_k, candidates_.end());
      candidates_.resize(static_cast<std::size_t>(sampling_.top_k));
    }
    double total = 0;
    for (Candidate& candidate : candidates_)
      total += candidate.score = std::exp((candidate.score - highest) / sampling_.temperature);
    if (sampling_.top_p < 1) total = keep_nucleus(total);
    double left = uniform * total;
    for (const Candidate& candidate : candidates_) {
      if ((left -= candidate.score) < 0) return candidate.token;
    }
    return candidates_.back().token;
  }

  /// Gives the weight of those that are kept.
  double keep_nucleus(double total) {
    // The candidates under this cannot make up the share that is left out, so they need no sorting.
    const double least =
        std::min(1.0, total * (1 - sampling_.top_p) / static_cast<double>(candidates_.size()));
    std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.score < least; });
    std::sort(candidates_.begin(), candidates_.end());
    double kept = 0;
    std::size_t count = 0;
    while (count < candidates_.size() && kept < total * sampling_.top_p) kept += candidates_[count++].score;
    candidates_.resize(count);
    return kept;
  }

  Sampling sampling_;
  std::vector<Candidate> candidates_;
};

}  // namespace inlay::detail

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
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

  bool is_greedy() const { return sampling_.temperature == 0; }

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

  /// Two to a power of at most zero, in a form that compilers vectorise. Together, the tokens that get none
  /// would have had less than a millionth of the probability.
  static float weight_of(float power) {
    constexpr float negligible = -43;
    const std::uint32_t counts = power > negligible ? ~0U : 0;
    const auto x = std::bit_cast<float>(std::bit_cast<std::uint32_t>(power) & counts);
    const auto whole = static_cast<std::int32_t>(x - 0.5F);
    const float r = (x - static_cast<float>(whole)) * std::numbers::ln2_v<float>;
    const float series = 1 + r * (1 + r * (0.5F + r * (1.F / 6 + r * (1.F / 24 + r * (1.F / 120)))));
    return series * std::bit_cast<float>(static_cast<std::uint32_t>(whole + 127) << 23 & counts);
  }

  /// Gives the sum of a block's weights.
  static float weigh(const float* logits, float highest, float scale, float* to) {
    std::array<float, stride> weights;
    for (std::size_t i = 0; i < stride; ++i) weights[i] = weight_of((logits[i] - highest) * scale);
    std::copy(weights.begin(), weights.end(), to);
    std::array<float, 4> sums{};
    for (std::size_t i = 0; i < stride; i += sums.size()) {
      for (std::size_t j = 0; j < sums.size(); ++j) sums[j] += weights[i + j];
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  double weigh_all(std::span<const float> logits, float highest, float scale) {
    block_weights_.resize(logits.size() / stride + 1);
    weights_.resize(block_weights_.size() * stride);
    std::array<float, stride> last;
    last.fill(-std::numeric_limits<float>::infinity());
    std::ranges::copy(logits.last(logits.size() % stride), last.begin());
    double total = 0;
    for (std::size_t block = 0; block < block_weights_.size(); ++block) {
      const float* const from = block + 1 < block_weights_.size() ? &logits[block * stride] : last.data();
      total += block_weights_[block] = weigh(from, highest, scale, &weights_[block * stride]);
    }
    return total;
  }

  /// The candidates become the `most` highest of the scores above `floor`, in no order.
  void collect(std::span<const float> scores, float floor, std::size_t most) {
    const auto prune = [&] {
      const auto last = candidates_.begin() + static_cast<std::ptrdiff_t>(most - 1);
      std::nth_element(candidates_.begin(), last, candidates_.end());
      floor = last->score;
      candidates_.resize(most);
    };
    candidates_.clear();
    for (std::size_t first = 0; first < scores.size(); first += stride) {
      const std::size_t end = std::min(first + stride, scores.size());
      if (end - first == stride && !has_higher(&scores[first], floor)) continue;
      for (std::size_t token = first; token < end; ++token) {
        if (scores[token] > floor) candidates_.push_back({scores[token], static_cast<std::uint32_t>(token)});
      }
      if (candidates_.size() / 2 > most) prune();
    }
    if (candidates_.size() > most) prune();
  }

  TokenId draw(std::span<const float> logits, float highest, double uniform) {
    const float scale =
        std::min(std::numbers::log2e_v<float> / sampling_.temperature, std::numeric_limits<float>::max());
    candidates_.reserve(logits.size());
    double total = 0;
    if (sampling_.top_k > 0 && sampling_.top_k < std::ssize(logits)) {
      collect(logits, -std::numeric_limits<float>::infinity(), static_cast<std::size_t>(sampling_.top_k));
      for (Candidate& candidate : candidates_)
        total += candidate.score = weight_of((candidate.score - highest) * scale);
    } else {
      total = weigh_all(logits, highest, scale);
      if (sampling_.top_p == 1) return token_at(uniform * total);
      // The tokens under this cannot make up the share that is left out, so they need no sorting.
      const double least = total * (1 - sampling_.top_p) / static_cast<double>(logits.size());
      collect(weights_, static_cast<float>(least / 2), logits.size());
    }
    double left = uniform * keep_nucleus(total);
    for (const Candidate& candidate : candidates_) {
      if ((left -= candidate.score) < 0) return candidate.token;
    }
    return candidates_.front().token;
  }

  /// Where the weights in the order of their tokens add up to `share`. Rounding never gives one without
  /// weight.
  TokenId token_at(double share) const {
    const auto find = [&share](std::span<const float> weights) {
      std::size_t found = 0;
      for (std::size_t i = 0; i < weights.size(); ++i) {
        if (weights[i] > 0) found = i;
        if (share < weights[i]) break;
        share -= weights[i];
      }
      return found;
    };
    const std::size_t first = find(block_weights_) * stride;
    return static_cast<TokenId>(first + find(std::span(weights_).subspan(first, stride)));
  }

  /// Keeps the fewest candidates that have the share `top_p` of `total`, and gives their weight.
  double keep_nucleus(double total) {
    // Usually a few will do, so they are sorted in ever longer runs.
    double kept = 0;
    auto sorted = candidates_.begin();
    auto next = sorted;
    for (; next != candidates_.end() && kept < total * sampling_.top_p; kept += next++->score) {
      if (next != sorted) continue;
      sorted += std::min(candidates_.end() - next, 32 + 3 * (next - candidates_.begin()));
      std::nth_element(next, sorted - 1, candidates_.end());
      std::sort(next, sorted);
    }
    candidates_.erase(next, candidates_.end());
    return kept;
  }

  Sampling sampling_;
  std::vector<Candidate> candidates_;
  std::vector<float> weights_;
  std::vector<float> block_weights_;
};

}  // namespace inlay::detail

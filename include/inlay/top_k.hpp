#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include <inlay/detail/tensor/quantization.hpp>
#include <inlay/detail/tensor/view.hpp>
#include <inlay/detail/tensor/view_checks.hpp>
#include <inlay/result.hpp>

namespace inlay {

struct RankedScore {
  std::size_t index = 0;
  double score = 0;
};

/// The `k` highest scores, highest first, or all of them if there are fewer. Equal scores keep their order,
/// and NaNs come last. `scores` is one list of any type: at most one of its sizes is above 1.
/// With the output's `PortInfo::quantization`, the scores are the real numbers that its integers stand for.
inline Result<std::vector<RankedScore>> top_k(const AnyView& scores, std::size_t k,
                                              const std::optional<Quantization>& quantization = {}) {
  return detail::guarded([&]() -> Result<std::vector<RankedScore>> {
    INLAY_TRY(detail::check_view(scores, quantization));
    if (std::count_if(scores.shape.begin(), scores.shape.end(), [](auto size) { return size > 1; }) > 1) {
      return fail(ErrorCode::invalid_argument, "the scores must be one list, not ", scores.shape,
                  "; pass a view of one row");
    }
    const auto ranks_higher = [](const RankedScore& a, const RankedScore& b) {
      if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(b.score);
      return a.score > b.score || (!(a.score < b.score) && a.index < b.index);
    };
    const auto count = static_cast<std::size_t>(scores.shape.count());
    std::vector<RankedScore> best;  // A heap, with the lowest of them on top.
    best.reserve((std::min)(k, count));
    for (std::size_t index = 0; index < count && k > 0; ++index) {
      RankedScore entry{index, element_as_double(scores.type, scores.data, static_cast<std::int64_t>(index))};
      if (quantization) entry.score = (entry.score - quantization->zero_points[0]) * quantization->scales[0];
      if (best.size() == k) {
        if (!ranks_higher(entry, best.front())) continue;
        std::pop_heap(best.begin(), best.end(), ranks_higher);
        best.pop_back();
      }
      best.push_back(entry);
      std::push_heap(best.begin(), best.end(), ranks_higher);
    }
    std::sort_heap(best.begin(), best.end(), ranks_higher);
    return best;
  });
}

}  // namespace inlay

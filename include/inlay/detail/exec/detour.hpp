#pragma once

#include <cstdint>
#include <vector>

#include <inlay/detail/plan/plan.hpp>

namespace inlay::detail {

/// What a compilation of a model does without, because a more direct one failed. This is the one way to try
/// again: after a failure to prepare, to plan or to warm up, and for inputs that break a rewrite's
/// assumption or replace a default.
struct Detour {
  /// A bit for each engine that is given no nodes.
  std::uint64_t avoided_engines = 0;
  bool avoids_assumptions = false;
  /// The positions, in ModelInfo::defaults, of those that it takes as inputs; null for none. The model keeps
  /// one list for each such set.
  const std::vector<std::size_t>* replaced = nullptr;

  friend bool operator==(const Detour&, const Detour&) = default;

  bool avoids(int engine) const { return engine < 64 && ((avoided_engines >> engine) & 1U) != 0; }

  /// This one, widened to go around `fault`; unchanged if there is no way around.
  Detour around(const PlanFault& fault, int engine_count) const {
    Detour wider = *this;
    wider.avoids_assumptions |= fault.assumption;
    if (fault.engine >= 0 && fault.engine < 64 && fault.engine + 1 < engine_count)
      wider.avoided_engines |= std::uint64_t{1} << fault.engine;
    return wider;
  }
};

/// Whether a failed run is the fault of its inputs or of its caller, so that no back end would do better.
inline bool is_callers_fault(const Error& error) {
  return error.code == ErrorCode::invalid_argument || error.code == ErrorCode::invalid_model ||
         error.code == ErrorCode::cancelled || error.code == ErrorCode::deadline_exceeded;
}

}  // namespace inlay::detail

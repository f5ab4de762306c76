#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "src/backends/opencl/gemm/tiles.hpp"
#include "src/backends/opencl/gemm/tunings.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// Measures the ways to run one model's GEMMs, within a budget for the whole model, and remembers the
/// fastest. Any thread may call it.
class Tuner {
 public:
  /// Loads the tuning file, or else the cache's.
  static Result<std::shared_ptr<Tuner>> create(const Setup& setup);

  /// Announces a kind of layer, so that those that are planned first leave it a share of the budget.
  void expect(const std::string& kind);

  /// The stored choice for `gemm`, if it is among `ranked`.
  std::optional<Choice> recall(const Gemm& gemm, std::span<const Choice> ranked);
  /// The fastest of `ranked` that agrees with the first. Without tuning, or past the budget, that is the
  /// first.
  Choice tune(const Gemm& gemm, std::span<const Choice> ranked);

 private:
  using Clock = std::chrono::steady_clock;

  explicit Tuner(const Setup& setup) : setup_(setup) {}

  std::string key_of(const Gemm& gemm) const;
  bool may_use_clblast(const Gemm& gemm) const;
  /// In the model's store, which travels with its programs.
  std::optional<std::string> stored(const std::string& key) const;
  void store(const std::string& key, const std::string& choice);
  Choice measure_best(const Gemm& gemm, std::span<const Choice> ranked);
  Result<Choice> race(Gemm gemm, std::span<const Choice> ranked, Clock::time_point start);
  void report(const std::string& line) const;

  Setup setup_;
  std::string path_;
  std::mutex mutex_;
  Tunings tunings_;
  std::set<std::string> stored_keys_;
  std::set<std::string> kinds_;
  std::size_t tuned_ = 0;
  double seconds_spent_ = 0;
};

}  // namespace inlay::detail::opencl

#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "src/backends/common/tunings.hpp"
#include "src/backends/opencl/gemm/tiles.hpp"
#include "src/backends/opencl/lowering/lowering.hpp"

namespace inlay::detail::opencl {

/// Measures the ways to run one model's GEMMs, within a budget for the whole model, and remembers the
/// fastest. Any thread may call it.
class Tuner {
 public:
  /// Which of a layer's plans a choice is for.
  enum class Occasion : std::uint8_t { rehearsal, first_plan, after_rehearsal };

  /// Loads the tuning file, or else the cache's.
  static Result<std::shared_ptr<Tuner>> create(const Setup& setup);

  /// Announces a kind of layer, so that those that are planned first leave it a share of the budget.
  void expect(const std::string& kind);

  /// Moves the family of tiles that has won most so far to the front.
  void favour_winners(std::vector<Choice>& ranked);
  /// The stored choice for `gemm`, if it is among `ranked`.
  std::optional<Choice> recall(const Gemm& gemm, std::span<const Choice> ranked);
  /// The fastest of `ranked` and CLBlast that agrees with the first. Without tuning, or past the budget, it
  /// is a guess.
  Choice tune(const Gemm& gemm, std::span<const Choice> ranked, Occasion occasion);
  /// The first of `ranked`, or CLBlast for a large plain GEMM unless that has lost on this device.
  Choice guess(const Gemm& gemm, std::span<const Choice> ranked);

 private:
  using Clock = std::chrono::steady_clock;

  explicit Tuner(const Setup& setup) : setup_(setup) {}

  std::string key_of(const Gemm& gemm) const;
  bool may_use_clblast(const Gemm& gemm) const;
  bool expects_much_of_clblast(const Gemm& gemm, const Choice& own) const;
  void count_win(const Gemm& gemm, const Choice& winner);
  /// In the model's store, which travels with its programs.
  std::optional<std::string> stored(const std::string& key) const;
  void store(const std::string& key, const std::string& choice);
  Choice measure_best(const Gemm& gemm, std::span<const Choice> ranked);
  Result<Choice> race(Gemm gemm, std::span<const Choice> ranked, bool with_clblast, Clock::time_point start);
  void report(const std::string& line) const;

  Setup setup_;
  std::string path_;
  std::recursive_mutex mutex_;
  Tunings tunings_;
  std::set<std::string> stored_keys_;
  std::set<std::string> kinds_;
  std::size_t tuned_ = 0;
  double seconds_spent_ = 0;
  double longest_build_seconds_ = 0;
  /// The multiply-adds of the GEMMs that each family has won; and of those that CLBlast won, less its losses.
  std::map<int, double> wins_;
  double clblast_lead_ = 0;
};

}  // namespace inlay::detail::opencl
